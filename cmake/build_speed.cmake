# Shortens the time that GCC takes. The optimization level stays the same.

if(NOT CMAKE_CXX_COMPILER_ID STREQUAL GNU OR STEPSCOPE_SANITIZE)
  set(CMAKE_DISABLE_PRECOMPILE_HEADERS ON)
endif()
if(NOT CMAKE_DISABLE_PRECOMPILE_HEADERS)
  add_compile_options(--param=ggc-min-heapsize=786432) # GCC collects no garbage below 768 MiB.
  add_compile_options(-fpch-preprocess) # ccache needs it to notice a precompiled header.
endif()

# The layers share these precompiled headers. None is the project's own, so a layer still sees only
# the layers that it uses. A header that few files need would slow all the others down.
set(common_headers
    <algorithm> <array> <atomic> <chrono> <cmath> <cstdint> <deque> <filesystem> <functional> <list>
    <map> <memory> <mutex> <numeric> <optional> <set> <span> <string> <string_view> <tuple>
    <utility> <variant> <vector> <fmt/core.h> <tsl/robin_map.h> <tsl/robin_set.h>)
file(CONFIGURE OUTPUT generated/empty.cc CONTENT "")
add_library(precompiled OBJECT ${PROJECT_BINARY_DIR}/generated/empty.cc)
target_link_libraries(precompiled PRIVATE fmt::fmt tsl::robin_map)
target_precompile_headers(precompiled PRIVATE ${common_headers})

cmake_minimum_required(VERSION 3.22)

file(STRINGS python/stepscope/__init__.py version_line REGEX "^__version__")
string(REGEX MATCH "[0-9]+\\.[0-9]+\\.[0-9]+" version "${version_line}")
project(stepscope VERSION ${version} LANGUAGES CXX)

option(STEPSCOPE_TESTS "Build the C++ tests" OFF)

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release)
endif()
set(CMAKE_CXX_FLAGS_RELEASE "-O2 -DNDEBUG")
add_compile_options(-Wall -Wextra -Wno-missing-field-initializers
                    -ffile-prefix-map=${PROJECT_SOURCE_DIR}/=)
# So that an Arm build gives the same answers as one for x86-64.
add_compile_options(-fsigned-char -ffp-contract=off)
add_link_options(-Wl,--build-id) # The cache and a cluster's workers go by it.

find_program(CCACHE ccache)
if(CCACHE)
  # Relative paths let other checkouts and build folders share the cache. Without the second
  # setting, ccache passes over every file that uses a precompiled header.
  set(CMAKE_CXX_COMPILER_LAUNCHER env CCACHE_BASEDIR=${PROJECT_SOURCE_DIR}
                                  CCACHE_SLOPPINESS=pch_defines,time_macros ${CCACHE})
endif()

include(cmake/sanitizers.cmake)
include(cmake/dependencies.cmake)
include(cmake/build_speed.cmake)
include(cmake/layers.cmake)

add_layer(base USES TBB::tbb tsl::robin_map fmt::fmt)
add_layer(io USES base ${ARCHIVE_LIBRARY} ${BROTLI_LIBRARY} ${BROTLI_COMMON_LIBRARY} ${HIGHWAYHASH_LIBRARY} ${ISAL_LIBRARY}
          ${LZMA_LIBRARY} ${MINIZIP_LIBRARY} ${ZLIB_LIBRARY} ${ZSTD_LIBRARY})
add_layer(table USES io)
add_layer(trace USES table)
add_layer(hlo USES trace)
add_layer(import/names USES hlo)
add_layer(import/common USES import_names)
add_layer(import/xplane USES import_common)
add_layer(import/chrome USES import_common)
add_layer(import/nsight USES import_common ${SQLITE_LIBRARY})
add_layer(import/dumps USES import_common)
add_layer(import FLAT USES import_chrome import_dumps import_nsight import_xplane)
add_layer(graph USES trace)
add_layer(command USES table)
add_layer(runs USES command)
target_link_libraries(runs PRIVATE import_names ${SIMDJSON_LIBRARY})
add_layer(analysis USES runs graph hlo)
add_layer(timeline USES analysis)
add_layer(sql USES timeline ${SQLITE_LIBRARY})
add_layer(export USES timeline)
add_layer(record USES runs import_nsight ${NGHTTP2_LIBRARY})
add_layer(store USES record export sql import)
add_layer(server USES store)
add_layer(cli USES server CLI11::CLI11 PROGRAM stepscope)
target_link_libraries(server PRIVATE PkgConfig::HTTPLIB)
include(cmake/viewer.cmake)

# The SDK reads this table as a file, and the program has it built in.
set(peaks_file ${PROJECT_SOURCE_DIR}/python/stepscope/peaks.csv)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${peaks_file})
file(READ ${peaks_file} peaks)
file(CONFIGURE OUTPUT generated/peaks.csv.inc CONTENT "R\"csv(@peaks@)csv\"\n" @ONLY)
set_source_files_properties(
  src/analysis/ops/device_models.cc PROPERTIES INCLUDE_DIRECTORIES ${PROJECT_BINARY_DIR}/generated)

set(demo_file ${PROJECT_SOURCE_DIR}/examples/demo/captures.zip)
file(SHA256 ${demo_file} demo_hash) # In the flags, because ccache does not look inside .incbin.
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${demo_file})
set_source_files_properties(
  src/cli/demo.cc PROPERTIES
  COMPILE_DEFINITIONS "STEPSCOPE_DEMO_FILE=\"${demo_file}\";STEPSCOPE_DEMO_HASH=${demo_hash}")
set_source_files_properties(
  src/cli/command_line.cc src/cli/mcp_tool.cc PROPERTIES
  COMPILE_DEFINITIONS "STEPSCOPE_VERSION=\"${PROJECT_VERSION}\"")
set_source_files_properties(src/cli/arguments.cc PROPERTIES COMPILE_OPTIONS $<$<CONFIG:Release>:-O1>)

if(SKBUILD)
  install(TARGETS stepscope DESTINATION ${SKBUILD_SCRIPTS_DIR})
else()
  install(TARGETS stepscope)
endif()

if(STEPSCOPE_TESTS)
  add_subdirectory(tests/unit)
  add_subdirectory(tests/fuzz)
endif()

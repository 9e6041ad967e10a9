set(missing "")

macro(require_package name debian_package)
  find_package(${name} QUIET)
  if(NOT ${name}_FOUND)
    string(APPEND missing " ${debian_package}")
  endif()
endmacro()

macro(require_library variable name debian_package)
  find_library(${variable} NAMES ${name})
  if(NOT ${variable})
    string(APPEND missing " ${debian_package}")
  endif()
endmacro()

require_package(Boost libboost1.81-dev) # Only its header library PFR.
require_package(CLI11 libcli11-dev)
require_package(fmt libfmt-dev)
require_package(nlohmann_json nlohmann-json3-dev)
find_package(Threads) # A static oneTBB needs it.
require_package(TBB libtbb-dev)
require_package(tsl-robin-map robin-map-dev)
# Its tar reader links in as 150 KB. The shared library would bring 36 MB of XML and Unicode
# libraries into the wheel, and add 1.3 ms to every start.
require_library(ARCHIVE_LIBRARY "libarchive.a;archive" libarchive-dev)
require_library(BROTLI_LIBRARY brotlidec libbrotli-dev)
find_library(BROTLI_COMMON_LIBRARY brotlicommon) # A static link needs it too.
require_library(HIGHWAYHASH_LIBRARY highwayhash libhighwayhash-dev)
require_library(ISAL_LIBRARY isal libisal-dev)
require_library(LZMA_LIBRARY lzma liblzma-dev)
require_library(MINIZIP_LIBRARY minizip libminizip-dev)
require_library(NGHTTP2_LIBRARY nghttp2 libnghttp2-dev)
require_library(SIMDJSON_LIBRARY simdjson libsimdjson-dev)
require_library(ZLIB_LIBRARY z zlib1g-dev)
require_library(SQLITE_LIBRARY sqlite3 libsqlite3-dev)
require_library(ZSTD_LIBRARY zstd libzstd-dev)
find_path(PROTOZERO_INCLUDE protozero/pbf_writer.hpp)
if(NOT PROTOZERO_INCLUDE)
  string(APPEND missing " libprotozero-dev")
endif()
# Its header must see the same definitions as its library was built with.
require_package(PkgConfig pkg-config)
if(PkgConfig_FOUND)
  pkg_check_modules(HTTPLIB QUIET IMPORTED_TARGET cpp-httplib)
endif()
if(NOT HTTPLIB_FOUND)
  string(APPEND missing " libcpp-httplib-dev")
endif()
if(STEPSCOPE_TESTS)
  require_package(GTest libgtest-dev)
  require_package(rapidcheck librapidcheck-dev)
endif()

if(missing)
  # The indent keeps CMake from wrapping the command.
  message(FATAL_ERROR "Libraries are missing. Install them with:\n  sudo apt-get install${missing}")
endif()

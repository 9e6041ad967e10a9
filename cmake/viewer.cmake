# The HTTP library, and the built viewer inside the program.

# Its header must see the same definitions as its library was built with.
find_package(PkgConfig QUIET)
if(NOT PKG_CONFIG_FOUND)
  missing(pkg-config)
endif()
pkg_check_modules(HTTPLIB QUIET IMPORTED_TARGET cpp-httplib)
if(NOT HTTPLIB_FOUND)
  missing(libcpp-httplib-dev)
endif()
target_link_libraries(server PRIVATE PkgConfig::HTTPLIB)

set(viewer_dir ${PROJECT_SOURCE_DIR}/ui/dist)
if(NOT EXISTS ${viewer_dir}/index.html OR NOT EXISTS ${viewer_dir}/graph-worker.js)
  message(FATAL_ERROR "The viewer is not built. Build it with: make ui/dist/index.html")
endif()
# ccache does not look inside .incbin, so the source includes the files' hash.
set_source_files_properties(
  src/server/built_viewer.cc PROPERTIES
  COMPILE_DEFINITIONS "STEPSCOPE_VIEWER_DIR=\"${viewer_dir}\""
  COMPILE_OPTIONS "-include;${viewer_dir}/hash.h")

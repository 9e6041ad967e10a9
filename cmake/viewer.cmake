# Puts the built viewer inside the program.

set(viewer_dir ${PROJECT_SOURCE_DIR}/ui/dist)
if(NOT EXISTS ${viewer_dir}/index.html OR NOT EXISTS ${viewer_dir}/graph-worker.js)
  message(FATAL_ERROR "The viewer is not built. Build it with: make ui/dist/index.html")
endif()
# ccache does not look inside .incbin, so the source includes the files' hash.
set_source_files_properties(
  src/server/built_viewer.cc PROPERTIES
  COMPILE_DEFINITIONS "STEPSCOPE_VIEWER_DIR=\"${viewer_dir}\""
  COMPILE_OPTIONS "-include;${viewer_dir}/hash.h")

# add_layer(FOLDER USES targets... [FLAT] [PROGRAM name]) makes a target of src/FOLDER. Its
# subfolders are part of it, unless it is FLAT.
#
# No target has src/ on its include path. Each has a folder of links to its own headers and inherits
# those of the layers that it uses, so including any other layer fails to compile.
function(add_layer folder)
  cmake_parse_arguments(layer "FLAT" "PROGRAM" "USES" ${ARGN})
  string(REPLACE "/" "_" target ${folder})
  set(glob GLOB_RECURSE)
  if(layer_FLAT)
    set(glob GLOB)
  endif()
  file(${glob} sources CONFIGURE_DEPENDS src/${folder}/*.cc)
  file(${glob} headers CONFIGURE_DEPENDS RELATIVE ${PROJECT_SOURCE_DIR}/src src/${folder}/*.h)

  set(visible ${PROJECT_BINARY_DIR}/layers/${target})
  file(REMOVE_RECURSE ${visible})
  file(MAKE_DIRECTORY ${visible})
  foreach(header ${headers})
    cmake_path(GET header PARENT_PATH parent)
    file(MAKE_DIRECTORY ${visible}/${parent})
    file(CREATE_LINK ${PROJECT_SOURCE_DIR}/src/${header} ${visible}/${header} SYMBOLIC)
  endforeach()

  set(scope PUBLIC)
  if(layer_PROGRAM)
    set(target ${layer_PROGRAM})
    add_executable(${target} ${sources})
  elseif(sources)
    add_library(${target} STATIC ${sources})
  else()
    add_library(${target} INTERFACE)
    set(scope INTERFACE)
  endif()
  target_include_directories(${target} ${scope} ${visible})
  target_link_libraries(${target} ${scope} ${layer_USES})
endfunction()

# add_layer(FOLDER USES targets... [WITH subfolder] [PROGRAM name]) makes a target of src/FOLDER.
#
# No target has src/ on its include path. Each has a folder of links to its own headers and inherits
# those of the layers that it uses, so including any other layer fails to compile.
function(add_layer folder)
  cmake_parse_arguments(layer "" "PROGRAM;WITH" "USES" ${ARGN})
  string(REPLACE "/" "_" target ${folder})
  if(NOT layer_WITH)
    set(layer_WITH none)
  endif()
  file(GLOB sources CONFIGURE_DEPENDS src/${folder}/*.cc src/${folder}/${layer_WITH}/*.cc)
  file(GLOB headers CONFIGURE_DEPENDS RELATIVE ${PROJECT_SOURCE_DIR}/src src/${folder}/*.h
       src/${folder}/${layer_WITH}/*.h)

  set(visible ${PROJECT_BINARY_DIR}/layers/${target})
  file(REMOVE_RECURSE ${visible})
  file(MAKE_DIRECTORY ${visible}/${folder}/${layer_WITH})
  foreach(header ${headers})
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

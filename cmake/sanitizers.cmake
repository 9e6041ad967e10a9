set(STEPSCOPE_SANITIZE "" CACHE STRING "address, with UBSan and libFuzzer, by clang; or thread, by GCC")

if(STEPSCOPE_SANITIZE STREQUAL address)
  set(CMAKE_CXX_FLAGS_RELEASE "-O1 -gline-tables-only -fno-omit-frame-pointer -D_GLIBCXX_ASSERTIONS")
  add_compile_options(-fsanitize=address,undefined,fuzzer-no-link -fno-sanitize=vptr,function -w)
  add_link_options(-fsanitize=address,undefined)
  # Clang and GCC, which built libfmt, spell the symbol of format_to differently.
  set_source_files_properties(src/table/data_writers.cc PROPERTIES COMPILE_DEFINITIONS FMT_HEADER_ONLY)
elseif(STEPSCOPE_SANITIZE STREQUAL thread)
  set(CMAKE_CXX_FLAGS_RELEASE "-O0 -g1")
  add_compile_options(-fsanitize=thread -w)
  add_link_options(-fsanitize=thread)
endif()
if(STEPSCOPE_SANITIZE)
  set_source_files_properties(src/base/column.cc src/cli/huge_pages.cc PROPERTIES
                              COMPILE_DEFINITIONS STEPSCOPE_SANITIZED)
endif()

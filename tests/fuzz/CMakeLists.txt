add_library(fuzz_targets STATIC targets.cc)
target_include_directories(fuzz_targets PUBLIC .)
target_link_libraries(fuzz_targets PUBLIC store)

add_executable(fuzz_replay main.cc)
target_link_libraries(fuzz_replay PRIVATE fuzz_targets)

if(STEPSCOPE_SANITIZE STREQUAL address)
  add_executable(fuzzer main.cc)
  target_compile_definitions(fuzzer PRIVATE STEPSCOPE_LIBFUZZER)
  target_link_options(fuzzer PRIVATE -fsanitize=fuzzer)
  target_link_libraries(fuzzer PRIVATE fuzz_targets)
endif()

// libFuzzer drives this in the sanitized build. In any other, it replays the files that it is
// given. STEPSCOPE_FUZZ names the target.

#include <cstdint>
#include <cstdio>

#include "io/input.h"
#include "io/process.h"
#include "targets.h"

#ifdef STEPSCOPE_LIBFUZZER

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  static const std::string kTarget = stepscope::Environment("STEPSCOPE_FUZZ");
  stepscope::Fuzz(kTarget, {reinterpret_cast<const char*>(data), size}, /*thorough=*/false);
  return 0;
}

#else

int main(int argc, char** argv) {
  for (int i = 1; i < argc; ++i) {
    const bool accepted =
        stepscope::Fuzz(stepscope::Environment("STEPSCOPE_FUZZ"),
                        stepscope::Input::Open(argv[i])->bytes(), /*thorough=*/true);
    std::puts(accepted ? "accepted" : "refused");
    std::fflush(stdout);
  }
}

#endif

#include "cli/demo.h"

asm(".pushsection .rodata\n"
    "stepscope_demo_start: .incbin \"" STEPSCOPE_DEMO_FILE
    "\"\n"
    "stepscope_demo_end:\n"
    ".popsection");

extern "C" {
[[gnu::visibility("hidden")]] extern const char stepscope_demo_start[];
[[gnu::visibility("hidden")]] extern const char stepscope_demo_end[];
}

namespace stepscope {

Capture DemoCapture() {
  const std::string_view bytes(stepscope_demo_start, stepscope_demo_end);
  return {"demo", {{"laptop", "demo", bytes.size(), Input::Borrow(bytes)}}};
}

}  // namespace stepscope

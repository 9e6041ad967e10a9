#include "cli/demo.h"

#include "base/text.h"
#include "io/zip.h"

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

std::vector<Capture> DemoCaptures() {
  const ZipReader zip(Input::Borrow({stepscope_demo_start, stepscope_demo_end}));
  std::vector<Capture> captures{{"demo"}, {"demo-fixed"}};
  for (Capture& capture : captures) {
    capture.caveats.Add(
        "built-example",
        "This example was built by a script from a model of the job, and not recorded on GPUs.");
    for (const auto& [name, member] : zip.members()) {
      if (Before(name, "/") != capture.name) continue;
      capture.files.push_back(
          {std::string(Before(AfterLast(name, "/"), ".")), name, member.size, zip.Read(name)});
    }
  }
  return captures;
}

}  // namespace stepscope

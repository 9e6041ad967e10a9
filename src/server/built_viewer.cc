#include "server/built_viewer.h"

asm(".pushsection .rodata\n"
    "stepscope_page_start: .incbin \"" STEPSCOPE_VIEWER_DIR
    "/index.html\"\n"
    "stepscope_page_end:\n"
    "stepscope_worker_start: .incbin \"" STEPSCOPE_VIEWER_DIR
    "/graph-worker.js\"\n"
    "stepscope_worker_end:\n"
    ".popsection");

extern "C" {
[[gnu::visibility("hidden")]] extern const char stepscope_page_start[];
[[gnu::visibility("hidden")]] extern const char stepscope_page_end[];
[[gnu::visibility("hidden")]] extern const char stepscope_worker_start[];
[[gnu::visibility("hidden")]] extern const char stepscope_worker_end[];
}

namespace stepscope::server {

std::string_view ViewerPage() { return {stepscope_page_start, stepscope_page_end}; }
std::string_view GraphWorker() { return {stepscope_worker_start, stepscope_worker_end}; }

}  // namespace stepscope::server

#include "cli/console.h"

#include <fmt/core.h>
#include <poll.h>
#include <unistd.h>

#include <cerrno>
#include <cstdio>
#include <system_error>
#include <thread>

#include "base/error.h"
#include "io/signals.h"
#include "table/text_writer.h"

namespace stepscope {

void Print(std::string_view bytes) {
  if (std::fwrite(bytes.data(), 1, bytes.size(), stdout) < bytes.size() ||
      std::fflush(stdout) != 0) {
    throw Error("cannot write the result: " + std::generic_category().message(errno));
  }
}

void Tell(std::string_view message) {
  std::fprintf(stderr, "stepscope: %s\n", Printable(message).c_str());
}

void EndWhenClosed(int pipe) {
  std::thread([pipe] {
    pollfd hung_up{pipe, 0, 0};
    while (poll(&hung_up, 1, -1) <= 0) {
    }
    RemoveUnfinished();
    _exit(0);
  }).detach();
}

std::string CaveatsText(const Caveats& caveats, size_t width) {
  std::string out;
  for (const Caveat& caveat : caveats.list()) {
    const std::string times = caveat.count > 1 ? fmt::format(", {} times", caveat.count) : "";
    const std::string text = fmt::format("Note ({}{}): {}", caveat.code, times, caveat.message);
    out += Wrap(Printable(text), width, 2) + '\n';
  }
  return out;
}

}  // namespace stepscope

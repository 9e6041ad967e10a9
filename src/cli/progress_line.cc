#include "cli/progress_line.h"

#include <fmt/core.h>
#include <unistd.h>

#include <chrono>
#include <condition_variable>
#include <cstdio>
#include <mutex>

#include "table/text_writer.h"

namespace stepscope {
namespace {

void Redraw(const std::string& line) { std::fputs(("\r" + line + "\x1b[K").c_str(), stderr); }

void RedrawUntil(const std::stop_token& stop, const Progress& progress) {
  constexpr std::chrono::milliseconds kInterval(250);
  bool shown = false;
  std::mutex mutex;
  std::unique_lock lock(mutex);
  std::condition_variable_any wake;
  while (!wake.wait_for(lock, stop, kInterval, [&] { return stop.stop_requested(); })) {
    const auto total = static_cast<double>(progress.total);
    const double done = std::min(static_cast<double>(progress.done), total);
    Redraw(total == 0 ? "Reading…"
                      : fmt::format("Reading {}: {:.0f}%", FormatValue(total, Unit::kBytes),
                                    100 * done / total));
    shown = true;
  }
  if (shown) Redraw("");
}

}  // namespace

std::jthread ShowProgress(const Progress& progress) {
  return isatty(STDERR_FILENO) == 0 ? std::jthread()
                                    : std::jthread(RedrawUntil, std::cref(progress));
}

}  // namespace stepscope

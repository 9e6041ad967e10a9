#include "cli/progress_line.h"

#include <fmt/core.h>
#include <unistd.h>

#include <chrono>
#include <cstdio>

#include "table/text_writer.h"

namespace stepscope {
namespace {

void Redraw(const std::string& line) { std::fputs(("\r" + line + "\x1b[K").c_str(), stderr); }

}  // namespace

ProgressLine::ProgressLine(const Progress& progress) {
  if (isatty(STDERR_FILENO) != 0) thread_ = std::thread([this, &progress] { Show(progress); });
}

ProgressLine::~ProgressLine() {
  if (!thread_.joinable()) return;
  {
    const std::lock_guard lock(mutex_);
    finished_ = true;
  }
  wake_.notify_one();
  thread_.join();
}

void ProgressLine::Show(const Progress& progress) {
  constexpr std::chrono::milliseconds kInterval(250);
  bool shown = false;
  std::unique_lock lock(mutex_);
  while (!wake_.wait_for(lock, kInterval, [this] { return finished_; })) {
    const auto total = static_cast<double>(progress.total);
    const double done = std::min(static_cast<double>(progress.done), total);
    Redraw(total == 0 ? "Reading…"
                      : fmt::format("Reading {}: {:.0f}%", FormatValue(total, Unit::kBytes),
                                    100 * done / total));
    shown = true;
  }
  if (shown) Redraw("");
}

}  // namespace stepscope

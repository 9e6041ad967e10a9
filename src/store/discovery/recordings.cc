#include "store/discovery/recordings.h"

#include <fmt/chrono.h>

#include <algorithm>
#include <set>

#include "base/error.h"
#include "base/text.h"
#include "import/names/engines.h"
#include "io/content.h"
#include "store/discovery/profile_files.h"

namespace stepscope {
namespace {

namespace fs = std::filesystem;

struct Written {
  uint64_t timestamp = 0;
  std::string worker;
  fs::path file;

  // PyTorch has counted in milliseconds and in nanoseconds.
  uint64_t milliseconds() const {
    constexpr uint64_t kYear5000InSeconds = 100'000'000'000;
    uint64_t time = timestamp < kYear5000InSeconds ? timestamp * 1000 : timestamp;
    while (time > kYear5000InSeconds * 1000) time /= 1000;
    return time;
  }
  auto operator<=>(const Written&) const = default;
};
using Window = std::vector<Written>;

// Oldest first. Workers write a window at about the same time, and each writes it once.
std::vector<Window> GroupWindows(const Files& files) {
  // A job that is started again has workers of other names, so only time sets its windows apart.
  constexpr uint64_t kLongestLagMs = 300'000;
  Window all;
  for (const fs::path& file : files) {
    const std::string stem = ParseFileName(file).stem;
    if (const std::optional<uint64_t> timestamp = TimestampOf(file))
      all.push_back({*timestamp, stem.substr(0, stem.rfind('.')), file});
  }
  std::ranges::sort(all);
  const auto lag = [&](size_t i) { return all[i].milliseconds() - all[i - 1].milliseconds(); };
  std::vector<size_t> starts{0};
  std::map<std::string_view, size_t> latest;
  for (size_t i = 0; i < all.size(); ++i) {
    const size_t before = std::exchange(latest.try_emplace(all[i].worker, i).first->second, i);
    if (i > 0 && lag(i) > kLongestLagMs) starts.push_back(i);
    if (before == i || before < starts.back()) continue;
    size_t cut = i;
    for (size_t j = before + 1; j < i; ++j) cut = lag(j) > lag(cut) ? j : cut;
    starts.push_back(cut);
  }
  std::vector<Window> windows;
  for (size_t i = 0; i < all.size(); ++i) {
    if (i == starts[std::min(windows.size(), starts.size() - 1)]) windows.emplace_back();
    windows.back().push_back(all[i]);
  }
  return windows;
}

size_t KeepOnly(Files& files, const Window& window) {
  std::set<fs::path> kept;
  for (const Written& each : window) kept.insert(each.file);
  return std::erase_if(files,
                       [&](auto& file) { return TimestampOf(file) && !kept.contains(file); });
}

// Whether some of the workers of the window before are still to write this one.
bool AwaitsWorkers(const Window& window, const Window& before) {
  std::set<std::string_view> workers;
  for (const Written& each : window) workers.insert(each.worker);
  const auto present =
      std::ranges::count_if(before, [&](auto& each) { return workers.contains(each.worker); });
  return present > 0 && present < std::ssize(before);
}

// What the start of a PyTorch trace says: its rank, or -1 if it was of no distributed job.
std::optional<int64_t> PyTorchRank(const fs::path& file) {
  std::string head(size_t{64} << 10, '\0');
  try {
    head.resize(ContentStream::Open(Input::Open(file))->Read(head));
  } catch (const Error&) {
    return std::nullopt;
  }
  const std::string_view header = Before(head, "\"traceEvents\"");
  if (!Contains(header, "\"deviceProperties\"") && !Contains(header, "\"distributedInfo\""))
    return std::nullopt;
  const size_t digits = header.find_first_of("0123456789", header.find("\"rank\""));
  return digits == std::string_view::npos ? -1 : std::strtoll(&head[digits], nullptr, 10);
}

// The word by which a name is one side of a comparison, or nothing.
std::string SideOf(std::string_view name) {
  for (const std::string& word : WordsOf(name)) {
    if (IsAnyOf(word, {"before", "after", "baseline", "fixed", "optimized", "optimised"}))
      return word;
  }
  return {};
}

}  // namespace

RecordingPath SplitRecording(const std::string& path) {
  const size_t mark = path.rfind("/@");
  std::error_code error;
  if (mark == std::string::npos || path.find('/', mark + 1) != std::string::npos ||
      fs::exists(path, error))
    return {path, ""};
  return {path.substr(0, mark), path.substr(mark + 2)};
}

std::string DescribeRecording(const std::string& label) {
  const std::optional<uint64_t> timestamp = ParseNumber<uint64_t>(label);
  if (!timestamp) return label;
  const uint64_t time = Written{*timestamp}.milliseconds();
  return fmt::format("{:%F %T}.{:03} UTC", fmt::gmtime(static_cast<std::time_t>(time / 1000)),
                     time % 1000);
}

std::vector<uint64_t> WindowsOf(const Files& files) {
  std::vector<uint64_t> firsts;
  for (const Window& window : GroupWindows(files)) firsts.push_back(window[0].timestamp);
  return {firsts.rbegin(), firsts.rend()};
}

bool KeepWindow(Files& files, uint64_t timestamp) {
  for (const Window& window : GroupWindows(files)) {
    if (std::ranges::count(window, timestamp, &Written::timestamp) == 0) continue;
    KeepOnly(files, window);
    return true;
  }
  return false;
}

size_t KeepNewestWindow(Files& files) {
  const std::vector<Window> windows = GroupWindows(files);
  if (windows.size() < 2) return 0;
  for (size_t i = windows.size(); i-- > 0;) {
    if (std::ranges::all_of(windows[i], LooksWhole, &Written::file) &&
        (i == 0 || !AwaitsWorkers(windows[i], windows[i - 1])))
      return KeepOnly(files, windows[i]);
  }
  return KeepOnly(files, windows.back());
}

std::map<std::string, Files> SeparateRecordings(const Files& files) {
  // The hosts of one job are usually named alike, but for their numbers.
  std::map<std::string, Files> groups;
  std::map<std::string, Files> sides;
  for (const fs::path& file : files) {
    std::string label = ParseFileName(file).stem;
    if (TimestampOf(file) || ReadEngineFileName(label).is_worker) return {};
    std::erase_if(label, IsDigit);
    label.resize(label.find_last_not_of("-_. ") + 1);
    groups[label].push_back(file);
    sides[SideOf(label)].push_back(file);
  }
  if (groups.size() < 2 || groups.contains("") || std::ranges::any_of(files, IsDump)) return {};
  // A job that is itself named "baseline" has that word in all its hosts' names.
  if (sides.size() > 1) {
    if (sides.contains("")) sides["other"] = sides.extract("").mapped();
    return sides;
  }
  std::set<int64_t> ranks;
  for (const fs::path& file : files) {
    const std::optional<int64_t> rank = PyTorchRank(file);
    if (!rank) return {};
    ranks.insert(*rank);
  }
  return ranks.size() < files.size() ? groups : std::map<std::string, Files>();
}

}  // namespace stepscope

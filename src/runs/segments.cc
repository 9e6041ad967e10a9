#include "runs/segments.h"

#include <fmt/core.h>

#include <algorithm>

#include "base/error.h"
#include "base/parallel.h"
#include "base/text.h"
#include "io/input.h"
#include "runs/json.h"

namespace stepscope::runs {
namespace {

double FirstTime(const Segment& segment) {
  try {
    const auto input = Input::Open(storage::LocalCopies({segment.file})[0]);
    return JsonValue::Parse(Before(input->bytes(), "\n"))["time"].Number().value_or(0);
  } catch (const Error&) {
    return 0;
  }
}

}  // namespace

void KeepNear(std::vector<Segment>& segments, double time) {
  const auto later = std::ranges::partition_point(
      segments, [&](const Segment& s) { return FirstTime(s) <= time; });
  const ptrdiff_t earlier = std::max<ptrdiff_t>(later - segments.begin() - 2, 0);
  if (segments.end() - later > 2) segments.erase(later + 2, segments.end());
  segments.erase(segments.begin(), segments.begin() + earlier);
}

// Segments are named START-NUMBER.jsonl, where START differs for each attempt of a process.
std::vector<Segment> FindSegments(const std::string& run, std::optional<int64_t> process) {
  const std::string folder = run + (process ? fmt::format("/metrics/{}", *process) : "/metrics");
  std::vector<Segment> segments;
  for (storage::Entry& file : storage::List(folder, storage::Depth::kAllFiles)) {
    const auto index = ParseNumber<int64_t>(AfterLast(storage::Parent(file.path), "/"));
    if (index && file.name().ends_with(".jsonl") && !file.name().starts_with('.'))
      segments.push_back({std::move(file), *index});
  }
  std::ranges::sort(segments, [](const Segment& a, const Segment& b) {
    return a.process != b.process ? a.process < b.process
                                  : NaturalLess(a.file.name(), b.file.name());
  });
  for (size_t i = 1; i < segments.size(); ++i) {
    const Segment& before = segments[i - 1];
    if (before.process != segments[i].process) continue;
    const bool restarts = Before(before.file.name(), "-") != Before(segments[i].file.name(), "-");
    segments[i].attempt = before.attempt + (restarts ? 1 : 0);
  }
  return segments;
}

std::vector<std::string> ReadSegments(const std::vector<Segment>& segments,
                                      const std::function<void(size_t, std::string_view)>& read) {
  storage::Entries files;
  for (const Segment& segment : segments) files.push_back(segment.file);
  const std::vector<std::string> copies = storage::LocalCopies(files);
  std::vector<std::string> failures(files.size());
  ParallelFor(files.size(), [&](size_t i) {
    try {
      read(i, Input::Open(copies[i])->bytes());
    } catch (const Error& error) {
      failures[i] = fmt::format("{}: {}. Its metrics are left out.", files[i].path, error.what());
    }
  });
  return failures;
}

}  // namespace stepscope::runs

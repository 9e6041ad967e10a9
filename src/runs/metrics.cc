#include "runs/metrics.h"

#include <fmt/core.h>
#include <fnmatch.h>
#include <simdjson.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <map>
#include <tuple>
#include <unordered_map>

#include "base/error.h"
#include "base/input.h"
#include "base/parallel.h"
#include "base/text.h"
#include "runs/store.h"

namespace stepscope::runs {
namespace {

struct Segment {
  store::Entry file;
  int64_t process = 0;
  uint32_t attempt = 0;
};

// Segments are named START-NUMBER.jsonl, where START tells a process's starts apart.
std::vector<Segment> FindSegments(const std::string& run, const MetricFilter& filter) {
  const std::string folder =
      run + (filter.process ? fmt::format("/metrics/{}", *filter.process) : "/metrics");
  std::vector<Segment> segments;
  for (store::Entry& file : store::List(folder, store::Depth::kAllFiles)) {
    const auto process = ParseNumber<int64_t>(AfterLast(store::Parent(file.path), "/"));
    if (process && file.name().ends_with(".jsonl") && !file.name().starts_with('.'))
      segments.push_back({std::move(file), *process});
  }
  std::sort(segments.begin(), segments.end(), [](const Segment& a, const Segment& b) {
    return a.process != b.process ? a.process < b.process
                                  : NaturalLess(a.file.name(), b.file.name());
  });
  for (size_t i = 0; i < segments.size(); ++i) {
    const Segment* before =
        i > 0 && segments[i - 1].process == segments[i].process ? &segments[i - 1] : nullptr;
    const bool restarts =
        !before || Before(before->file.name(), "-") != Before(segments[i].file.name(), "-");
    segments[i].attempt = (before ? before->attempt : 0) + (restarts ? 1 : 0);
  }
  return segments;
}

bool ReadValue(simdjson::dom::element element, double& value) {
  if (element.get(value) == simdjson::SUCCESS) return true;
  std::string_view text;
  if (element.get(text) != simdjson::SUCCESS || !IsAnyOf(text, {"NaN", "Infinity", "-Infinity"}))
    return false;
  value = text == "NaN" ? NAN : (text[0] == '-' ? -INFINITY : INFINITY);
  return true;
}

// The series of one segment.
class SegmentReader {
 public:
  SegmentReader(const Segment& segment, const MetricFilter& filter)
      : segment_(segment), filter_(filter) {}

  void Read(std::string_view text) {
    simdjson::dom::parser parser;
    // What follows the last newline is still being written, or was cut by a kill.
    for (size_t end = 0; (end = text.find('\n')) != std::string_view::npos;
         text.remove_prefix(end + 1)) {
      const bool must_copy = text.size() - end < simdjson::SIMDJSON_PADDING;
      simdjson::dom::object line;
      if (end > 0 && (parser.parse(text.data(), end, must_copy).get(line) != simdjson::SUCCESS ||
                      !AddLine(line)))
        ++damaged_lines;
    }
  }

  std::vector<Series> series;
  uint64_t damaged_lines = 0;

 private:
  static constexpr size_t kUnwanted = SIZE_MAX;

  bool AddLine(simdjson::dom::object line) {
    Point point{.attempt = segment_.attempt};
    std::string_view kind;
    simdjson::dom::object values;
    bool has_values = false;
    for (const auto [key, value] : line) {
      simdjson::error_code error = simdjson::SUCCESS;
      if (key == "values") {
        error = value.get(values);
        has_values = true;
      } else if (key == "step") {
        if (!value.is_null()) error = value.get(point.step);
      } else if (key == "time") {
        error = value.get(point.time);
      } else if (key == "kind") {
        if (!value.is_null()) error = value.get(kind);
      } else if (key == "disturbed") {
        error = value.get(point.disturbed);
      } else if (key == "warmup") {
        error = value.get(point.warmup);
      }
      if (error != simdjson::SUCCESS) return false;
    }
    if (!has_values) return false;
    bool whole = true;
    for (const auto [name, value] : values) {
      const size_t index = SeriesOf(name, kind);
      if (index == kUnwanted) continue;
      if (ReadValue(value, point.value)) {
        series[index].points.push_back(point);
      } else {
        whole = false;
      }
    }
    return whole;
  }

  size_t SeriesOf(std::string_view name, std::string_view kind) {
    key_.assign(name).append(1, '\0').append(kind);
    if (const auto found = indices_.find(key_); found != indices_.end()) return found->second;
    const std::string text(name);
    const bool wanted = filter_.names.empty() ||
                        std::any_of(filter_.names.begin(), filter_.names.end(), [&](auto& pattern) {
                          return pattern == text || fnmatch(pattern.c_str(), text.c_str(), 0) == 0;
                        });
    if (wanted) series.push_back({segment_.process, text, std::string(kind)});
    return indices_[key_] = wanted ? series.size() - 1 : kUnwanted;
  }

  const Segment& segment_;
  const MetricFilter& filter_;
  std::unordered_map<std::string, size_t> indices_;
  std::string key_;
};

void MarkSuperseded(std::vector<Point>& points) {
  int64_t redone_from = INT64_MAX;
  int64_t lowest = INT64_MAX;
  for (size_t i = points.size(); i-- > 0;) {
    if (i + 1 < points.size() && points[i].attempt != points[i + 1].attempt) redone_from = lowest;
    if (points[i].step == Point::kNoStep) continue;
    points[i].superseded = points[i].step >= redone_from;
    lowest = std::min(lowest, points[i].step);
  }
}

}  // namespace

std::vector<Series> ReadMetrics(const std::string& run, const MetricFilter& filter,
                                Caveats& caveats) {
  const std::vector<Segment> segments = FindSegments(run, filter);
  store::Entries files;
  std::vector<SegmentReader> readers;
  for (const Segment& segment : segments) {
    files.push_back(segment.file);
    readers.emplace_back(segment, filter);
  }
  const std::vector<std::string> copies = store::LocalCopies(files);
  std::vector<std::string> failures(files.size());
  ParallelFor(files.size(), [&](size_t i) {
    try {
      readers[i].Read(Input::Open(copies[i])->bytes());
    } catch (const Error& error) {
      failures[i] = fmt::format("{}: {}. Its metrics are left out.", files[i].path, error.what());
    }
  });

  std::map<std::tuple<int64_t, std::string, std::string>, Series> merged;
  for (size_t i = 0; i < readers.size(); ++i) {
    if (!failures[i].empty()) caveats.Add("metrics-damaged", failures[i]);
    caveats.Add("metrics-damaged",
                files[i].path + ": has lines that are not metrics. They are left out.",
                readers[i].damaged_lines);
    for (Series& part : readers[i].series) {
      Series& whole = merged[{part.process, part.name, part.kind}];
      if (whole.points.empty()) {
        whole = std::move(part);
      } else {
        whole.points.insert(whole.points.end(), part.points.begin(), part.points.end());
      }
    }
    readers[i].series.clear();
  }
  std::vector<Series> all;
  for (auto& [key, series] : merged) {
    // A value that had to come from a device is written after later ones that did not.
    const auto earlier = [](const Point& a, const Point& b) {
      return std::tie(a.attempt, a.time) < std::tie(b.attempt, b.time);
    };
    if (!std::is_sorted(series.points.begin(), series.points.end(), earlier))
      std::stable_sort(series.points.begin(), series.points.end(), earlier);
    // Samples of the host are true of their time, whichever step it was at.
    if (series.kind != "system") MarkSuperseded(series.points);
    if (!series.points.empty()) all.push_back(std::move(series));
  }
  return all;
}

std::vector<Point> Thin(const std::vector<Point>& points, size_t most) {
  most = std::max<size_t>(most, 5);
  if (points.size() <= most) return points;
  const bool all_finite = std::all_of(points.begin(), points.end(),
                                      [](const Point& p) { return std::isfinite(p.value); });
  const size_t stretches = (most - 2) / (all_finite ? 2 : 3);
  const size_t inner = points.size() - 2;
  std::vector<Point> kept{points.front()};
  for (size_t stretch = 0; stretch < stretches; ++stretch) {
    // Zero stands for none, since the first point is in no stretch.
    std::array<size_t, 3> picks{};
    auto& [lowest, highest, odd] = picks;
    for (size_t i = 1 + inner * stretch / stretches; i <= inner * (stretch + 1) / stretches; ++i) {
      if (!std::isfinite(points[i].value)) {
        if (odd == 0) odd = i;
        continue;
      }
      if (lowest == 0 || points[i].value < points[lowest].value) lowest = i;
      if (highest == 0 || points[i].value > points[highest].value) highest = i;
    }
    std::sort(picks.begin(), picks.end());
    for (size_t i = 0; i < picks.size(); ++i) {
      if (picks[i] != 0 && (i == 0 || picks[i] != picks[i - 1])) kept.push_back(points[picks[i]]);
    }
  }
  kept.push_back(points.back());
  return kept;
}

}  // namespace stepscope::runs

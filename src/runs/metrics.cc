#include "runs/metrics.h"

#include <fnmatch.h>
#include <simdjson.h>

#include <algorithm>
#include <cmath>
#include <map>
#include <tuple>
#include <unordered_map>

#include "base/text.h"
#include "io/storage.h"
#include "runs/restarts.h"
#include "runs/segments.h"

namespace stepscope::runs {
namespace {

bool ReadValue(simdjson::dom::element element, double& value) {
  if (element.get(value) == simdjson::SUCCESS) return true;
  std::string_view text;
  if (element.get(text) != simdjson::SUCCESS || !IsAnyOf(text, {"NaN", "Infinity", "-Infinity"}))
    return false;
  value = text == "NaN" ? NAN : (text[0] == '-' ? -INFINITY : INFINITY);
  return true;
}

// Reads one segment, which is a JSON Lines file of metrics, into a series for each metric.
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

  // An unwanted metric keeps no points, but its steps still tell where a restart began.
  struct Metric {
    Series series;
    Extent extent;
    bool wanted = false;
    bool timing = false;
  };

  std::vector<Metric> metrics;
  uint64_t damaged_lines = 0;

 private:
  bool AddLine(simdjson::dom::object line) {
    Point point{.attempt = segment_.attempt};
    bool disturbed = false;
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
        error = value.get(disturbed);
      } else if (key == "initial") {
        error = value.get(point.initial);
      } else if (key == "warmup") {
        error = value.get(point.warmup);
      }
      if (error != simdjson::SUCCESS) return false;
    }
    if (!has_values) return false;
    bool whole = true;
    for (const auto [name, value] : values) {
      Metric& metric = metrics[IndexOf(name, kind)];
      if (point.step != Point::kNoStep) {
        ++metric.extent.points;
        metric.extent.lowest = std::min(metric.extent.lowest, point.step);
      }
      if (!metric.wanted) continue;
      point.disturbed = disturbed && metric.timing;
      if (ReadValue(value, point.value)) {
        metric.series.points.push_back(point);
      } else {
        whole = false;
      }
    }
    return whole;
  }

  size_t IndexOf(std::string_view name, std::string_view kind) {
    key_.assign(name).append(1, '\0').append(kind);
    if (const auto found = indices_.find(key_); found != indices_.end()) return found->second;
    const std::string text(name);
    const bool wanted =
        filter_.names.empty() || std::ranges::any_of(filter_.names, [&](auto& pattern) {
          return pattern == text || fnmatch(pattern.c_str(), text.c_str(), 0) == 0;
        });
    metrics.push_back({{segment_.process, text, std::string(kind)}, {}, wanted, IsTiming(name)});
    return indices_[key_] = metrics.size() - 1;
  }

  const Segment& segment_;
  const MetricFilter& filter_;
  std::unordered_map<std::string, size_t> indices_;
  std::string key_;
};

// By process, name and kind.
using SeriesMap = std::map<std::tuple<int64_t, std::string, std::string>, Series>;

// Values that are logged before the first step have no step kind. They are moved to the training
// series of the same metric, or else to its longest series.
void JoinKindless(SeriesMap& all) {
  for (auto at = all.begin(); at != all.end(); ++at) {
    Series& kindless = at->second;
    if (!kindless.kind.empty()) continue;
    const auto rank = [](const Series& s) { return std::pair(s.kind == "train", s.points.size()); };
    Series* target = nullptr;
    for (auto other = std::next(at); other != all.end(); ++other) {
      Series& series = other->second;
      if (series.process != kindless.process || series.name != kindless.name) break;
      if (series.kind != "system" && (target == nullptr || rank(series) > rank(*target)))
        target = &series;
    }
    if (target == nullptr) continue;
    target->points.insert(target->points.begin(), kindless.points.begin(), kindless.points.end());
    kindless.points = {};
  }
}

}  // namespace

std::vector<Series> ReadMetrics(const std::string& run, const MetricFilter& filter,
                                Caveats& caveats) {
  std::vector<Segment> segments = FindSegments(run, filter.process);
  if (filter.near_time) KeepNear(segments, *filter.near_time);
  std::vector<SegmentReader> readers;
  readers.reserve(segments.size());
  for (const Segment& segment : segments) readers.emplace_back(segment, filter);
  const std::vector<std::string> failures =
      ReadSegments(segments, [&](size_t i, std::string_view bytes) { readers[i].Read(bytes); });

  SeriesMap merged;
  std::map<int64_t, Restarts> restarts;
  for (size_t i = 0; i < readers.size(); ++i) {
    if (!failures[i].empty()) caveats.Add("metrics-damaged", failures[i]);
    caveats.Add("metrics-damaged",
                segments[i].file.path + ": has lines that are not metrics. They are left out.",
                readers[i].damaged_lines);
    for (SegmentReader::Metric& metric : readers[i].metrics) {
      Series& part = metric.series;
      restarts[part.process].Add(segments[i].attempt, part.name, part.kind, metric.extent);
      if (part.points.empty()) continue;
      Series& whole = merged[{part.process, part.name, part.kind}];
      if (whole.points.empty()) {
        whole = std::move(part);
      } else {
        whole.points.insert(whole.points.end(), part.points.begin(), part.points.end());
      }
    }
    readers[i].metrics.clear();
  }
  JoinKindless(merged);
  std::map<int64_t, std::map<uint32_t, Start>> starts;
  for (const auto& [process, found] : restarts) starts[process] = found.Starts();
  std::vector<Series> all;
  for (auto& [key, series] : merged) {
    // The SDK writes a value late if it has to wait for a device, so lines can be out of order.
    if (!std::ranges::is_sorted(series.points, {}, &Point::order))
      std::ranges::stable_sort(series.points, {}, &Point::order);
    ApplyStarts(starts[series.process], series);
    if (!series.points.empty()) all.push_back(std::move(series));
  }
  return all;
}

}  // namespace stepscope::runs

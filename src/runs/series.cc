#include "runs/series.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <cmath>

#include "base/text.h"

namespace stepscope::runs {
namespace {

// Finds the duration of the step at which a rate was logged. Step numbers can repeat, so only the
// durations logged just before and after the rate are searched.
const Point* TimeOf(const Point& rate, const std::vector<Point>& times) {
  const auto next = std::ranges::lower_bound(times, rate.order(), {}, &Point::order);
  const auto fits = [&](const Point& p) {
    return p.attempt == rate.attempt && p.step == rate.step;
  };
  for (auto at = next; at != times.end() && at->time == next->time; ++at) {
    if (fits(*at)) return &*at;
  }
  return next != times.begin() && fits(next[-1]) ? &next[-1] : nullptr;
}

}  // namespace

bool IsTiming(std::string_view name) {
  const std::vector<std::string> words = WordsOf(Before(name, "{"));
  bool timing = name.ends_with("step_gap");
  for (const std::string& word : words) {
    // A name such as time_loss is a model's result, although it contains a word for time.
    if (IsAnyOf(word, {"loss", "error", "accuracy", "acc", "reward", "score", "norm"}))
      return false;
    timing = timing || IsAnyOf(word, {"time",   "timing",  "runtime",  "walltime", "steptime",
                                      "perf",   "latency", "duration", "elapsed",  "seconds",
                                      "second", "secs",    "sec",      "ms",       "throughput",
                                      "speed",  "tflops",  "tflop",    "mfu",      "hfu",
                                      "fps",    "tps",     "sps",      "qps",      "wps"});
  }
  return timing || (words.size() > 1 && words.back() == "s");  // As in tokens/s and wait_s.
}

bool IsEvaluation(std::string_view kind) {
  return StartsWithAny(Lowercase(kind), {"eval", "val", "test"});
}

std::string MeasureName(std::string_view kind, std::string_view measure) {
  return kind.empty() || kind == "train" ? std::string(measure)
                                         : fmt::format("{}/{}", kind, measure);
}

std::optional<double> OverallRate(const Series& rate, const std::vector<Series>& all) {
  const std::string_view measure = AfterLast(rate.name, "/");
  if (!IsAnyOf(measure, {"throughput", "tflops", "mfu"})) return std::nullopt;
  const std::string name = rate.name.substr(0, rate.name.size() - measure.size()) + "step_time";
  const auto times = std::ranges::find_if(all, [&](const Series& series) {
    return series.process == rate.process && series.kind == rate.kind && series.name == name;
  });
  if (times == all.end()) return std::nullopt;
  double work = 0;
  double seconds = 0;
  for (const Point& point : rate.points) {
    if (!point.counts() || !std::isfinite(point.value)) continue;
    const Point* time = TimeOf(point, times->points);
    if (time == nullptr || !std::isfinite(time->value)) continue;
    work += point.value * time->value;
    seconds += time->value;
  }
  return seconds > 0 ? std::optional(work / seconds) : std::nullopt;
}

std::vector<Point> Thin(const std::vector<Point>& points, size_t most) {
  most = std::max(most, kFewestThinnedPoints);
  if (points.size() <= most) return points;
  const bool all_finite =
      std::ranges::all_of(points, [](auto& p) { return std::isfinite(p.value); });
  const size_t buckets = (most - 2) / (all_finite ? 2 : 3);
  const size_t inner = points.size() - 2;
  std::vector<Point> kept{points.front()};
  for (size_t bucket = 0; bucket < buckets; ++bucket) {
    // Zero stands for none, since the first point is in no bucket.
    std::array<size_t, 3> picks{};
    auto& [lowest, highest, nonfinite] = picks;
    for (size_t i = 1 + inner * bucket / buckets; i <= inner * (bucket + 1) / buckets; ++i) {
      if (!std::isfinite(points[i].value)) {
        if (nonfinite == 0) nonfinite = i;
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

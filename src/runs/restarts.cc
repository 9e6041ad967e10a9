#include "runs/restarts.h"

#include <algorithm>
#include <tuple>

namespace stepscope::runs {
namespace {

// Whether the series uses the step numbers that the attempt resumed at. Evaluation results are
// logged at training steps, but other kinds of step have their own counters.
bool SharesSteps(const Series& series, const Start& start) {
  return series.kind == start.kind || series.kind.empty() || start.kind.empty() ||
         start.kind == "train" || IsEvaluation(series.kind);
}

// Each evaluation counts its batches from 0 again, which is no sign of a restart.
bool CountsBatches(const Series& series, const Start& start) {
  return series.kind != start.kind && IsEvaluation(series.kind) && IsTiming(series.name) &&
         series.name.starts_with(series.kind + '/');
}

}  // namespace

void Restarts::Add(uint32_t attempt, const std::string& name, const std::string& kind,
                   Extent extent) {
  if (kind == "system" || extent.points == 0) return;
  Extent& whole = extents_[attempt][{name, kind}];
  whole.points += extent.points;
  whole.lowest = std::min(whole.lowest, extent.lowest);
}

// The best evidence is the step times that the SDK logs, and next the most frequent metric. A
// metric with a single value is ignored, as it may be a constant that every attempt logs at step 0.
std::map<uint32_t, Start> Restarts::Starts() const {
  std::map<uint32_t, Start> starts;
  for (const auto& [attempt, extents] : extents_) {
    std::tuple<bool, bool, uint64_t, int64_t> best{};
    for (const auto& [key, extent] : extents) {
      const auto& [name, kind] = key;
      const bool marked = name == MeasureName(kind, "step_time");
      if (IsEvaluation(kind) || (!marked && extent.points < 2)) continue;
      const std::tuple rank{marked, kind == "train", extent.points, extent.lowest};
      if (rank <= best) continue;
      best = rank;
      starts[attempt] = {kind, extent.lowest};
    }
  }
  return starts;
}

void ApplyStarts(const std::map<uint32_t, Start>& starts, Series& series) {
  // Samples of the machine describe a time and not a step, so a restart does not supersede them.
  if (series.kind == "system") return;
  if (!starts.empty() && CountsBatches(series, starts.begin()->second)) return;
  std::vector<Point>& points = series.points;
  int64_t redone_from = INT64_MAX;
  int64_t lowest = INT64_MAX;
  for (size_t i = points.size(); i-- > 0;) {
    Point& point = points[i];
    if (i + 1 == points.size() || point.attempt != points[i + 1].attempt) {
      redone_from = lowest;
      for (auto later = starts.upper_bound(point.attempt); later != starts.end(); ++later) {
        if (SharesSteps(series, later->second))
          redone_from = std::min(redone_from, later->second.step);
      }
    }
    if (point.initial && !starts.empty()) {
      const auto start = starts.find(point.attempt);
      point.step = start == starts.end() ? Point::kNoStep : start->second.step;
    }
    if (point.step == Point::kNoStep) continue;
    point.superseded = point.step >= redone_from;
    lowest = std::min(lowest, point.step);
  }
}

}  // namespace stepscope::runs

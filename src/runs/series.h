#pragma once

#include <cstdint>
#include <limits>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace stepscope::runs {

struct Point {
  static constexpr int64_t kNoStep = std::numeric_limits<int64_t>::min();

  int64_t step = kNoStep;
  double time = 0;  // Unix seconds.
  double value = 0;
  uint32_t attempt = 1;     // Which attempt of the process logged it.
  bool disturbed = false;   // A timing taken while a profiler was recording.
  bool warmup = false;      // The time of a process's first step.
  bool superseded = false;  // A later attempt went back to this step or an earlier one.
  bool initial = false;     // From an evaluation that came before any training step.

  // What a series is sorted by.
  std::pair<uint32_t, double> order() const { return {attempt, time}; }
  // Whether averages include it, provided that it is finite.
  bool counts() const { return !disturbed && !warmup && !superseded; }
};

struct Series {
  int64_t process = 0;
  std::string name;
  std::string kind;
  std::vector<Point> points;  // By attempt, and then in the order of logging.
};

// Whether a metric's name says that it is a time or a speed, which a profiler changes.
bool IsTiming(std::string_view name);

// Whether steps of this kind evaluate a model. The SDK uses the same rule.
bool IsEvaluation(std::string_view kind);

// The name under which the SDK stores a measure of this kind of step, such as eval/step_time.
std::string MeasureName(std::string_view kind, std::string_view measure);

// Total work over total time, if the series is a rate whose steps are timed in one of `all`.
std::optional<double> OverallRate(const Series& rate, const std::vector<Series>& all);

// Downsamples to at most `most` points, in order. It keeps both ends and, from each bucket between
// them, the lowest point, the highest and the first that is not finite.
constexpr size_t kFewestThinnedPoints = 5;
std::vector<Point> Thin(const std::vector<Point>& points, size_t most);

}  // namespace stepscope::runs

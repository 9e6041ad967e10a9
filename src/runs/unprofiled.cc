#include "runs/unprofiled.h"

#include <algorithm>
#include <optional>

#include "base/error.h"
#include "base/statistics.h"
#include "runs/captures.h"
#include "runs/metrics.h"

namespace stepscope::runs {
namespace {

// These count the steps on each side of the capture.
constexpr size_t kMostSteps = 50;
constexpr size_t kFewestSteps = 3;
// A mean above this multiple of the median shows that a few steps hold most of the waiting.
constexpr double kSkewedRatio = 2;
constexpr double kSlowPercentile = 0.75;

template <typename Iterator>
std::vector<double> NearestTimes(Iterator at, const Iterator& end, uint32_t attempt) {
  std::vector<double> seconds;
  for (; at != end && at->attempt == attempt && seconds.size() < kMostSteps; ++at) {
    if (!at->disturbed && !at->warmup && at->value > 0) seconds.push_back(at->value);
  }
  return seconds;
}

std::optional<UnprofiledSteps> Around(const Series& series, const JsonValue& receipt) {
  const double started = receipt["started"].Number().value_or(0);
  const std::vector<Point>& points = series.points;
  const auto first = std::ranges::find_if(points, [&](auto& p) { return p.time >= started; });
  // If the first step after the start was not profiled, the capture has no step of this kind.
  if (first == points.end() || !first->disturbed) return std::nullopt;
  UnprofiledSteps around{series.kind, series.kind == receipt["kind"].Text()};
  // If the job's speed changed, take the slower side, so as not to overstate the profiler's cost.
  for (const std::vector<double>& side :
       {NearestTimes(std::make_reverse_iterator(first), points.rend(), first->attempt),
        NearestTimes(first, points.end(), first->attempt)}) {
    if (side.size() < kFewestSteps) continue;
    // The host's times for an asynchronous loop are right only on average.
    const double median = Median(side).value_or(0);
    const bool skewed = !receipt["device_timed"].Flag() && Mean(side) > kSkewedRatio * median;
    const double usual = skewed ? Mean(side) : median;
    if (usual * 1e3 <= around.usual) continue;
    around.count = std::ssize(side);
    around.usual = usual * 1e3;
    around.slow = std::max(usual, Percentile(side, kSlowPercentile).value_or(0)) * 1e3;
  }
  return around.count > 0 ? std::optional(around) : std::nullopt;
}

std::vector<UnprofiledSteps> Find(const std::string& capture) {
  constexpr std::string_view kProfiles = "/plugins/profile/";
  const std::string path = storage::Absolute(capture);
  const size_t place = path.rfind(kProfiles);
  if (place == std::string::npos) return {};
  const std::string folder = path.substr(0, path.find('/', place + kProfiles.size()));
  const std::vector<JsonValue> receipts = std::move(InspectCaptures({folder})[0].receipts);
  const auto receipt = std::ranges::find_if(receipts, [](const JsonValue& each) {
    return each["state"].Text() == "stored" && each["first_step"].Integer();
  });
  if (receipt == receipts.end() || (*receipt)["source"].Text() == "trigger") return {};

  const MetricFilter filter{.names = {"step_time", "*/step_time"},
                            .process = (*receipt)["index"].Integer().value_or(0),
                            .near_time = (*receipt)["started"].Number()};
  Caveats ignored;
  std::vector<UnprofiledSteps> all;
  for (const Series& series : ReadMetrics(path.substr(0, place), filter, ignored)) {
    if (series.name != MeasureName(series.kind, "step_time")) continue;
    if (const auto around = Around(series, *receipt)) all.push_back(*around);
  }
  return all;
}

}  // namespace

std::vector<UnprofiledSteps> FindUnprofiledSteps(const std::string& capture) {
  try {
    return Find(capture);
  } catch (const Error&) {
    return {};  // A damaged run must not keep its capture from being read.
  }
}

}  // namespace stepscope::runs

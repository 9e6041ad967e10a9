#include "runs/goodput/periods.h"

#include <cmath>
#include <map>

#include "base/statistics.h"

namespace stepscope::runs {
namespace {

// A period is slow if it exceeds the usual one by this share of it, by this many median deviations,
// and by this many seconds. The SDK keeps the stacks of a period by the first and the last.
constexpr double kSlowExcess = 0.4;
constexpr double kSlowDeviations = 6;
constexpr double kLeastExcess = 0.02;
// Periods are judged this many at a time, against themselves and as many on each side. So a job
// that changes its pace for good has no slow steps.
constexpr size_t kJudgedTogether = 25;

void JudgeStretch(std::span<Period* const> judged, std::span<Period* const> around) {
  std::vector<const Period*> peers;
  for (const bool takes_disturbed : {false, true}) {
    if (peers.size() > 1) break;
    peers.clear();
    std::ranges::copy_if(around, std::back_inserter(peers), [&](const Period* period) {
      return !period->is_first && (takes_disturbed || !period->step->disturbed);
    });
  }
  if (peers.empty()) peers.assign(around.begin(), around.end());
  std::vector<double> values(peers.size());
  const auto median = [&](auto value_of) {
    std::ranges::transform(peers, values.begin(),
                           [&](const Period* each) { return value_of(*each) / each->step->count; });
    return MedianInPlace(values);
  };
  const double length = median([](const Period& each) { return each.length(); });
  const double gap = median([](const Period& each) { return each.gap; });
  const double work = median([](const Period& each) { return each.work; });
  const double spread = median(
      [&](const Period& each) { return std::abs(each.length() - length * each.step->count); });
  for (Period* period : judged) {
    const double count = period->step->count;
    std::tie(period->usual_length, period->usual_gap, period->usual_work) =
        std::tuple(length * count, gap * count, work * count);
    const double limit =
        std::max({kSlowExcess * length * count, kSlowDeviations * spread * count, kLeastExcess});
    // Where the device's progress was seen only now and then, one step may get others' time.
    const double longest = std::max(period->step->seconds, period->host_end - period->start);
    period->is_slow = std::min(period->length(), longest) - period->usual_length > limit;
  }
}

}  // namespace

std::vector<Period> FindPeriods(std::span<const TimedStep* const> steps, const PauseIndex& pauses,
                                double start, double end) {
  std::vector<Period> periods;
  periods.reserve(steps.size());
  std::map<uint32_t, std::vector<Period*>> by_kind;
  for (const TimedStep* step : steps) {
    const Period* last = periods.empty() ? nullptr : &periods.back();
    const double last_end = last == nullptr ? start : last->step->end;
    // A step's time includes its gap. After a step of another kind, its gap is stored as zero.
    const double began = last != nullptr && step->gap > 0
                             ? last_end + step->gap
                             : std::clamp(step->end + step->lag - step->seconds + step->gap,
                                          std::min(last_end, step->end), step->end);
    Period period{step, last == nullptr ? std::clamp(began, start, end) : last->end};
    period.begin = std::clamp(began, period.start, end);
    period.host_end = std::clamp(step->end, period.begin, end);
    period.end = std::clamp(step->end + step->lag, period.host_end, end);
    const auto unpaused = [&](double from, double to) {
      return std::max(to - from - pauses.Seconds(from, to), 0.0);
    };
    period.gap = unpaused(period.start, period.begin);
    period.work = unpaused(period.begin, period.host_end) + period.end - period.host_end;
    period.on_host = {unpaused(began, step->end), last == nullptr ? 0 : unpaused(last_end, began)};
    std::vector<Period*>& peers = by_kind[step->kind];
    period.is_first = peers.empty();
    peers.push_back(&periods.emplace_back(period));
  }
  for (const auto& [kind, peers] : by_kind) {
    const auto stretch = [&all = peers](size_t from, size_t to) {
      return std::span(all).subspan(from, std::min(to, all.size()) - from);
    };
    for (size_t i = 0; i < peers.size(); i += kJudgedTogether) {
      JudgeStretch(stretch(i, i + kJudgedTogether),
                   stretch(i - std::min(i, kJudgedTogether), i + 2 * kJudgedTogether));
    }
  }
  return periods;
}

}  // namespace stepscope::runs

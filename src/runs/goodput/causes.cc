#include "runs/goodput/causes.h"

#include <span>

namespace stepscope::runs {
namespace {

// A step that ran nothing known to be a pause may just have had more work, up to this many times
// the usual.
constexpr double kMostExtraWork = 3;
// A clue that has this share of the unexplained time explains all of it, since samples are coarse.
constexpr double kDecisiveShare = 0.4;

Share& Add(std::vector<Share>& shares, const Share& share) {
  for (Share& known : shares) {
    if (std::tie(known.cause, known.name, known.process, known.is_sampled) ==
        std::tie(share.cause, share.name, share.process, share.is_sampled)) {
      known.seconds += share.seconds;
      return known;
    }
  }
  return shares.emplace_back(share);
}

Share ShareOf(const Pause& pause, double seconds) {
  return {pause.cause, seconds, pause.name, "", pause.process};
}

Share ShareOf(const SampledStack& stack, double seconds) {
  return {stack.cause, seconds, stack.place, stack.frames, stack.process, true, true};
}

// The host may have begun a step, and paused, before the device finished the one before.
std::span<const SampledStack> StacksIn(const Clues& clues, const Period& period) {
  const double from = period.step->end - period.on_host[0] - period.on_host[1];
  const auto at = [&](double time) {
    return std::ranges::upper_bound(*clues.stacks, time, {}, &SampledStack::time);
  };
  return {at(std::min({from, period.start, period.host_end})), at(period.host_end)};
}

// Of the stacks that pass the test, the one with the most time.
template <typename Test>
const SampledStack* Longest(std::span<const SampledStack> stacks, Test test) {
  const SampledStack* longest = nullptr;
  for (const SampledStack& stack : stacks) {
    if (test(stack) && (longest == nullptr || stack.seconds > longest->seconds)) longest = &stack;
  }
  return longest;
}

// In a job whose processes move together, one that pauses holds up all.
std::optional<Share> CauseElsewhere(const Clues& others, const Period& period, double excess) {
  Share found;
  others.background.ForEach(period.start, period.end, [&](const Pause& pause, double seconds) {
    if (seconds > found.seconds) found = ShareOf(pause, seconds);
  });
  const SampledStack* stack =
      Longest(StacksIn(others, period), [](auto& each) { return !each.waits; });
  if (stack != nullptr && stack->seconds > found.seconds) found = ShareOf(*stack, stack->seconds);
  if (found.seconds < kDecisiveShare * excess) return std::nullopt;
  found.seconds = excess;
  return found;
}

// Hands out the time by which a period exceeds the usual one, outside its recorded pauses.
class Excess {
 public:
  Excess(const Explainer& explainer, const Period& period, std::vector<Share>& shares)
      : explainer_(explainer),
        period_(period),
        shares_(shares),
        stacks_(StacksIn(explainer.own, period)),
        in_gap_(std::max(period.gap - period.usual_gap, 0.0)),
        in_block_(std::max(period.work - period.usual_work, 0.0)) {}

  // Returns what is left as work.
  double Explain() {
    explainer_.own.background.ForEach(
        period_.start, period_.host_end,
        [&](auto& pause, double seconds) { Take(ShareOf(pause, seconds)); });
    TakeSampled(/*in_gap=*/true);
    TakeSampled(/*in_gap=*/false);
    TakeRest();
    return in_block_;
  }

 private:
  double left() const { return in_gap_ + in_block_; }

  double SecondsOf(TimeClass cause) const {
    double seconds = 0;
    for (const Share& share : shares_) seconds += share.cause == cause ? share.seconds : 0;
    return seconds;
  }

  void Take(Share share, bool gap_first = true) {
    double wanted = share.seconds = std::min(share.seconds, left());
    for (double* part : {gap_first ? &in_gap_ : &in_block_, gap_first ? &in_block_ : &in_gap_}) {
      const double taken = std::min(wanted, *part);
      *part -= taken;
      wanted -= taken;
    }
    Add(shares_, share).is_excess = true;
  }

  // Takes what the samples of the gap or the block put down to a known cause.
  void TakeSampled(bool in_gap) {
    std::array<double, kTimeClasses> seconds{};
    for (const SampledStack& stack : stacks_)
      seconds[static_cast<size_t>(stack.cause)] += stack.in_gap == in_gap ? stack.seconds : 0;
    // A compilation is recorded when it ends, by which time it has been sampled too.
    const double compiled = SecondsOf(TimeClass::kCompilation);
    double& compiling = seconds[static_cast<size_t>(TimeClass::kCompilation)];
    compiling = std::max(compiling - compiled, 0.0);
    const auto* const most = std::max_element(seconds.begin(), seconds.end() - 1);
    if (*most <= 0) return;
    const auto cause = static_cast<TimeClass>(most - seconds.begin());
    const double excess = in_gap ? in_gap_ : in_block_;
    const bool decides =
        *most >= kDecisiveShare * excess || (*most > seconds.back() && compiled == 0);
    Take(ShareOf(*Longest(stacks_, [&](auto& each) { return each.cause == cause; }),
                 decides ? excess : std::min(*most, excess)),
         in_gap);
  }

  void TakeRest() {
    if (period_.is_first) return Take({.cause = TimeClass::kStartUp, .seconds = left()});
    const SampledStack* stack =
        Longest(stacks_, [](auto& each) { return each.cause == TimeClass::kOther; });
    // What follows a pause may be slow for its sake, as a new program's first execution is.
    const bool matters = left() > kDecisiveShare * (period_.length() - period_.usual_length);
    if (matters && (stack == nullptr || stack->waits)) {
      if (const auto share = CauseElsewhere(explainer_.of_others(), period_, left()))
        return Take(*share);
    }
    const bool is_long = matters && period_.work > kMostExtraWork * period_.usual_work;
    if (period_.step->disturbed && (stack == nullptr || (!is_long && in_gap_ < in_block_)))
      return Take({.cause = TimeClass::kProfiling, .seconds = left()});
    const double seconds = is_long ? left() : in_gap_;
    Take(stack != nullptr ? ShareOf(*stack, seconds)
                          : Share{.seconds = seconds, .process = explainer_.process});
  }

  const Explainer& explainer_;
  const Period& period_;
  std::vector<Share>& shares_;
  std::span<const SampledStack> stacks_;
  double in_gap_;
  double in_block_;
};

}  // namespace

void Explainer::Divide(const Period& period, std::vector<Share>& shares) const {
  shares.clear();
  pauses.ForEach(period.start, period.host_end, [&](const Pause& pause, double seconds) {
    Add(shares, ShareOf(pause, seconds)).is_excess = period.is_slow;
  });
  double gap = period.gap;
  double work = period.work;
  if (period.is_slow || period.is_first) {
    gap = std::min(gap, period.usual_gap);
    work = std::min(work, period.usual_work);
    work += Excess(*this, period, shares).Explain();
  }
  // A loader without a hook is known from the samples of usual steps. It costs only what the device
  // is idle for.
  const double idle_work = std::max(work - (period.end - period.host_end), 0.0);
  const double in_block =
      std::min(idle_work, loading[0] * (period.on_host[0] - (period.work - work)));
  const double in_gap = std::min(gap, loading[1] * (period.on_host[1] - (period.gap - gap)));
  const double loads = std::max(in_block, 0.0) + std::max(in_gap, 0.0);
  shares.push_back(
      {.cause = TimeClass::kDataWait, .seconds = loads, .process = process, .is_sampled = true});
  shares.push_back({.seconds = gap - std::max(in_gap, 0.0), .process = process});
  shares.push_back({.cause = TimeClass::kProductive, .seconds = work - std::max(in_block, 0.0)});
}

}  // namespace stepscope::runs

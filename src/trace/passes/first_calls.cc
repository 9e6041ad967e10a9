// Finds first steps that are slow because libraries set themselves up: cuDNN searches for
// algorithms, cuBLAS creates handles, kernels are loaded and NCCL connects. None of that is logged
// as a compilation, but it all happens inside calls that later steps make quickly.

#include <algorithm>
#include <span>

#include "base/intervals.h"
#include "base/statistics.h"
#include "trace/passes/draft.h"

namespace stepscope {
namespace {

// To count as warm-up, a step must take this many times as long as the later ones. On a CPU all
// work happens inside calls, so a larger factor is needed to tell set-up from a busy machine.
constexpr double kSlowFactor = 1.5;
constexpr double kSlowFactorOnCpu = 3;
constexpr double kLeastExcessMs = 20;
// At least this share of the extra time must be inside calls. The rest may be a loader that starts
// its workers at the same time.
constexpr double kLeastShareInCalls = 0.25;
// Set-up can be spread over a few steps: DDP rebuilds its buckets in the second.
constexpr size_t kMostSteps = 3;

// A collective that takes longer than this is taken to be connecting to its peers.
constexpr Picos kLongestWaitForPeer = kSecond;

enum class Call : uint8_t { kNone, kWorks, kWorksOrWaits, kWaits };

Call CallOf(const Trace& trace, const Label& label) {
  if (label.activity == Activity::kInput || label.activity == Activity::kCompile ||
      label.activity == Activity::kCopy || label.traits.waits_for_device ||
      label.traits.reads_value || label.traits.driver_copy) {
    return Call::kWaits;
  }
  const std::string_view category = label.op == kNone ? "" : trace.ops[label.op].category;
  if (category == "convolution") return Call::kWorksOrWaits;
  const bool works = label.role == Role::kOperator || label.role == Role::kLaunch ||
                     label.role == Role::kDispatch || label.role == Role::kEnqueue ||
                     category == "runtime";
  return works ? Call::kWorks : Call::kNone;
}

// The time in which the host worked inside the framework or the driver. Waits are left out, except
// inside a convolution, because cuDNN's search for an algorithm waits for its own trials.
IntervalSet TimeInCalls(const Trace& trace) {
  std::vector<Call> calls;
  calls.reserve(trace.labels.size());
  for (const Label& label : trace.labels) calls.push_back(CallOf(trace, label));
  std::array<std::vector<TimeRange>, 4> times;
  ForEachEvent(trace, TrackKind::kThread, [&](const Track& track, EventId event) {
    const Call call = calls[trace.events.label[event]];
    if (call == Call::kNone || (call == Call::kWaits && !track.drives)) return;
    times[static_cast<size_t>(call)].push_back(trace.events.time(event));
  });
  // The first collective takes seconds to connect to its peers, while the host only waits. A
  // shorter wait is more likely for a late peer, which must stay visible as a finding.
  for (const Device& device : trace.devices) {
    for (const EventId event : device.work.event) {
      if (trace.label(event).activity == Activity::kCommunication &&
          trace.events.duration[event] > kLongestWaitForPeer)
        times[static_cast<size_t>(Call::kWorksOrWaits)].push_back(trace.events.time(event));
    }
  }
  const auto set_of = [&](Call call) {
    return IntervalSet(std::move(times[static_cast<size_t>(call)]));
  };
  return set_of(Call::kWorks).Without(set_of(Call::kWaits)).Union(set_of(Call::kWorksOrWaits));
}

// The FLOPs of each step. A step that is slow because it does more work is not warming up.
std::vector<double> FlopsByStep(const Trace& trace) {
  std::vector<double> flops(trace.steps.size());
  for (const Device& device : trace.devices) {
    for (size_t item = 0; item < device.work.size(); ++item) {
      const OpId op = trace.label(device.work.event[item]).op;
      if (op != kNone && device.work.step[item] != kNone && device.work.BeginsOp(item))
        flops[device.work.step[item]] += trace.ops[op].cost.flops.value_or(0);
    }
  }
  return flops;
}

// What the steps did. It is costly to find, and few captures need it.
struct Evidence {
  IntervalSet calls;
  std::vector<double> flops;
};

// Whether each of the first steps is much slower than the later ones, with the extra time inside
// calls.
bool AreSlowInCalls(const Trace& trace, std::span<const StepId> first,
                    std::span<const StepId> later, std::optional<Evidence>& evidence) {
  std::vector<double> cycles;
  for (const StepId id : later) cycles.push_back(ToMs(trace.steps[id].cycle().duration()));
  const double usual = MedianInPlace(cycles);
  const double factor = trace.device_kind == DeviceKind::kCpu ? kSlowFactorOnCpu : kSlowFactor;
  const double slow = std::max(factor * usual, usual + kLeastExcessMs);
  const auto length = [&](StepId id) { return ToMs(trace.steps[id].time.duration()); };
  if (std::ranges::any_of(first, [&](StepId id) { return length(id) < slow; })) return false;
  if (!evidence) evidence = Evidence{TimeInCalls(trace), FlopsByStep(trace)};
  const auto in_calls = [&](StepId id) {
    return ToMs(evidence->calls.Covered(trace.steps[id].time));
  };
  double most_in_calls = 0;
  double most_flops = 0;
  for (const StepId id : later) {
    most_in_calls = std::max(most_in_calls, in_calls(id));
    most_flops = std::max(most_flops, evidence->flops[id]);
  }
  return std::ranges::all_of(first, [&](StepId id) {
    const double extra = in_calls(id) - most_in_calls;
    return extra > std::max((length(id) - usual) * kLeastShareInCalls, (slow - usual) / 2) &&
           evidence->flops[id] <= kSlowFactor * most_flops;
  });
}

}  // namespace

void MarkSlowFirstSteps(Trace& trace) {
  std::vector<StepId> steady;
  size_t leading = 0;  // How many of them come before any steady step of another kind.
  bool interrupted = false;
  for (StepId id = 0; id < trace.steps.size(); ++id) {
    const Step& step = trace.steps[id];
    if (step.phase != Phase::kSteady) continue;
    const bool same_kind = steady.empty() || step.kind == trace.steps[steady[0]].kind;
    if (same_kind) steady.push_back(id);
    interrupted = interrupted || !same_kind;
    leading += interrupted ? 0 : 1;
  }
  std::optional<Evidence> evidence;
  const std::span<const StepId> steps(steady);
  for (size_t count = std::min({kMostSteps, leading, steady.size() / 2}); count > 0; --count) {
    if (!AreSlowInCalls(trace, steps.first(count), steps.subspan(count), evidence)) continue;
    for (const StepId id : steps.first(count)) trace.steps[id].phase = Phase::kWarmup;
    trace.caveats.Add("first-calls",
                      "The capture begins with steps that are slow inside calls which later steps "
                      "make quickly, as when cuDNN or NCCL sets itself up. They count as warm-up.",
                      count);
    return;
  }
}

}  // namespace stepscope

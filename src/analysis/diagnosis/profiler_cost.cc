#include "analysis/diagnosis/profiler_cost.h"

#include <algorithm>
#include <span>

#include "base/statistics.h"

namespace stepscope::diagnosis {
namespace {

const UnprofiledSteps* Matching(const HostFacts& host, const std::vector<UnprofiledSteps>& all) {
  if (host.steps_inferred) return nullptr;
  const auto found = std::find_if(all.begin(), all.end(), [&](const UnprofiledSteps& steps) {
    return host.kind_unknown ? steps.captured : steps.kind == host.kind;
  });
  return found == all.end() ? nullptr : &*found;
}

// The median, so that one slow step stays the job's.
double UsualCycle(const HostFacts& host) {
  std::vector<double> lengths;
  lengths.reserve(host.cycles.size());
  for (const Cycle& cycle : host.cycles) {
    lengths.push_back(cycle.parts.Total());
    // The run times an evaluation apart from the training step before it.
    for (const Occupant& occupant : cycle.occupants)
      lengths.back() -= occupant.name == kEvaluation ? occupant.time : 0;
  }
  return MedianInPlace(lengths);
}

// From each part in proportion to its size. Returns what they did not have.
double TakeFrom(Ledger& ledger, std::span<const Part> parts, double time) {
  double held = 0;
  for (const Part part : parts) held += ledger[part];
  if (held <= 0) return time;
  const double taken = std::min(held, time);
  for (const Part part : parts) ledger[part] *= 1 - taken / held;
  return time - taken;
}

// A profiler slows each launch most, then all else that the host does, which on a CPU includes
// the ops. Last, a host waits longer for the others that it slows.
void TakeOut(Ledger& ledger, double time, DeviceKind device) {
  constexpr std::array kHostParts{kGap, kSync, kInput, kRest, kCopy, kCompute};
  const size_t count = kHostParts.size() - (device == DeviceKind::kCpu ? 0 : 2);
  time = TakeFrom(ledger, std::array{kLaunch}, time);
  time = TakeFrom(ledger, std::span(kHostParts).first(count), time);
  TakeFrom(ledger, std::array{kCommunication}, time);
}

}  // namespace

ProfilerCost DiscountProfiler(Case& in, const std::vector<UnprofiledSteps>& unprofiled,
                              Caveats& caveats) {
  const UnprofiledSteps* steps = in.hosts.empty() ? nullptr : Matching(in.hosts[0], unprofiled);
  if (steps == nullptr) return {};
  std::vector<double> cycles;
  cycles.reserve(in.hosts.size());
  for (const HostFacts& host : in.hosts) cycles.push_back(UsualCycle(host));
  const double profiled = Median(cycles).value_or(0);
  const double added = profiled - steps->usual;
  if (!in.IsNotable(added) || profiled <= steps->slow) return {steps->usual, 0.0};

  double total = 0;
  double count = 0;
  for (size_t i = 0; i < in.hosts.size(); ++i) {
    HostFacts& host = in.hosts[i];
    const double own = std::max(cycles[i] - steps->usual, 0.0);
    for (Cycle& cycle : host.cycles) {
      TakeOut(cycle.parts, own, host.device_kind);
      for (Ledger& ledger : cycle.by_device) TakeOut(ledger, own, host.device_kind);
      total += cycle.parts.Total();
      ++count;
    }
    host.idle_python_calls = 0;  // Their cost is a part of what was measured.
  }
  const double discounted = in.cycle - total / count;
  in.cycle = total / count;
  caveats.Add(
      "profiler-overhead",
      fmt::format("A step and its gap take {} in this capture, and {} in {} of the run's "
                  "steps beside it. Findings leave out the {} that profiling added to "
                  "waits and host work; other times are as captured.",
                  FormatMs(profiled), FormatMs(steps->usual), steps->count, FormatMs(discounted)));
  return {steps->usual, added};
}

}  // namespace stepscope::diagnosis

#include "analysis/diagnosis/profiler_cost.h"

#include <algorithm>
#include <span>

#include "analysis/common/rows.h"
#include "base/statistics.h"

namespace stepscope::diagnosis {
namespace {

const UnprofiledSteps* Matching(const HostFacts& host, const std::vector<UnprofiledSteps>& all) {
  if (host.steps_inferred || !host.has_steps) return nullptr;
  const auto found = std::find_if(all.begin(), all.end(), [&](const UnprofiledSteps& steps) {
    return host.kind_unknown ? steps.captured : steps.kind == host.kind;
  });
  return found == all.end() ? nullptr : &*found;
}

// Uses the median, so that one slow step is not taken for the profiler's overhead.
double UsualCycle(const HostFacts& host) {
  std::vector<double> lengths;
  lengths.reserve(host.cycles.size());
  for (const Cycle& cycle : host.cycles) {
    lengths.push_back(cycle.parts.Total());
    // The run times an evaluation apart from the training step before it.
    for (const NamedTime& named : cycle.named_times)
      lengths.back() -= named.name == kEvaluation ? named.time : 0;
  }
  return MedianInPlace(lengths);
}

// Takes the time from the parts in proportion to their sizes, and returns what is left of it.
double TakeFrom(JobFacts& job, size_t host, Cycle& cycle, std::span<const Part> parts,
                double time) {
  double held = 0;
  for (const Part part : parts) held += cycle.parts[part];
  if (held <= 0) return time;
  const double taken = std::min(held, time);
  for (const Part part : parts) job.Take(host, cycle, part, cycle.parts[part] * taken / held);
  return time - taken;
}

// A profiler slows launches most, and then the host's other work, which on a CPU includes the ops.
// Whatever remains is taken to be waiting for other hosts that the profiler slows.
void TakeOut(JobFacts& job, size_t host, Cycle& cycle, double time) {
  constexpr std::array kHostParts{kHostGap, kSync, kInput, kUnexplained};
  constexpr std::array kCpuParts{kHostGap, kSync, kInput, kUnexplained, kCopy, kCompute};
  time = TakeFrom(job, host, cycle, std::array{kLaunch}, time);
  time = job.hosts[host].device_kind == DeviceKind::kCpu
             ? TakeFrom(job, host, cycle, kCpuParts, time)
             : TakeFrom(job, host, cycle, kHostParts, time);
  TakeFrom(job, host, cycle, std::array{kWaiting, kCommunication}, time);
}

}  // namespace

ProfilerCost DiscountProfiler(JobFacts& job, const std::vector<UnprofiledSteps>& unprofiled,
                              Caveats& caveats) {
  const UnprofiledSteps* steps = job.hosts.empty() ? nullptr : Matching(job.hosts[0], unprofiled);
  if (steps == nullptr) return {};
  const std::vector<double> cycles = Collect(job.hosts, UsualCycle);
  const double profiled = Median(cycles).value_or(0);
  const double added = profiled - steps->usual;
  if (!job.IsNotable(added) || profiled <= steps->slow) return {steps->usual, 0.0};

  double total = 0;
  double count = 0;
  for (size_t i = 0; i < job.hosts.size(); ++i) {
    HostFacts& host = job.hosts[i];
    const double own = std::max(cycles[i] - steps->usual, 0.0);
    for (Cycle& cycle : host.cycles) {
      TakeOut(job, i, cycle, own);
      total += cycle.parts.Total();
      ++count;
    }
    host.idle_python_calls = 0;  // The measured overhead already includes their cost.
  }
  const double discounted = job.mean_cycle - total / count;
  job.mean_cycle = total / count;
  caveats.Add(
      "profiler-overhead",
      fmt::format("A step and its gap take {} in this capture, and {} in {} of the run's "
                  "steps beside it. Findings leave out the {} that profiling added to "
                  "waits and host work; other times are as captured.",
                  FormatMs(profiled), FormatMs(steps->usual), steps->count, FormatMs(discounted)));
  return {steps->usual, added};
}

}  // namespace stepscope::diagnosis

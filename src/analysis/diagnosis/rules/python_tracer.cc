#include <algorithm>

#include "analysis/diagnosis/rule.h"

namespace stepscope::diagnosis {

// What a tracer adds to each Python call. docs/diagnosis.md has the measurement.
constexpr double kMsPerCall = 0.0003;

Unchecked FindPythonTracer(JobFacts& job) {
  const HostFacts& host = *std::ranges::max_element(job.hosts, {}, &HostFacts::idle_python_calls);
  const double overhead = host.idle_python_calls * kMsPerCall;
  if (!job.IsNotable(overhead)) return {};
  // Only launch pauses and host gaps are claimed. Overhead inside a loader stays in input-bound.
  double claimed = 0;
  for (HostFacts& each : job.hosts) {
    for (Cycle& cycle : each.cycles) {
      double left = each.idle_python_calls * kMsPerCall;
      for (const Part part : {kLaunch, kHostGap}) {
        const double taken = std::min(left, cycle.parts[part]);
        cycle.parts[part] -= taken;
        left -= taken;
        claimed += &each == &host ? taken / static_cast<double>(host.cycles.size()) : 0;
      }
    }
  }
  const std::string evidence = fmt::format(
      "The profiler logged {:.0f} Python calls a step while the devices of {} were idle, which "
      "by itself takes about {}. Waits for the host look longer than they are.",
      host.idle_python_calls, host.host, FormatMs(overhead));
  const std::string advice = ByFramework(
      host, {"Capture again with python_tracer_level = 0.", "Capture again with with_stack=False.",
             "Capture again with python_tracer_level=0.", "Capture again without Python tracing."});
  job.Add(claimed, host, host.cycles[0], {"Python tracer", evidence, advice});
  return {};
}

}  // namespace stepscope::diagnosis

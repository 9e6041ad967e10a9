#include <algorithm>

#include "analysis/diagnosis/rule.h"

namespace stepscope::diagnosis {

// What a tracer adds to each Python call. docs/diagnosis.md has the measurement.
constexpr double kMsPerCall = 0.0003;

Doubt FindPythonTracer(JobFacts& job) {
  const HostFacts& host = *std::ranges::max_element(job.hosts, {}, &HostFacts::idle_python_calls);
  const double overhead = host.idle_python_calls * kMsPerCall;
  if (!job.IsNotable(overhead)) return {};
  const std::string evidence = fmt::format(
      "The profiler logged {:.0f} Python calls{} while the devices of {} were idle, which "
      "by itself takes about {}. Waits for the host look longer than they are.",
      host.idle_python_calls, host.has_steps ? " a step" : "", host.host, FormatMs(overhead));
  const std::string advice = ByFramework(
      host, {"Capture again with python_tracer_level = 0.", "Capture again with with_stack=False.",
             "Capture again with python_tracer_level=0.", "Capture again without Python tracing."});
  Finding& finding = job.Add(0, host, host.cycles[0],
                             {"Python tracer",
                              evidence,
                              advice,
                              {{"python_calls", host.idle_python_calls, Unit::kNumber}}});
  // Only launch pauses and host gaps are claimed. Overhead inside a loader stays in input-bound.
  for (size_t i = 0; i < job.hosts.size(); ++i) {
    for (Cycle& cycle : job.hosts[i].cycles) {
      const double own = job.hosts[i].idle_python_calls * kMsPerCall;
      double taken = job.Take(i, cycle, kLaunch, own);
      taken += job.Take(i, cycle, kHostGap, own - taken);
      if (&job.hosts[i] == &host)
        finding.measured += taken / static_cast<double>(host.cycles.size());
    }
  }
  finding.certain = finding.measured;
  return {};
}

}  // namespace stepscope::diagnosis

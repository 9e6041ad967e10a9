#include <algorithm>

#include "analysis/diagnosis/rule.h"

namespace stepscope::diagnosis {

Unchecked FindPythonTracer(Case& in) {
  // docs/diagnosis.md has the measurement.
  constexpr double kMsPerCall = 0.0003;
  HostFacts& host = *std::max_element(in.hosts.begin(), in.hosts.end(), [](auto& a, auto& b) {
    return a.idle_python_calls < b.idle_python_calls;
  });
  const double overhead = host.idle_python_calls * kMsPerCall;
  if (!in.IsNotable(overhead)) return {};
  // What it adds to a loader stays with the loader's finding.
  double claimed = 0;
  for (HostFacts& each : in.hosts) {
    for (Cycle& cycle : each.cycles) {
      double left = each.idle_python_calls * kMsPerCall;
      for (const Part part : {kLaunch, kGap}) {
        const double taken = std::min(left, cycle.parts[part]);
        cycle.parts[part] -= taken;
        left -= taken;
        claimed += &each == &host ? taken / static_cast<double>(host.cycles.size()) : 0;
      }
    }
  }
  Finding finding{
      {},
      in.IsHigh(claimed),
      claimed,
      "Python tracer",
      fmt::format(
          "The profiler logged {:.0f} Python calls a step while the devices of {} were idle, which "
          "by itself takes about {}. Waits for the host look longer than they are.",
          host.idle_python_calls, host.host, FormatMs(overhead)),
      ByFramework(
          host,
          {"Capture again with python_tracer_level = 0.", "Capture again with with_stack=False.",
           "Capture again with python_tracer_level=0.", "Capture again without Python tracing."})};
  finding.PointAt(host, host.cycles[0]);
  in.findings.push_back(finding);
  return {};
}

}  // namespace stepscope::diagnosis

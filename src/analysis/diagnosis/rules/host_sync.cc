#include "analysis/diagnosis/rule.h"

namespace stepscope::diagnosis {

Unchecked FindHostSync(Case& in) {
  const Loss loss = Loss::Largest(in, kSync);
  HostFacts& host = *loss.host;
  if (!in.IsNotable(loss.mean)) return host.host_recorded ? Unchecked() : kNoHostEvents;
  const std::string range = BusiestRange(host, loss.mean);
  // Running ahead hides the host's work only for as long as the device has its own.
  const double hidable = Loss::Of(host, kCompute).mean + Loss::Of(host, kCommunication).mean;
  Finding finding = FindingOf(
      in, loss, host.read,
      fmt::format(
          "{} reads values back with {}, and its devices are then idle {} a step until it sends "
          "more work{}.{}",
          host.host, host.read, FormatMs(loss.mean), range.empty() ? "" : ", mostly in " + range,
          hidable < loss.mean
              ? fmt::format(" Overlap can hide {} of that; the host's own work must shrink too.",
                            FormatMs(hidable))
              : ""),
      ByFramework(
          host, {"Dispatch the next step before reading this one's results, or read every few "
                 "steps. float(), np.asarray and device_get all wait.",
                 "Keep running totals on the device and read them every few steps. item(), cpu(), "
                 "tolist(), nonzero() and branching on a tensor all wait.",
                 "Keep metrics in variables, and call numpy() every few steps.",
                 "Read results every few steps, or with an asynchronous copy to pinned memory."}));
  in.findings.push_back(finding);
  in.Claim(host, kSync);
  return {};
}

}  // namespace stepscope::diagnosis

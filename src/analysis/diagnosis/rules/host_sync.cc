#include "analysis/diagnosis/rule.h"
#include "analysis/diagnosis/rules/host_advice.h"
#include "analysis/diagnosis/rules/server_advice.h"

namespace stepscope::diagnosis {

// If running ahead would hide less than this share of the wait, the read is not its cause.
constexpr double kLeastHiddenShare = 0.25;

Doubt FindHostSync(JobFacts& job) {
  const PartCost cost = job.LargestCost(kSync);
  const HostFacts& host = *cost.host;
  if (!job.IsNotable(cost.mean)) return {host.host_recorded ? "" : kNoHostEvents};
  const HostTime time = DescribeHostTime(host, host.cycles, kSync);
  // A host that runs ahead can hide only as much of its work as the device has work to overlap it.
  double hidable = 0;
  for (const Part part : {kCompute, kCommunication, kCopy}) hidable += CostOn(host, part).mean;
  const bool names_other_work = time.mostly && time.subject->text != host.read;
  Finding& finding = job.Add(cost, {.measurements = {{"device_work_ms", hidable}}});
  finding.evidence = fmt::format(
      "{} reads values back with {}, and its devices are then idle {} until it sends more work{}.",
      host.host, host.read, job.PerStep(cost.mean), names_other_work ? time.where : "");
  if (hidable < cost.mean * kLeastHiddenShare && job.notable_share > 0) {
    finding.code = "host-gap";
    finding.subject = names_other_work ? time.subject->text : host.host;
    finding.evidence += fmt::format(" Not reading would hide only {} of that.", FormatMs(hidable));
    finding.advice = AdviseOnHostTime(host, time, /*rare=*/false);
  } else {
    finding.subject = host.read;
    finding.advice = ByFramework(
        host, {"Dispatch the next step before reading this one's results, or read every few "
               "steps. float(), np.asarray and device_get all wait.",
               "Keep running totals on the device and read them every few steps. item(), cpu(), "
               "tolist(), nonzero() and branching on a tensor all wait.",
               "Keep metrics in variables, and call numpy() every few steps.",
               "Read results every few steps, or with an asynchronous copy to pinned memory."});
    if (ServesOnGpu(host)) finding.advice = AdviseOnScheduler(host);
    if (hidable < cost.mean)
      finding.advice += " The host's own work is longer than the device's, and must shrink too.";
    finding.fix.removes_claims = false;
    finding.fix.change.skips_reads = true;
  }
  job.Claim(host, kSync);
  return {};
}

}  // namespace stepscope::diagnosis

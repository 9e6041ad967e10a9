#include "analysis/diagnosis/rule.h"
#include "trace/user_words.h"

namespace stepscope::diagnosis {

// A range that covers only this share of the idle time is mentioned, but not blamed.
constexpr double kMentionedShare = 0.25;

Unchecked FindHostGap(JobFacts& job) {
  const PartCost cost = job.LargestCost(kHostGap);
  const HostFacts& host = *cost.host;
  if (!job.IsNotable(cost.mean)) return {};
  const std::string range = RangeCovering(host, cost.mean);
  const std::string annotation =
      ByFramework(host, {"jax.profiler.TraceAnnotation", "torch.profiler.record_function",
                         "tf.profiler.experimental.Trace", "an NVTX range"});
  std::string where = ", mostly in " + range;
  std::string advice = fmt::format(
      "Shorten it, or let it run while the device has work queued. To see "
      "inside it, wrap its parts in {}.",
      annotation);
  if (range.empty()) {
    const std::string part = RangeCovering(host, cost.mean, kMentionedShare);
    where =
        part.empty()
            ? ", and no range in the profile says why"
            : fmt::format("; a quarter or more is in {}, and no one range covers the rest", part);
    advice = fmt::format(
        "Wrap the loader and the rest of the loop's body in {}, and capture "
        "again; name the loader's load_batch. Host work is free while the "
        "device has work queued, so do not wait for each step's result.",
        annotation);
  } else if (NamesWait(range)) {
    advice = "If it waits for the step to finish, send the next step before that.";
  }
  job.Add(cost, {range.empty() ? host.host : range,
                 fmt::format("Devices on {} are idle {} a step, waiting for the host{}.", host.host,
                             FormatMs(cost.mean), where),
                 advice});
  job.Claim(host, kHostGap);
  return {};
}

}  // namespace stepscope::diagnosis

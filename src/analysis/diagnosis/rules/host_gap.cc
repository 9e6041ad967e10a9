#include "analysis/diagnosis/rule.h"

namespace stepscope::diagnosis {

Unchecked FindHostGap(Case& in) {
  const Loss loss = Loss::Largest(in, kGap);
  const HostFacts& host = *loss.host;
  if (!in.IsNotable(loss.mean)) return {};
  const std::string range = BusiestRange(host, loss.mean);
  const std::string annotation =
      ByFramework(host, {"jax.profiler.TraceAnnotation", "torch.profiler.record_function",
                         "tf.profiler.experimental.Trace", "an NVTX range"});
  std::string where = ", mostly in " + range;
  std::string advice = fmt::format(
      "Shorten it, or let it run while the device has work queued. To see "
      "inside it, wrap its parts in {}.",
      annotation);
  if (range.empty()) {
    const std::string part = BusiestRange(host, loss.mean, 0.25);
    where =
        part.empty()
            ? ", and no range in the profile says why"
            : fmt::format("; a quarter or more is in {}, and no one range covers the rest", part);
    advice = fmt::format(
        "Wrap the loader and the rest of the loop's body in {}, and capture "
        "again; name the loader's load_batch. Host work is free while the "
        "device has work queued, so do not wait for each step's result.",
        annotation);
  } else if (ContainsAny(Lowercase(range), {"waitfor", "wait_for", "_block", "synchron"})) {
    advice = "If it waits for the step to finish, send the next step before that.";
  }
  in.findings.push_back(
      FindingOf(in, loss, range.empty() ? host.host : range,
                fmt::format("Devices on {} are idle {} a step, waiting for the host{}.", host.host,
                            FormatMs(loss.mean), where),
                advice));
  in.Claim(host, kGap);
  return {};
}

}  // namespace stepscope::diagnosis

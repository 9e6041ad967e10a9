#include "analysis/diagnosis/rule.h"

namespace stepscope::diagnosis {

Unchecked FindHostGap(Case& in) {
  const Loss loss = Loss::Largest(in, kGap);
  const HostFacts& host = *loss.host;
  if (!in.IsNotable(loss.mean)) return {};
  const std::string range = BusiestRange(host, loss.mean);
  const std::string lead = fmt::format("Devices on {} are idle {} a step, waiting for the host",
                                       host.host, FormatMs(loss.mean));
  const std::string annotation =
      ByFramework(host, {"jax.profiler.TraceAnnotation", "torch.profiler.record_function",
                         "tf.profiler.experimental.Trace", "an NVTX range"});
  if (range.empty()) {
    in.findings.push_back(
        FindingOf(in, loss, host.host, lead + ", and no one range in the profile says why.",
                  fmt::format("Wrap the loader and the rest of the loop's body in {}, and capture "
                              "again; name the loader's load_batch. Host work is free while the "
                              "device has work queued, so do not wait for each step's result.",
                              annotation)));
  } else {
    in.findings.push_back(
        FindingOf(in, loss, range, fmt::format("{}, mostly in {}.", lead, range),
                  fmt::format("Shorten it, or let it run while the device has work queued. To see "
                              "inside it, wrap its parts in {}.",
                              annotation)));
  }
  return {};
}

}  // namespace stepscope::diagnosis

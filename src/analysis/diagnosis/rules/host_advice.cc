#include "analysis/diagnosis/rules/host_advice.h"

#include "analysis/diagnosis/rule.h"
#include "analysis/diagnosis/rules/server_advice.h"
#include "trace/user_words.h"

namespace stepscope::diagnosis {

std::string AdviseOnHostTime(const HostFacts& host, const HostTime& time, bool rare) {
  if (time.collects_garbage)
    return "Call gc.freeze() after set-up, or turn automatic collection off and collect on all "
           "ranks in the same step.";
  if (ServesOnGpu(host)) return AdviseOnScheduler(host);
  if (time.saves) {
    return ByFramework(host,
                       {"Save less often, or in the background with Orbax's AsyncCheckpointer.",
                        "Save less often, or in the background with "
                        "torch.distributed.checkpoint.async_save.",
                        "Save less often, or set enable_async in CheckpointOptions.",
                        "Save less often, or in the background."});
  }
  if (time.updates)
    return fmt::format(
        "{}The optimizer's host code is slower than its kernels: use a fused optimizer, or "
        "compile its step.",
        time.mostly ? "" : "Shorten that work. ");
  if (time.subject != nullptr && NamesWait(time.subject->text))
    return "If it waits for the step to finish, send the next step before that.";
  if (time.mostly && rare) return "Run it less often, or in the background.";
  if (time.unnamed_share < 0.5)
    return "Shorten that work, or let it run while the device has work queued.";
  const std::string annotation =
      ByFramework(host, {"jax.profiler.TraceAnnotation", "torch.profiler.record_function",
                         "tf.profiler.experimental.Trace", "an NVTX range"});
  if (rare) {
    return fmt::format(
        "Checkpoints, logging and garbage collection pause a job like this. Wrap such "
        "code in {} to see which it is, and then run it less often or in the background.",
        annotation);
  }
  if (!host.host_recorded) return "Capture the host's threads too, to see what they were doing.";
  return fmt::format(
      "Wrap the rest of the loop's body in {}, and capture again{}. Host work is free "
      "while the device has work queued, so do not wait for each step's result.",
      annotation, host.setup.has_loader ? "" : "; name the loader's range load_batch");
}

}  // namespace stepscope::diagnosis

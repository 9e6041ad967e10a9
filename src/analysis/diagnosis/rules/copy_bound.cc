#include "analysis/diagnosis/rule.h"

namespace stepscope::diagnosis {

// An op with less than this share of the copying is not worth naming.
constexpr double kNamedOpShare = 0.05;
// A CPU's copies are a part of its operators, so only about this share can be avoided.
constexpr double kAvoidableOnCpu = 0.5;

Unchecked FindCopyBound(JobFacts& job) {
  const PartCost cost = job.LargestCost(kCopy);
  const HostFacts& host = *cost.host;
  if (!job.IsNotable(cost.mean)) return {};
  const OpRow* top = job.TopOp(Activity::kCopy);
  const bool mostly_staging = host.staging > cost.mean / 2;
  const bool named = !mostly_staging && top != nullptr && top->per_step > cost.mean * kNamedOpShare;
  const bool offloads = named && top->key.category == "copy-done";
  std::string advice = ByFramework(
      host, {"Keep arrays on the device, donate those that a step replaces, and device_put the "
             "next batch ahead of time.",
             "Keep tensors on the device, and copy batches from pinned memory with "
             "non_blocking=True on a side stream.",
             "Keep tensors on one device, and use prefetch_to_device.",
             "Keep data on the device, or copy from pinned memory on a stream of its own."});
  if (mostly_staging)
    advice =
        "Send each batch from a background thread, a step or two ahead, and make it smaller: "
        "convert and augment it on the device.";
  if (offloads)
    advice =
        "These wait for transfers between memories, as in host offloading. Offload less, or give "
        "each transfer compute to overlap with.";
  if (host.device_kind == DeviceKind::kCpu)
    advice =
        "These copies change layouts or types. Look for transposes and conversions in `stepscope "
        "ops --filter copy`.";
  std::string evidence =
      mostly_staging
          ? fmt::format(
                "Devices on {} wait {} a step for data from the host, which spends {} of "
                "that readying it",
                host.host, FormatMs(cost.mean), FormatMs(std::min(host.staging, cost.mean)))
          : fmt::format("Devices on {} do nothing but copy for {} a step", host.host,
                        FormatMs(cost.mean));
  if (named)
    evidence +=
        fmt::format("; the longest op is {}, at {}", top->key.name, FormatMs(*top->per_step));
  Finding& finding = job.Add(cost, {named ? top->key.name : host.host, evidence + '.', advice});
  if (host.device_kind == DeviceKind::kCpu) {
    finding.high = job.IsHigh(cost.lower_bound * kAvoidableOnCpu);
    finding.large = false;
  }
  return {};
}

}  // namespace stepscope::diagnosis

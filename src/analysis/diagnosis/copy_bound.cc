#include "analysis/diagnosis/rule.h"

namespace stepscope::diagnosis {

Unchecked FindCopyBound(Case& in) {
  const Loss loss = Loss::Largest(in, kCopy);
  const HostFacts& host = *loss.host;
  if (!in.IsNotable(loss.mean)) return {};
  const OpRow* top = in.TopOp(Activity::kCopy);
  const bool named = top != nullptr && top->per_step > loss.mean / 20;
  const bool offloads = named && top->key.category == "copy-done";
  std::string advice = ByFramework(
      host, {"Keep arrays on the device, donate those that a step replaces, and device_put the "
             "next batch ahead of time.",
             "Keep tensors on the device, and copy batches from pinned memory with "
             "non_blocking=True on a side stream.",
             "Keep tensors on one device, and use prefetch_to_device.",
             "Keep data on the device, or copy from pinned memory on a stream of its own."});
  if (offloads)
    advice =
        "These wait for transfers between memories, as in host offloading. Offload less, or give "
        "each transfer compute to overlap with.";
  if (host.device_kind == DeviceKind::kCpu)
    advice =
        "These copies change layouts or types. Look for transposes and conversions in `stepscope "
        "ops --filter copy`.";
  Finding finding =
      FindingOf(in, loss, named ? top->key.name : host.host,
                fmt::format("Devices on {} do nothing but copy for {} a step{}.", host.host,
                            FormatMs(loss.mean),
                            named ? fmt::format("; the longest op is {}, at {}", top->key.name,
                                                FormatMs(*top->per_step))
                                  : ""),
                advice);
  // A CPU's copies are a part of its operators, and few can be avoided.
  if (host.device_kind == DeviceKind::kCpu) {
    finding.high = in.IsHigh(loss.assured / 2);
    finding.unsure = false;
  }
  in.findings.push_back(finding);
  return {};
}

}  // namespace stepscope::diagnosis

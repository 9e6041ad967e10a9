#include "analysis/diagnosis/rule.h"

namespace stepscope::diagnosis {

Unchecked FindCopyBound(Case& in) {
  const Loss loss = Loss::Largest(in, kCopy);
  const HostFacts& host = *loss.host;
  if (!in.IsNotable(loss.mean)) return {};
  const OpRow* top = in.TopOp(Activity::kCopy);
  const bool staged = host.staging > loss.mean / 2;
  const bool named = !staged && top != nullptr && top->per_step > loss.mean / 20;
  const bool offloads = named && top->key.category == "copy-done";
  std::string advice = ByFramework(
      host, {"Keep arrays on the device, donate those that a step replaces, and device_put the "
             "next batch ahead of time.",
             "Keep tensors on the device, and copy batches from pinned memory with "
             "non_blocking=True on a side stream.",
             "Keep tensors on one device, and use prefetch_to_device.",
             "Keep data on the device, or copy from pinned memory on a stream of its own."});
  if (staged)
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
      staged ? fmt::format(
                   "Devices on {} wait {} a step for data from the host, which spends {} of "
                   "that readying it",
                   host.host, FormatMs(loss.mean), FormatMs(std::min(host.staging, loss.mean)))
             : fmt::format("Devices on {} do nothing but copy for {} a step", host.host,
                           FormatMs(loss.mean));
  if (named)
    evidence +=
        fmt::format("; the longest op is {}, at {}", top->key.name, FormatMs(*top->per_step));
  Finding finding = FindingOf(in, loss, named ? top->key.name : host.host, evidence + '.', advice);
  // A CPU's copies are a part of its operators, and few can be avoided.
  if (host.device_kind == DeviceKind::kCpu) {
    finding.high = in.IsHigh(loss.assured / 2);
    finding.unsure = false;
  }
  in.findings.push_back(finding);
  return {};
}

}  // namespace stepscope::diagnosis

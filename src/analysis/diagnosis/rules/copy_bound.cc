#include "analysis/common/names.h"
#include "analysis/diagnosis/rule.h"

namespace stepscope::diagnosis {

// An op with less than this share of the copying is not worth naming.
constexpr double kNamedOpShare = 0.05;
// A CPU's copies are a part of its operators, so only about this share can be avoided.
constexpr double kAvoidableOnCpu = 0.5;

// The copy op with the most time, and its time in a cycle. Ops between steps are in no step's
// figures, so one of those is taken only if it accounts for about all the copying.
static std::pair<const OpRow*, double> TopCopy(const JobFacts& job, double copying) {
  double cycles = 0;
  for (const HostFacts& host : job.hosts)
    cycles += static_cast<double>(host.cycles.size() * host.devices.size());
  const OpRow* top = job.TopOp(Activity::kCopy);
  const double top_time = top == nullptr ? 0 : TimeOf(*top, Activity::kCopy);
  if (top_time > copying * kNamedOpShare) return {top, top_time};
  for (const OpRow& op : job.ops) {
    const double between = ToMs(op.total.self - op.total.in_typical_steps) / cycles;
    const bool copies = op.total.activity == Activity::kCopy || op.key.category == "copy";
    if (copies && std::abs(between - copying) < copying / 4)
      return {&op, std::min(between, copying)};
  }
  return {nullptr, 0};
}

Doubt FindCopyBound(JobFacts& job) {
  const PartCost cost = job.LargestCost(kCopy);
  const HostFacts& host = *cost.host;
  if (!job.IsNotable(cost.mean)) return {};
  const auto [top, top_time] = TopCopy(job, cost.mean);
  const bool mostly_staging = host.staging > cost.mean / 2;
  const bool named = top != nullptr && !mostly_staging;
  const bool offloads = named && top->key.category == "copy-done";
  const bool to_pin = host.setup.copies_pageable || !host.setup.copies_pinned;
  std::string advice = ByFramework(
      host, {"Keep arrays on the device, donate those that a step replaces, and device_put the "
             "next batch ahead of time.",
             to_pin ? "Keep tensors on the device, and copy batches from pinned memory with "
                      "non_blocking=True on a side stream."
                    : "Keep tensors on the device, and copy the next batch on a side stream while "
                      "this one computes.",
             "Keep tensors on one device, and use prefetch_to_device.",
             to_pin ? "Keep data on the device, or copy from pinned memory on a stream of its own."
                    : "Keep data on the device, or copy on a stream of its own."});
  if (host.setup.copies_on_device)
    advice =
        "Most of these copies stay on the device. Look for clones, concatenations and needless "
        "contiguous copies in `stepscope ops --filter copy`.";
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
                "Devices on {} wait {} for data from the host, which spends {} of "
                "that readying it",
                host.host, job.PerStep(cost.mean), FormatMs(std::min(host.staging, cost.mean)))
          : fmt::format("Devices on {} do nothing but copy for {}", host.host,
                        job.PerStep(cost.mean));
  if (named)
    evidence +=
        fmt::format("; the longest op is {}, at {}", ShortName(top->key.name), FormatMs(top_time));
  Finding& finding = job.Add(cost, {named ? top->key.name : host.host, evidence + '.', advice});
  finding.measurements.push_back({"staging_ms", host.staging});
  if (host.device_kind == DeviceKind::kCpu) {
    finding.certain *= kAvoidableOnCpu;
    finding.is_choice = !job.IsHigh(finding.certain);
  }
  for (size_t i = 0; i < job.hosts.size(); ++i) {
    for (Cycle& cycle : job.hosts[i].cycles) job.Take(i, cycle, kCopy, INFINITY);
  }
  return {};
}

}  // namespace stepscope::diagnosis

#include "analysis/diff/diff_side.h"

#include <fmt/core.h>

#include <algorithm>

#include "analysis/common/add_up.h"
#include "analysis/memory/allocators.h"
#include "analysis/memory/memory_plans.h"
#include "base/statistics.h"
#include "trace/work.h"

namespace stepscope {
namespace {

// These many steps are enough for a median, and they bound the memory that a large job needs.
constexpr size_t kMostSamples = 200;
constexpr size_t kMostSamplesOfAllHosts = 2000;

// "fusion_12" and "fusion.3.1" are both "fusion".
std::string WithoutNumbering(std::string_view name) {
  for (size_t mark = 0; (mark = name.find_last_of("._")) != std::string_view::npos &&
                        ParseNumber<uint64_t>(name.substr(mark + 1));)
    name = name.substr(0, mark);
  return std::string(name);
}

// Each work item's self time. On a CPU, items that run side by side share each instant equally.
std::vector<double> SharedTimes(const Trace& trace, const Device& device) {
  std::vector<double> times(device.work.size());
  std::vector<std::tuple<Picos, bool, size_t>> edges;
  ForEachSelfRange(trace, device.work, [&](size_t item, TimeRange range) {
    range.end = std::min(range.end, trace.ActiveTime(device.work.event[item]).end);
    if (device.kind != DeviceKind::kCpu) {
      times[item] += ToMs(range.duration());
    } else if (range.duration() > 0) {
      edges.insert(edges.end(), {{range.start, true, item}, {range.end, false, item}});
    }
  });
  std::sort(edges.begin(), edges.end());
  double each_so_far = 0;
  int running = 0;
  Picos last = 0;
  for (const auto& [time, starts, item] : edges) {
    if (running > 0) each_so_far += ToMs(time - last) / running;
    times[item] += starts ? -each_so_far : each_so_far;
    running += starts ? 1 : -1;
    last = time;
  }
  return times;
}

}  // namespace

void Amount::Add(const Amount& more) {
  ms += more.ms;
  count += more.count;
  if (more.flops) flops = flops.value_or(0) + *more.flops;
  if (more.bytes) bytes = bytes.value_or(0) + *more.bytes;
}

DiffSide::DiffSide(const Trace& trace, const StepFilter& filter)
    : on_cpu(trace.device_kind == DeviceKind::kCpu),
      totals_(trace, filter, {.by_shape = true, .open_fusions = true}) {
  const HostSteps host =
      SummarizeSteps(trace, filter, [&](const TypicalStep& step) { steps.push_back(step); });
  kind = host.kind;
  timed_on_device = host.timed_on_device;
  devices_ = static_cast<double>(std::ranges::count_if(trace.devices, &Device::times_steps));
  const std::vector<bool> typical = FindTypicalSteps(trace, filter.Kept(trace)).used;
  SampleScopes(trace, typical);
  AddLaunches(trace, WithInnerSteps(trace, typical));
  const auto note_peak = [&](const std::string& name, double bytes) {
    memory_peaks[name] = std::max(memory_peaks[name], bytes);
  };
  for (const MemoryPlans::Plan& plan : MemoryPlans::Of(trace)) {
    if (plan.ran && plan.space == 0) note_peak("program " + plan.program.name, plan.peak);
  }
  for (const Allocator& allocator : FindAllocators(trace))
    note_peak("allocator " + allocator.name, static_cast<double>(allocator.at_peak().in_use));
}

void DiffSide::SampleScopes(const Trace& trace, const std::vector<bool>& typical) {
  std::vector<uint32_t> sample_of(trace.steps.size(), kNone);
  for (size_t i = 0; i < sample_of.size(); ++i) {
    if (trace.steps[i].outer != kNone) sample_of[i] = sample_of[trace.steps[i].outer];
    if (typical[i] && samples_ < kMostSamples) sample_of[i] = static_cast<uint32_t>(samples_++);
  }
  const bool whole = steps.empty();
  samples_ = std::max<size_t>(samples_, 1);
  std::vector<std::vector<double>*> by_op(trace.ops.size());
  for (const Device& device : trace.devices) {
    const std::vector<double> times =
        device.times_steps() ? SharedTimes(trace, device) : std::vector<double>();
    for (size_t item = 0; item < times.size(); ++item) {
      const OpId op = trace.label(device.work.event[item]).op;
      const StepId step = device.work.step[item];
      if (op == kNone || (!whole && (step == kNone || sample_of[step] == kNone))) continue;
      if (by_op[op] == nullptr)
        by_op[op] =
            &scope_samples.try_emplace(std::string(trace.ops[op].scope), samples_).first->second;
      (*by_op[op])[whole ? 0 : sample_of[step]] += times[item] / devices_;
    }
  }
}

void DiffSide::AddLaunches(const Trace& trace, const std::vector<bool>& typical) {
  // The order of labels varies with the threads that read them, so times are added as integers.
  struct Launches {
    PicoSum time = 0;
    int64_t count = 0;
  };
  std::vector<Launches> by_label(trace.labels.size());
  for (const Device& device : trace.devices) {
    for (size_t item = 0; item < device.work.size(); ++item) {
      const StepId step = device.work.step[item];
      const EventId event = device.work.event[item];
      if (steps.empty() || (step != kNone && typical[step]))
        AddUp(by_label[trace.events.label[event]], {trace.events.duration[event], 1});
    }
  }
  std::map<Amount*, Launches> totals;
  for (LabelId id = 0; id < by_label.size(); ++id) {
    const Label& label = trace.labels[id];
    if (by_label[id].count == 0) continue;
    if (label.role == Role::kKernel)
      AddUp(totals[&kernels[WithoutNumbering(label.name)]], by_label[id]);
    if (label.activity != Activity::kCommunication) continue;
    const std::string_view kind_of = label.collective_kind;
    const auto& [unused_kind, group, size, bytes, peer] = label.collective;
    const std::string name = fmt::format("{}{}{}", kind_of.empty() ? "other" : kind_of,
                                         bytes ? fmt::format(" of {:.0f} bytes", *bytes) : "",
                                         size ? fmt::format(" among {}", *size) : "");
    AddUp(totals[&collectives[name]], by_label[id]);
  }
  for (const auto& [amount, total] : totals)
    *amount = {ToMs(total.time), static_cast<double>(total.count)};
}

void DiffSide::Add(DiffSide host) {
  // A host without steps counts only if no host has any.
  if (samples_ == 0 || (steps.empty() && !host.steps.empty())) {
    *this = std::move(host);
    return;
  }
  for (const auto& [name, bytes] : host.memory_peaks)
    memory_peaks[name] = std::max(memory_peaks[name], bytes);
  // Kinds of step are never mixed.
  if (host.kind != kind) return;
  steps.insert(steps.end(), host.steps.begin(), host.steps.end());
  totals_.Add(host.totals_);
  devices_ += host.devices_;
  for (const auto& [name, amount] : host.kernels) kernels[name].Add(amount);
  for (const auto& [name, amount] : host.collectives) collectives[name].Add(amount);
  if (samples_ >= kMostSamplesOfAllHosts) return;
  for (const auto& [scope, samples] : host.scope_samples) {
    std::vector<double>& all = scope_samples[scope];
    all.resize(samples_);
    all.insert(all.end(), samples.begin(), samples.end());
  }
  samples_ += host.samples_;
}

void DiffSide::Finish() {
  const bool whole = totals_.typical_device_steps() == 0;
  const double per =
      1 / std::max(1.0, whole ? devices_ : static_cast<double>(totals_.typical_device_steps()));
  const auto amount_of = [&](const OpRow& row) {
    CostTotal cost;
    cost.Add(whole ? row.total.cost : row.total.typical_cost, per);
    return Amount{ToMs(whole ? row.total.self : row.total.in_typical_steps) * per, 0, cost.flops,
                  cost.bytes};
  };
  std::vector<OpRow> rows = totals_.Rows();
  std::erase_if(rows, [&](const OpRow& row) {
    return amount_of(row).ms == 0 && amount_of(row).flops.value_or(0) == 0;
  });
  for (const OpRow& row : rows) {
    const OpKey& key = row.key;
    const bool by_category = !key.program.name.empty() && !key.category.empty();
    ops[{key.scope, by_category ? key.category : WithoutNumbering(key.name),
         row.total.result_shape + key.input_shapes, std::string(AfterLast(key.source, "/"))}]
        .Add(amount_of(row));
  }
  for (const OpRow& row : WithCostsInTheirScopes(std::move(rows)))
    scopes[row.key.scope].Add(amount_of(row));
  for (auto& [scope, amount] : scopes) {
    scope_samples[scope].resize(samples_);
    amount.ms = Median(scope_samples[scope]).value_or(0);
  }
  for (auto* list : {&kernels, &collectives}) {
    for (auto& [name, amount] : *list) amount = {amount.ms * per, amount.count * per};
  }
}

}  // namespace stepscope

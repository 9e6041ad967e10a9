#include "analysis/op_totals.h"

#include <algorithm>

#include "base/parallel.h"
#include "trace/work.h"

namespace stepscope {
namespace {

struct LabelTotal {
  int64_t executions = 0;
  int64_t events = 0;
  PicoSum self = 0;
  PicoSum total = 0;
  PicoSum in_typical_steps = 0;
  bool has_children = false;
};

struct StepChoice {
  bool filtered;
  std::vector<bool> kept;
  std::vector<bool> typical;

  bool Keeps(StepId step) const { return !filtered || (step != kNone && kept[step]); }
};

std::vector<LabelTotal> SumByLabel(const Trace& trace, const Work& work, const StepChoice& steps) {
  const Events& events = trace.events;
  std::vector<LabelTotal> totals(work.size() == 0 ? 0 : trace.labels.size());
  for (size_t item = 0; item < work.size(); ++item) {
    if (!steps.Keeps(work.step[item])) continue;
    LabelTotal& total = totals[events.label[work.event[item]]];
    ++total.events;
    const bool nested = !work.parent.empty() && work.parent[item] != kNone;
    if (work.begins_op[item]) ++total.executions;
    if (work.begins_op[item] || !nested) total.total += events.duration[work.event[item]];
    if (nested) totals[events.label[work.event[work.parent[item]]]].has_children = true;
  }
  ForEachSelfRange(trace, work, [&](size_t item, TimeRange range) {
    const StepId step = work.step[item];
    if (!steps.Keeps(step)) return;
    LabelTotal& total = totals[events.label[work.event[item]]];
    total.self += range.duration();
    if (step != kNone && steps.typical[step]) total.in_typical_steps += range.duration();
  });
  return totals;
}

// Host work belongs to the step that is running when it starts.
Work HostWork(const Trace& trace) {
  Work work = GatherWork(
      trace, [](const Track& track) { return track.kind == TrackKind::kThread; },
      [](const Label& label) { return label.op != kNone; });
  for (size_t item = 0; item < work.size(); ++item) {
    const Picos start = trace.events.start[work.event[item]];
    const auto after = std::partition_point(trace.steps.begin(), trace.steps.end(),
                                            [&](auto& step) { return step.time.start <= start; });
    StepId step =
        after == trace.steps.begin() ? kNone : static_cast<StepId>(after - trace.steps.begin() - 1);
    while (step != kNone && !trace.steps[step].time.Contains(start)) step = trace.steps[step].outer;
    work.step[item] = step;
  }
  return work;
}

OpKey KeyOf(const Trace& trace, const Op& op, bool by_shape) {
  return {KeyOf(trace, op.program),
          std::string(op.name),
          std::string(op.category),
          std::string(op.scope),
          std::string(op.source),
          std::string(op.framework_op),
          std::string(op.framework_type),
          std::string(by_shape ? op.input_shapes : ""),
          std::string(by_shape ? op.input_types : "")};
}

OpTotal TotalOf(const Trace& trace, const Label& label, const LabelTotal& sum) {
  OpTotal total{sum.executions, label.role == Role::kKernel ? sum.events : 0, sum.self, sum.total,
                sum.in_typical_steps};
  if (label.op == kNone) return total;
  const Op& op = trace.ops[label.op];
  total.expression = op.expression;
  // A loop's cost is its body's, which is listed itself.
  if (sum.has_children && op.program != kNone) return total;
  if (op.flops) total.flops = *op.flops * static_cast<double>(sum.executions);
  if (op.bytes) total.bytes = *op.bytes * static_cast<double>(sum.executions);
  return total;
}

int64_t CountDeviceSteps(const Trace& trace, Side side, const std::vector<bool>& typical) {
  if (side == Side::kHost) return std::count(typical.begin(), typical.end(), true);
  int64_t count = 0;
  for (const Device& device : trace.devices) {
    for (size_t i = 0; i < typical.size(); ++i) {
      if (typical[i] && device.step_windows[i].exists()) ++count;
    }
  }
  return count;
}

}  // namespace

void OpTotal::Add(const OpTotal& more) {
  count += more.count;
  kernels += more.kernels;
  self += more.self;
  total += more.total;
  in_typical_steps += more.in_typical_steps;
  if (more.flops) flops = flops.value_or(0) + *more.flops;
  if (more.bytes) bytes = bytes.value_or(0) + *more.bytes;
  if (expression < more.expression) expression = more.expression;
}

Schema<OpRow>::Fields OpFields() {
  using Row = const OpRow&;
  const auto text = [](std::string OpKey::*member) {
    return [member](Row r) { return std::string_view(r.key.*member); };
  };
  return {
      {"program", Unit::kText, [](Row r) { return std::string_view(r.key.program.name); },
       "The compiled program that holds it."},
      {"op", Unit::kText, text(&OpKey::name), "An HLO instruction, or a framework's operator."},
      {"category", Unit::kText, text(&OpKey::category), "Its opcode, kind of fusion or type."},
      {"scope", Unit::kText, text(&OpKey::scope), "Its path in the model: layer_1/mlp."},
      {"source", Unit::kText, text(&OpKey::source), "The file and line that made it."},
      {"count", Unit::kInteger, [](Row r) { return r.total.count; },
       "Executions on all devices. One made of several kernels counts once."},
      {"self_ms", Unit::kMs, [](Row r) { return ToMs(r.total.self); },
       "Time outside the ops that it runs, summed over devices."},
      {"share", Unit::kFraction, &OpRow::share, "Of all ops' self time, before --filter."},
      {"per_step_ms", Unit::kMs, &OpRow::per_step,
       "Mean self time on one device in a steady step of the leading kind."},
      {"total_ms", Unit::kMs, [](Row r) { return ToMs(r.total.total); },
       "Time including the ops that it runs.", kDetail},
      {"mean_ms", Unit::kMs,
       [](Row r) { return ToMs(r.total.total) / static_cast<double>(r.total.count); },
       "total_ms over count.", kDetail},
      {"kernels", Unit::kInteger,
       [](Row r) { return r.total.kernels > 0 ? std::optional(r.total.kernels) : std::nullopt; },
       "GPU kernels launched for it.", kDetail},
      {"flops", Unit::kFlops, [](Row r) { return r.total.flops; },
       "Total, where the profile records it (TPU). Null for a loop or call.", kDetail},
      {"bytes", Unit::kBytes, [](Row r) { return r.total.bytes; },
       "Total memory traffic, likewise.", kDetail},
      {"program_id", Unit::kText, [](Row r) { return std::string_view(r.key.program.id); },
       "Tells programs of one name apart.", kDetail},
      {"framework_op", Unit::kText, text(&OpKey::framework_op), "The framework's full name for it.",
       kDetail},
      {"framework_type", Unit::kText, text(&OpKey::framework_type),
       "The framework's primitive or op type.", kDetail},
      {"input_shapes", Unit::kText, text(&OpKey::input_shapes),
       "With --by shape, as PyTorch recorded them."},
      {"input_types", Unit::kText, text(&OpKey::input_types), "Likewise.", kDetail},
      {"expression", Unit::kText, [](Row r) { return std::string_view(r.total.expression); },
       "Its HLO text, where the profile records it (TPU).", kDetail},
  };
}

OpTotals::OpTotals(const Trace& trace, Side side, const StepFilter& filter, bool by_shape)
    : programs_(KeysOfPrograms(trace)) {
  StepChoice steps{filter.active(), filter.Kept(trace)};
  steps.typical = FindTypicalSteps(trace, steps.kept).used;
  steps_kept_ = std::count(steps.kept.begin(), steps.kept.end(), true);
  typical_device_steps_ = CountDeviceSteps(trace, side, steps.typical);
  steps.kept = WithInnerSteps(trace, steps.kept);
  steps.typical = WithInnerSteps(trace, steps.typical);

  std::vector<std::vector<LabelTotal>> parts(side == Side::kHost ? 1 : trace.devices.size());
  ParallelFor(parts.size(), [&](size_t i) {
    parts[i] = side == Side::kHost ? SumByLabel(trace, HostWork(trace), steps)
                                   : SumByLabel(trace, trace.devices[i].work, steps);
  });
  std::vector<OpTotal> by_label(trace.labels.size());
  std::vector<bool> present(trace.labels.size());
  const auto add = [&](LabelId label, const LabelTotal& sum) {
    by_label[label].Add(TotalOf(trace, trace.labels[label], sum));
    present[label] = true;
  };
  for (const std::vector<LabelTotal>& part : parts) {
    for (LabelId label = 0; label < part.size(); ++label) {
      if (part[label].events > 0) add(label, part[label]);
    }
  }
  for (const Untimed& untimed : trace.untimed) {
    const Label& label = trace.labels[untimed.label];
    const bool wanted =
        side == Side::kHost ? untimed.device == kNone && label.op != kNone : IsDeviceWork(label);
    if (!wanted || filter.active()) continue;
    add(untimed.label, {untimed.count, untimed.count, untimed.duration, untimed.duration});
  }
  for (LabelId id = 0; id < by_label.size(); ++id) {
    const Label& label = trace.labels[id];
    if (!present[id]) continue;
    (label.op == kNone ? unclaimed_[std::string(label.name)]
                       : ops_[KeyOf(trace, trace.ops[label.op], by_shape)])
        .Add(by_label[id]);
  }
  concurrent_ = side == Side::kDevice && trace.device_kind == DeviceKind::kCpu &&
                std::any_of(trace.tracks.begin(), trace.tracks.end(), [](const Track& track) {
                  return track.kind == TrackKind::kConcurrentOps;
                });
}

void OpTotals::Merge(const OpTotals& host) {
  for (const auto& [key, total] : host.ops_) ops_[key].Add(total);
  for (const auto& [name, total] : host.unclaimed_) unclaimed_[name].Add(total);
  pairing_.AddHost(host.programs_);
  typical_device_steps_ += host.typical_device_steps_;
  steps_kept_ += host.steps_kept_;
  concurrent_ = concurrent_ || host.concurrent_;
}

std::vector<OpRow> OpTotals::Rows() const {
  std::map<OpKey, OpTotal> paired;
  PicoSum all = 0;
  for (const auto& [key, total] : ops_) {
    OpKey paired_key = key;
    paired_key.program = pairing_.Paired(key.program);
    paired[std::move(paired_key)].Add(total);
    all += total.self;
  }
  std::vector<OpRow> rows;
  rows.reserve(paired.size());
  for (const auto& [key, total] : paired) {
    rows.push_back({key, total, std::nullopt, ToMs(total.self) / ToMs(all)});
    if (typical_device_steps_ == 0) continue;
    rows.back().per_step =
        ToMs(total.in_typical_steps) / static_cast<double>(typical_device_steps_);
  }
  return rows;
}

void SortBySelfTime(std::vector<OpRow>& rows) {
  std::stable_sort(rows.begin(), rows.end(),
                   [](const OpRow& a, const OpRow& b) { return a.total.self > b.total.self; });
}

void WarnIfConcurrent(const OpTotals& totals, Caveats& caveats) {
  if (!totals.concurrent()) return;
  caveats.Add("ops-overlap",
              "CPU ops run side by side and their times include waiting for a thread, so they "
              "can add up to more than the step. The breakdown counts each instant once.");
}

}  // namespace stepscope

#include "analysis/ops/op_totals.h"

#include <fmt/core.h>

#include <algorithm>

#include "analysis/common/modules.h"
#include "analysis/common/rows.h"
#include "analysis/ops/fusion.h"
#include "base/parallel.h"
#include "hlo/cost.h"
#include "hlo/framework_name.h"
#include "trace/work.h"

namespace stepscope {
namespace {

struct LabelTotal {
  int64_t executions = 0;
  int64_t events = 0;
  PicoSum self = 0;
  PicoSum total = 0;
  PicoSum in_typical_steps = 0;
  int64_t costed = 0;  // Executions whose own cost counts.
  int64_t typical_costed = 0;
  PicoSum elsewhere = 0;  // Self time whose cost counts for a parent or a child.
  PicoSum typical_elsewhere = 0;
  PicoSum typical_unfused = 0;
};

// Only the labels that occur, in order.
using LabelTotals = std::vector<std::pair<LabelId, LabelTotal>>;

LabelTotals SumByLabel(const Trace& trace, const Work& work, const SelectedSteps& selected,
                       const std::vector<bool>& typical_steps) {
  if (work.size() == 0) return {};
  const Events& events = trace.events;
  std::vector<LabelTotal> totals(trace.labels.size());
  const CostLevels levels(trace, work);
  for (size_t item = 0; item < work.size(); ++item) {
    if (!selected.Has(work.step[item])) continue;
    LabelTotal& total = totals[events.label[work.event[item]]];
    ++total.events;
    const bool nested = !work.parent.empty() && work.parent[item] != kNone;
    if (work.BeginsOp(item)) ++total.executions;
    if (work.BeginsOp(item) || !nested) total.total += events.duration[work.event[item]];
    if (!AddsCost(trace, work, item) || levels[item] != CostLevel::kOwn) continue;
    ++total.costed;
    if (work.step[item] != kNone && typical_steps[work.step[item]]) ++total.typical_costed;
  }
  ForEachSelfRange(trace, work, [&](size_t item, TimeRange range) {
    const StepId step = work.step[item];
    if (!selected.Has(step)) return;
    LabelTotal& total = totals[events.label[work.event[item]]];
    total.self += range.duration();
    const Picos typical = step != kNone && typical_steps[step] ? range.duration() : 0;
    total.in_typical_steps += typical;
    if (levels[item] == CostLevel::kOwn) return;
    total.elsewhere += range.duration();
    total.typical_elsewhere += typical;
  });
  const std::vector<PicoSum> saved = SavedByFusion(trace, work, typical_steps);
  LabelTotals found;
  for (LabelId label = 0; label < totals.size(); ++label) {
    if (!saved.empty()) totals[label].typical_unfused = saved[label];
    if (totals[label].events > 0) found.emplace_back(label, totals[label]);
  }
  return found;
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
    work.step.Set(item, step);
  }
  return work;
}

OpKey KeyOfOp(const Trace& trace, const Op& op, bool by_shape) {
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

OpTotal TotalOf(const Trace& trace, const Label& label, const LabelTotal& sum, const Peaks& peaks) {
  OpTotal total{sum.executions, label.role == Role::kKernel ? sum.events : 0, sum.self, sum.total,
                sum.in_typical_steps};
  if (label.op == kNone) return total;
  const Op& op = trace.ops[label.op];
  total.expression = op.expression;
  total.precision = peaks.RoofOf(op.cost.precision);
  total.basis = op.cost.basis;
  total.activity = label.activity;
  total.reformat = op.reformat;
  if (label.activity == Activity::kCompute)
    total.by_kind[static_cast<size_t>(label.work)] =
        trace.steps.empty() ? sum.self : sum.in_typical_steps;
  total.typical_unfused = sum.typical_unfused;
  if (!CostOf(trace, label).flops && label.activity == Activity::kCompute) {
    total.uncosted = sum.self - sum.elsewhere;
    total.typical_uncosted = sum.in_typical_steps - sum.typical_elsewhere;
  }
  if (sum.costed == 0 && sum.executions > 0) return total;
  // An operator's cost includes that of the operators it calls.
  total.cost = CostTotal::Of(trace, label, peaks, sum.costed,
                             label.role == Role::kOperator ? sum.total : sum.self);
  total.typical_cost = CostTotal::Of(trace, label, peaks, sum.typical_costed, sum.in_typical_steps);
  return total;
}

LabelTotals UntimedTotals(const Trace& trace, Side side) {
  LabelTotals totals;
  for (const auto& [id, device, count, duration] : trace.untimed) {
    const Label& label = trace.labels[id];
    if (side == Side::kHost ? device != kNone || label.op == kNone : !IsDeviceWork(label)) continue;
    totals.push_back({id,
                      {.executions = count,
                       .events = count,
                       .self = duration,
                       .total = duration,
                       .costed = count}});
  }
  return totals;
}

// One total for each label that occurs, in order of label.
std::vector<std::pair<LabelId, OpTotal>> TotalsOf(const Trace& trace,
                                                  const std::vector<LabelTotals>& parts,
                                                  const Peaks& peaks) {
  std::vector<uint32_t> place(trace.labels.size(), kNone);
  for (const LabelTotals& part : parts) {
    for (const auto& [id, sum] : part) place[id] = 0;
  }
  std::vector<std::pair<LabelId, OpTotal>> totals;
  totals.reserve(std::ranges::count(place, 0));
  for (LabelId id = 0; id < place.size(); ++id) {
    if (place[id] == kNone) continue;
    place[id] = static_cast<uint32_t>(totals.size());
    totals.emplace_back().first = id;
  }
  for (const LabelTotals& part : parts) {
    for (const auto& [id, sum] : part)
      totals[place[id]].second.Add(TotalOf(trace, trace.labels[id], sum, peaks));
  }
  return totals;
}

// Compares each op's cost with its time, and drops from its labels' totals what is in doubt.
std::vector<CostDoubt> CheckCosts(const Trace& trace, const Peaks& peaks,
                                  std::vector<std::pair<LabelId, OpTotal>>& by_label) {
  std::vector<CostTotal> by_op(trace.ops.size());
  for (const auto& [id, total] : by_label) {
    if (const OpId op = trace.labels[id].op; op != kNone) by_op[op].Add(total.cost);
  }
  std::vector<CostDoubt> doubts(by_op.size());
  for (OpId op = 0; op < by_op.size(); ++op)
    doubts[op] = by_op[op].Check(trace.ops[op].cost, peaks);
  for (auto& [id, total] : by_label) {
    const OpId op = trace.labels[id].op;
    if (op == kNone) continue;
    total.cost.DropDoubted(doubts[op]);
    total.typical_cost.DropDoubted(doubts[op]);
    if (doubts[op].refuted)
      std::tie(total.uncosted, total.typical_uncosted) =
          std::tie(total.self, total.in_typical_steps);
  }
  return doubts;
}

void OpenFusion(const Op& op, Modules& modules, OpTotal& total) {
  const hlo::Instruction* instruction = modules.InstructionOf(op);
  if (instruction == nullptr || !total.result_shape.empty()) return;
  total.result_shape = instruction->shape().Text();
  double all = 0;
  for (const auto& [inner, flops] : hlo::FusedFlops(*modules.Of(op.program), *instruction)) {
    const std::string_view name = inner->op_name();
    total.parts.push_back(
        {std::string(inner->name), std::string(inner->opcode),
         name.empty() ? std::string(op.scope) : hlo::ParseFrameworkName(name).scope, flops});
    all += flops;
  }
  for (FusedPart& part : total.parts) part.share /= all;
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
  cost.Add(more.cost);
  typical_cost.Add(more.typical_cost);
  uncosted += more.uncosted;
  typical_uncosted += more.typical_uncosted;
  typical_unfused += more.typical_unfused;
  for (size_t kind = 0; kind < by_kind.size(); ++kind) by_kind[kind] += more.by_kind[kind];
  reformat = std::max(reformat, more.reformat);
  precision = std::max(precision, more.precision);
  basis = std::max(basis, more.basis);
  // An op that computes may clear or copy a buffer first.
  const auto rank = [](Activity of) {
    return std::pair(of != Activity::kNone, of != Activity::kCopy);
  };
  if (std::pair(rank(activity), activity) < std::pair(rank(more.activity), more.activity))
    activity = more.activity;
  if (result_shape.empty()) std::tie(result_shape, parts) = std::tie(more.result_shape, more.parts);
  if (expression < more.expression) expression = more.expression;
}

void OpRow::Add(const OpRow& more) {
  total.Add(more.total);
  share += more.share;
  if (more.per_step) per_step = per_step.value_or(0) + *more.per_step;
}

Schema<OpRow>::Fields OpFields() {
  using Row = const OpRow&;

  return {
      {"program", Unit::kText, [](Row r) { return std::string_view(r.key.program.name); },
       "The compiled program that holds the op."},
      {"op", Unit::kText, KeyText(&OpKey::name), "An HLO instruction, or a framework's operator."},
      {"category", Unit::kText, KeyText(&OpKey::category),
       "The op's opcode, kind of fusion or type."},
      {"scope", Unit::kText, KeyText(&OpKey::scope),
       "The op's path in the model, such as layer_1/mlp."},
      {"source", Unit::kText, KeyText(&OpKey::source), "The file and line that made the op."},
      {"count", Unit::kInteger, [](Row r) { return r.total.count; },
       "The number of executions on all devices. One made of several kernels counts once."},
      {"self_ms", Unit::kMs, [](Row r) { return ToMs(r.total.self); },
       "The op's time without the ops that it runs, summed over devices."},
      {"share", Unit::kFraction, &OpRow::share,
       "Its share of all ops' self time, before --filter is applied."},
      {"per_step_ms", Unit::kMs, &OpRow::per_step,
       "Its mean self time on one device in a steady step of the kind with the most time."},
      {"total_ms", Unit::kMs, [](Row r) { return ToMs(r.total.total); },
       "The op's time with the ops that it runs, summed over devices.", kDetail},
      {"mean_ms", Unit::kMs,
       [](Row r) { return ToMs(r.total.total) / static_cast<double>(r.total.count); },
       "total_ms divided by count.", kDetail},
      {"kernels", Unit::kInteger,
       [](Row r) { return r.total.kernels > 0 ? std::optional(r.total.kernels) : std::nullopt; },
       "The number of GPU kernels that were launched for it.", kDetail},
      {"flops", Unit::kFlops, [](Row r) { return r.total.cost.flops; },
       "The FLOPs of all executions. Null if unknown, and for a loop or call whose body is listed.",
       kDetail},
      {"bytes", Unit::kBytes, [](Row r) { return r.total.cost.bytes; },
       "The memory traffic of all executions. Null if unknown, and for a loop or call whose body "
       "is listed.",
       kDetail},
      {"program_id", Unit::kText, [](Row r) { return std::string_view(r.key.program.id); },
       "Tells programs of one name apart.", kDetail},
      {"framework_op", Unit::kText, KeyText(&OpKey::framework_op),
       "The framework's full name for it.", kDetail},
      {"framework_type", Unit::kText, KeyText(&OpKey::framework_type),
       "The framework's primitive or op type.", kDetail},
      {"input_shapes", Unit::kText, KeyText(&OpKey::input_shapes),
       "With --by shape, the shapes of its inputs as PyTorch recorded them."},
      {"input_types", Unit::kText, KeyText(&OpKey::input_types),
       "With --by shape, the types of its inputs as PyTorch recorded them.", kDetail},
      {"expression", Unit::kText, [](Row r) { return std::string_view(r.total.expression); },
       "Its HLO text, where the profile records it (TPU).", kDetail},
  };
}

OpTotals::OpTotals(const Trace& trace, const StepFilter& filter, const OpOptions& options)
    : programs_(Collect(trace.programs, [](const Program& program) { return KeyOf(program); })),
      peaks_(options.peaks.Of(trace)) {
  const Side side = options.side;
  const SelectedSteps selected(trace, filter);
  std::vector<bool> typical = FindTypicalSteps(trace, filter.Kept(trace)).used;
  typical_device_steps_ = CountDeviceSteps(trace, side, typical);
  typical = WithInnerSteps(trace, typical);

  const auto sum_up = [&] {
    std::vector<LabelTotals> parts(side == Side::kHost ? 1 : trace.devices.size());
    ParallelFor(parts.size(), [&](size_t i) {
      parts[i] = side == Side::kHost ? SumByLabel(trace, HostWork(trace), selected, typical)
                                     : SumByLabel(trace, trace.devices[i].work, selected, typical);
    });
    if (!filter.active()) parts.push_back(UntimedTotals(trace, side));
    return parts;
  };
  // Many analyses ask for all of the devices' work.
  const bool is_usual = side == Side::kDevice && !filter.active();
  std::vector<std::pair<LabelId, OpTotal>> by_label =
      is_usual ? TotalsOf(trace, trace.memo.Get(sum_up), peaks_)
               : TotalsOf(trace, sum_up(), peaks_);
  // The host's time says nothing of work that it only launched.
  if (side == Side::kDevice) doubts_ = CheckCosts(trace, peaks_, by_label);
  // Taken by program and name, ops mostly come in order of key. The map then needs no search, and
  // its entries lie together in memory.
  std::vector<std::tuple<ProgramId, std::string_view, size_t>> order;
  for (size_t i = 0; i < by_label.size(); ++i) {
    const Label& label = trace.labels[by_label[i].first];
    if (side == Side::kDevice && label.role == Role::kCompile) continue;
    if (label.op == kNone) {
      unclaimed_[std::string(label.name)].Add(by_label[i].second);
    } else {
      order.emplace_back(trace.ops[label.op].program, trace.ops[label.op].name, i);
    }
  }
  std::ranges::sort(order);
  Modules modules(trace);
  auto next = ops_.end();
  for (const auto& [program, name, i] : order) {
    const Op& op = trace.ops[trace.labels[by_label[i].first].op];
    next = ops_.try_emplace(next, KeyOfOp(trace, op, options.by_shape));
    OpTotal& total = (next++)->second;
    total.Add(by_label[i].second);
    if (options.open_fusions) OpenFusion(op, modules, total);
  }
  concurrent_ = side == Side::kDevice && trace.device_kind == DeviceKind::kCpu &&
                std::ranges::count(trace.tracks, TrackKind::kConcurrentOps, &Track::kind) > 0;
}

void OpTotals::Add(OpTotals host) {
  if (ops_.empty()) ops_.swap(host.ops_);
  auto next = ops_.begin();  // Hosts mostly have the same ops, and these come in order.
  for (const auto& [key, total] : host.ops_) {
    next = ops_.try_emplace(next, key);
    (next++)->second.Add(total);
  }
  for (const auto& [name, total] : host.unclaimed_) unclaimed_[name].Add(total);
  pairing_.AddHost(host.programs_);
  if (peaks_.flops_16_bit() == 0 && peaks_.bandwidth == 0) peaks_ = host.peaks_;
  typical_device_steps_ += host.typical_device_steps_;
  concurrent_ = concurrent_ || host.concurrent_;
}

std::vector<OpRow> OpTotals::Rows() const {
  std::map<OpKey, OpTotal> paired;
  PicoSum all = 0;
  const bool renamed = pairing_.DropsIds();
  for (const auto& [key, total] : ops_) {
    all += total.self;
    if (!renamed) continue;
    OpKey paired_key = key;
    paired_key.program = pairing_.Paired(key.program);
    paired[std::move(paired_key)].Add(total);
  }
  std::vector<OpRow> rows;
  rows.reserve(ops_.size());
  for (const auto& [key, total] : renamed ? paired : ops_) {
    rows.push_back({key, total, std::nullopt, ToMs(total.self) / ToMs(all)});
    if (typical_device_steps_ == 0) continue;
    rows.back().per_step =
        ToMs(total.in_typical_steps) / static_cast<double>(typical_device_steps_);
  }
  return rows;
}

CostTotal OpTotals::StepCost() const {
  CostTotal cost;
  for (const auto& [key, total] : ops_) {
    if (total.in_typical_steps > 0)
      cost.Add(total.typical_cost, 1 / static_cast<double>(typical_device_steps_));
  }
  return cost;
}

TimeByWorkKind OpTotals::TimeByKind() const {
  TimeByWorkKind times{};
  for (const auto& [key, total] : ops_) {
    for (size_t kind = 0; kind < times.size(); ++kind) times[kind] += total.by_kind[kind];
  }
  return times;
}

CostTotal OpTotals::AllCost() const {
  CostTotal cost;
  for (const auto& [key, total] : ops_) cost.Add(total.cost);
  return cost;
}

std::optional<double> OpTotals::UncostedShare() const {
  OpTotal all;
  for (const auto& [key, total] : ops_) {
    for (const auto time : {&OpTotal::self, &OpTotal::in_typical_steps, &OpTotal::uncosted,
                            &OpTotal::typical_uncosted})
      all.*time += total.*time;
  }
  return Known(all.in_typical_steps > 0 ? ToMs(all.typical_uncosted) / ToMs(all.in_typical_steps)
                                        : ToMs(all.uncosted) / ToMs(all.self));
}

std::vector<OpRow> WithCostsInTheirScopes(std::vector<OpRow> rows) {
  for (size_t i = 0, count = rows.size(); i < count; ++i) {
    std::map<std::string, double> shares;
    for (const FusedPart& part : rows[i].total.parts) shares[part.scope] += part.share;
    shares.erase(rows[i].key.scope);
    double kept = 1;
    const auto scaled = [](const CostTotal& cost, double share) {
      CostTotal part;
      part.Add({cost.flops, cost.bytes, cost.main_memory_bytes}, share);
      return part;
    };
    for (const auto& [scope, share] : shares) {
      OpRow moved{rows[i].key,
                  {.cost = scaled(rows[i].total.cost, share),
                   .typical_cost = scaled(rows[i].total.typical_cost, share)}};
      moved.key.scope = scope;
      if (rows[i].per_step) moved.per_step = 0;
      rows.push_back(std::move(moved));
      kept -= share;
    }
    for (CostTotal* cost : {&rows[i].total.cost, &rows[i].total.typical_cost})
      cost->Add(scaled(*cost, 1 - std::max(kept, 0.0)), -1);
  }
  return rows;
}

void WarnIfUncosted(const OpTotals& totals, Caveats& caveats) {
  constexpr double kLeastShare = 0.001;  // The message cannot show a smaller share.
  const double share = totals.UncostedShare().value_or(0);
  if (share < kLeastShare) return;
  caveats.Add(
      "cost-unknown",
      fmt::format("The cost of ops that take {:.1f}% of the time is unknown, and is in no total. "
                  "Costs come from the HLO (enable_hlo_proto, or `stepscope record`) or, for "
                  "PyTorch's operators, from record_shapes=True.",
                  share * 100));
}

void WarnIfRefuted(const OpTotals& totals, Caveats& caveats, double least_share) {
  const CostTotal cost = totals.AllCost();
  if (!(cost.refuted_ms > least_share * cost.working_ms)) return;
  caveats.Add("cost-doubtful",
              fmt::format("Ops that take {:.1f}% of the compute time have a cost that cannot be "
                          "trusted, so it counts as unknown. Either it would need more than the "
                          "device's peak, or a custom kernel states it and its speed does not bear "
                          "it out.",
                          100 * cost.refuted_ms / cost.working_ms));
}

void WarnIfRatesWithheld(const OpTotals& totals, Caveats& caveats, double least_share) {
  WarnIfRefuted(totals, caveats, least_share);
  const CostTotal cost = totals.AllCost();
  caveats.Add("above-16-bit-peak",
              "Products in 8 or 4 bits run faster than the 16-bit peak. Where that puts a share of "
              "that peak above 100%, it is null. `roofline` holds each against its own peak.",
              cost.above_16_bit_peak_ms > least_share * cost.working_ms ? 1 : 0);
  const double ms = std::max(cost.doubted_flops_ms, cost.doubted_bytes_ms) - cost.refuted_ms;
  if (!(ms > std::max(least_share, 1e-9) * cost.working_ms)) return;
  caveats.Add(
      "rate-doubtful",
      fmt::format("Ops that take {:.1f}% of the compute time have no efficiency. Either they "
                  "pass a peak, as when caches serve their bytes, or their cost is only an "
                  "estimate and their speed does not bear it out.",
                  100 * ms / cost.working_ms));
}

void WarnIfNoPeaks(const OpTotals& totals, Caveats& caveats) {
  if (totals.peaks().flops_16_bit() > 0 && totals.peaks().bandwidth > 0) return;
  caveats.Add("peaks-unknown",
              "This device's peak rates are unknown, so nothing is held against a roof. Give "
              "--peak-flops and --peak-bandwidth.");
}

void WarnIfConcurrent(const OpTotals& totals, Caveats& caveats) {
  if (!totals.concurrent()) return;
  caveats.Add("ops-overlap",
              "CPU ops run side by side and their times include waiting for a thread, so they "
              "can add up to more than the step. The breakdown counts each instant once.");
}

}  // namespace stepscope

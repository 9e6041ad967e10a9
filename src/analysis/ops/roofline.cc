#include <algorithm>

#include "analysis/analysis.h"
#include "analysis/ops/op_totals.h"

namespace stepscope {
namespace {

using Row = const OpRow&;

// The time that the op's cost was spent in.
double CostedMs(Row row) {
  return ToMs(row.key.program.name.empty() ? row.total.total : row.total.self);
}

double Intensity(Row row) {
  const CostTotal& cost = row.total.cost;
  return cost.doubted_bytes_ms > 0 ? NAN : cost.flops.value_or(NAN) / cost.main_memory_bytes;
}

std::string_view Bound(Row row) {
  const CostTotal& cost = row.total.cost;
  if (row.total.activity == Activity::kCommunication) return "communication";
  if (row.key.category.ends_with("-start") || row.key.category.ends_with("-done"))
    return "transfer";
  if (cost.working_ms == 0 && row.total.activity == Activity::kCopy) return "transfer";
  if (cost.compute_ms + cost.memory_ms == 0) return "";
  return cost.compute_ms > cost.memory_ms ? "compute" : "memory";
}

std::string_view BasisOf(Row row) {
  constexpr std::array kNames{"counted", "estimated", "stated"};
  return row.total.cost.flops ? kNames[static_cast<size_t>(row.total.basis)] : "";
}

std::optional<double> StepSaving(Row row) {
  const std::optional<double> efficiency = row.total.typical_cost.Efficiency();
  return efficiency && row.per_step ? std::optional(*row.per_step * std::max(0.0, 1 - *efficiency))
                                    : std::nullopt;
}

const Schema<OpRow> kRoofline{
    "roofline",
    "One row for each op, and for each shape of an operator. The most time to save comes first.",
    {{"program", Unit::kText, [](Row r) { return std::string_view(r.key.program.name); },
      "The compiled program that holds the op.", kDetail},
     {"op", Unit::kText, KeyText(&OpKey::name), "An HLO instruction, or a framework's operator."},
     {"category", Unit::kText, KeyText(&OpKey::category),
      "The op's opcode, kind of fusion or type.", kDetail},
     {"scope", Unit::kText, KeyText(&OpKey::scope), "The op's path in the model."},
     {"source", Unit::kText, KeyText(&OpKey::source), "The file and line that made the op.",
      kDetail},
     {"input_shapes", Unit::kText, KeyText(&OpKey::input_shapes),
      "The shapes of its inputs, as PyTorch recorded them.", kDetail},
     {"count", Unit::kInteger, [](Row r) { return r.total.count; }, "Executions on all devices.",
      kDetail},
     {"time_ms", Unit::kMs, CostedMs, "The op's time, summed over devices."},
     {"flops", Unit::kFlops, [](Row r) { return r.total.cost.flops; },
      "The FLOPs of all executions.", kDetail},
     {"bytes", Unit::kBytes, [](Row r) { return r.total.cost.bytes; },
      "The memory traffic of all executions.", kDetail},
     {"basis", Unit::kText, BasisOf,
      "Where flops and bytes come from: counted from shapes, estimated if they also depend on "
      "something that was not recorded, or stated by a kernel's author.",
      kDetail},
     {"precision", Unit::kText, [](Row r) { return NameOf(r.total.precision); },
      "The row of `peaks` that limits the op's matrix product, by the type of its inputs."},
     {"intensity", Unit::kNumber, Intensity, "FLOPs for each byte of main memory traffic."},
     {"tflop_per_s", Unit::kNumber,
      [](Row r) { return r.total.cost.FlopRate(CostedMs(r)).value_or(NAN) / 1e12; },
      "The FLOP rate that it achieved on one device."},
     {"gb_per_s", Unit::kNumber,
      [](Row r) { return r.total.cost.ByteRate(CostedMs(r)).value_or(NAN) / 1e9; },
      "The main memory bandwidth that it achieved on one device."},
     {"bound", Unit::kText, Bound,
      "What limits the op: compute or memory. Communication and transfers are named as such, and "
      "have no roof."},
     {"efficiency", Unit::kFraction, [](Row r) { return r.total.cost.Efficiency(); },
      "The least time that the peaks allow, divided by its measured time. Null if that would be "
      "above 1, or is in doubt."},
     {"saving_ms", Unit::kMs, [](Row r) { return r.total.cost.Saving(); },
      "The time that it would save at an efficiency of 1, summed over devices."},
     {"step_saving_ms", Unit::kMs, StepSaving,
      "The time that it would save at an efficiency of 1, on one device in a steady step."}}};

struct StepRow : CostTotal {
  std::string_view host;
  std::string_view kind;
  int64_t number = 0;
  std::string_view phase;
  std::optional<double> flop_utilization;
  std::optional<double> bandwidth_utilization;
};

const Schema<StepRow> kSteps{
    "steps",
    "One row for each host and step. Figures are means over the host's devices.",
    {{"host", Unit::kText, &StepRow::host, kHostMeaning},
     {"kind", Unit::kText, &StepRow::kind, "The step's kind."},
     {"step", Unit::kInteger, &StepRow::number, "The step's number."},
     {"phase", Unit::kText, &StepRow::phase, "The step's phase."},
     {"flops", Unit::kFlops, &CostTotal::flops, "The FLOPs of the ops whose cost is known."},
     {"bytes", Unit::kBytes, &CostTotal::bytes,
      "The memory traffic of the ops whose cost is known."},
     {"flop_utilization", Unit::kFraction, &StepRow::flop_utilization,
      "The FLOP rate as a share of the 16-bit peak, during the step without its gap."},
     {"bandwidth_utilization", Unit::kFraction, &StepRow::bandwidth_utilization,
      "The main memory traffic as a share of the peak bandwidth, during the step without its "
      "gap."}}};

struct PeakRow {
  std::string_view precision;
  double flops;
  const Peaks* peaks;
};

const Schema<PeakRow> kPeaks =
    Schema<PeakRow>(
        "peaks", "The peak rates of one device, with one row for each precision.",
        {{"precision", Unit::kText, &PeakRow::precision,
          "The precision of a matrix product, or `vector` for every other op."},
         {"tflop_per_s", Unit::kNumber, [](const PeakRow& r) { return r.flops / 1e12; },
          "The peak FLOP rate at this precision."},
         {"gb_per_s", Unit::kNumber,
          [](const PeakRow& r) { return r.peaks->bandwidth > 0 ? r.peaks->bandwidth / 1e9 : NAN; },
          "The peak bandwidth of main memory."},
         {"ridge", Unit::kNumber, [](const PeakRow& r) { return r.flops / r.peaks->bandwidth; },
          "The FLOPs for each byte above which an op is limited by compute and not by memory."},
         {"source", Unit::kText, [](const PeakRow& r) { return std::string_view(r.peaks->source); },
          "Where the FLOP rate is from."}})
        .Indivisible();

std::vector<CostTotal> CostOfSteps(const Trace& trace, const std::vector<CostDoubt>& doubts,
                                   const std::vector<bool>& wanted) {
  std::vector<CostTotal> costs(trace.steps.size());
  const Peaks none;
  for (const Device& device : trace.devices) {
    const Work& work = device.work;
    const CostLevels levels(trace, work);
    for (size_t item = 0; device.times_steps() && item < work.size(); ++item) {
      if (work.step[item] == kNone || !wanted[work.step[item]]) continue;
      const Label& label = trace.label(work.event[item]);
      if (label.op == kNone || levels[item] != CostLevel::kOwn) continue;
      CostTotal cost = CostTotal::Of(trace, label, none, AddsCost(trace, work, item) ? 1 : 0,
                                     trace.events.duration[work.event[item]]);
      cost.DropDoubted(doubts[label.op]);
      for (StepId step = work.step[item]; step != kNone; step = trace.steps[step].outer)
        costs[step].Add(cost);
    }
  }
  return costs;
}

struct Costs {
  OpTotals ops;
  TableOf<kSteps> steps;
};

class Roofline : public SummingAnalysis<Costs> {
 public:
  using SummingAnalysis::SummingAnalysis;

  Summary Summarize(const Trace& trace) const {
    Summary summary{{trace, steps_, {.by_shape = true, .peaks = peaks_}}};
    const Peaks& peaks = summary.ops.peaks();
    const auto devices_in = [&](size_t step) {
      return std::ranges::count_if(trace.devices, [&](const Device& device) {
        return device.times_steps() && device.step_windows[step].exists();
      });
    };
    std::vector<bool> listed(trace.steps.size());
    const size_t most = RowsWanted(request_);
    for (size_t i = 0, candidates = 0; i < listed.size(); ++i) {
      if (!steps_.Keeps(trace.steps[i]) || devices_in(i) == 0) continue;
      listed[i] = candidates++ < most;
      if (!listed[i]) summary.steps.NoteLeftOut(1);
    }
    const std::vector<CostTotal> costs =
        CostOfSteps(trace, summary.ops.doubts(), WithInnerSteps(trace, listed));
    for (size_t i = 0; i < costs.size(); ++i) {
      if (!listed[i]) continue;
      const Step& step = trace.steps[i];
      CostTotal mean;
      mean.Add(costs[i], 1 / static_cast<double>(devices_in(i)));
      const double ms = ToMs(step.time.duration());
      summary.steps.Append({mean, trace.host, step.kind, step.number, NameOf(step.phase),
                            mean.FlopUtilization(ms, peaks), mean.BandwidthUtilization(ms, peaks)});
    }
    return summary;
  }

  void Finish(Result& result) {
    std::vector<OpRow> rows = merged_.ops.Rows();
    std::erase_if(rows, [&](Row r) {
      return !text_.KeepsAny(
          {r.key.name, r.key.program.name, r.key.category, r.key.scope, r.key.source});
    });
    if (std::ranges::none_of(rows, [](Row r) {
          return r.total.cost.flops || r.total.cost.bytes || r.total.cost.refuted_ms > 0;
        }))
      rows.clear();
    SortLargestFirst(
        rows, [](Row r) { return std::tuple(StepSaving(r), r.total.cost.Saving(), r.total.self); });
    const Peaks& peaks = merged_.ops.peaks();
    TableOf<kPeaks> roofs;
    for (size_t i = 0; i < peaks.flops.size(); ++i) {
      if (peaks.flops[i] > 0)
        roofs.Append(
            {i == 0 ? "vector" : NameOf(static_cast<Precision>(i)), peaks.flops[i], &peaks});
    }
    result.tables = {kRoofline.Fill(rows), std::move(merged_.steps), std::move(roofs)};
    WarnIfUncosted(merged_.ops, result.caveats);
    result.caveats.Add("cost-estimated",
                       "Some efficiencies rest on an estimate or on a kernel's own claim, and may "
                       "be too high or too low. The `basis` column tells which.",
                       std::ranges::count_if(rows, [](Row r) {
                         return r.total.basis != Basis::kCounted && r.total.cost.Efficiency();
                       }));
    WarnIfRatesWithheld(merged_.ops, result.caveats);
    WarnIfNoPeaks(merged_.ops, result.caveats);
    WarnIfConcurrent(merged_.ops, result.caveats);
  }

 private:
  PeakFinder peaks_{request_};
};

}  // namespace

Command DeclareRoofline() {
  return {"roofline",
          "Each op against the device's peaks: what bounds it, and what it could save.",
          {FilterOption("Only ops with this text, in any case, in their name, program, category, "
                        "scope or source."),
           kPeakFlopsOption, kPeakBandwidthOption},
          {kRoofline.spec(), kSteps.spec(), kPeaks.spec()},
          Start<Roofline>};
}

}  // namespace stepscope

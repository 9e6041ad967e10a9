#include "analysis/events/tpu_kernels.h"

#include "analysis/common/rows.h"
#include "trace/event_arguments.h"

namespace stepscope {
namespace {

using KernelRow = Keyed<TpuKernelKey, TpuKernel>;

struct UnitRow {
  TpuKernelKey key;
  std::string_view unit;
  double occupancy;
};

template <typename Row>
Schema<Row>::Fields KeyFields() {
  return {{"op", Unit::kText, [](const Row& r) { return std::string_view(r.key.op); },
           "The custom call."},
          {"program", Unit::kText, [](const Row& r) { return std::string_view(r.key.program); },
           "The compiled program that holds it.", kDetail}};
}

PicoSum InStages(const TpuKernel& kernel) { return kernel.wait_in + kernel.run + kernel.wait_out; }

// A kernel without a pipeline records no stages, and its waits are not known to be zero.
auto Stage(PicoSum TpuKernel::*stage) {
  return [stage](const KernelRow& r) {
    return InStages(r) > 0 ? std::optional(r.*stage) : std::nullopt;
  };
}

const Schema<KernelRow> kKernels{
    "tpu_kernels",
    "One row for each Pallas or other custom TPU kernel that was traced inside, most time first.",
    KeyFields<KernelRow>(),
    {{"count", Unit::kInteger, &TpuKernel::count, "Its executions on all devices."},
     {"time_ms", Unit::kMs, &TpuKernel::time, "Their time."},
     {"wait_in_ms", Unit::kMs, Stage(&TpuKernel::wait_in),
      "The part in which it waited for its input."},
     {"run_ms", Unit::kMs, Stage(&TpuKernel::run), "The part in which its body ran."},
     {"wait_out_ms", Unit::kMs, Stage(&TpuKernel::wait_out),
      "The part in which it waited for its output to be written."},
     {"wait_share", Unit::kFraction,
      [](const KernelRow& r) {
        return InStages(r) > 0 ? ToMs(r.wait_in + r.wait_out) / ToMs(r.time) : NAN;
      },
      "Both waits, as a share of its time. If it is large, memory limits the kernel."},
     {"spills", Unit::kNumber, &TpuKernel::spills,
      "Vector registers that it stored for lack of room."},
     {"fills", Unit::kNumber, &TpuKernel::fills, "Those that it loaded again.", kDetail}}};

const Schema<UnitRow> kUnits{
    "tpu_kernel_units",
    "One row for each such kernel and unit of the core.",
    KeyFields<UnitRow>(),
    {{"unit", Unit::kText, &UnitRow::unit, "Such as MXU or Vector ALU."},
     {"occupancy", Unit::kFraction, &UnitRow::occupancy,
      "The share of the unit's instruction slots that the compiler filled, as a mean over the "
      "kernel's time. It is not a measured rate."}}};

PicoSum TpuKernel::*StageNamed(std::string_view name) {
  if (name == "ep_wait_in") return &TpuKernel::wait_in;
  if (name == "ep_wait_out") return &TpuKernel::wait_out;
  return name == "ep_run_kernel" ? &TpuKernel::run : nullptr;
}

class KernelFinder {
 public:
  KernelFinder(const Trace& trace, const SelectedSteps& selected, const Track& ops,
               TpuKernels& kernels)
      : trace_(trace), selected_(selected), ops_(ops), kernels_(kernels) {}

  void ReadStages(const Track& track) {
    std::vector<EventId> open;
    for (EventId event = track.first; event < track.end; ++event) {
      const auto stage = StageNamed(trace_.label(event).name);
      TpuKernel* kernel = stage == nullptr ? nullptr : KernelAt(event);
      if (kernel == nullptr) continue;
      const TimeRange time = trace_.events.time(event);
      while (!open.empty() &&
             trace_.events.time(open.back()).end < std::max(time.end, time.start + 1))
        open.pop_back();
      kernel->*stage += time.duration();
      // A pipeline in the body of another has stages of its own, and only the innermost count.
      if (!open.empty()) kernel->*StageNamed(trace_.label(open.back()).name) -= time.duration();
      open.push_back(event);
    }
  }

  void ReadSamples(const Track& track) {
    // Going backwards tells when each unit's next sample is.
    HashMap<std::string_view, Picos> next_starts;
    for (EventId event = track.end; event-- > track.first;) {
      const std::string_view unit = trace_.label(event).name;
      const TimeRange time = trace_.events.time(event);
      const Picos next =
          std::exchange(next_starts.try_emplace(unit, kTimeLimit).first.value(), time.start);
      const EventArguments arguments(trace_, event);
      const auto [percent, spills, fills] = std::tuple(
          arguments.Number("% util"), arguments.Number("spills"), arguments.Number("fills"));
      TpuKernel* kernel = percent || spills || fills ? KernelAt(event) : nullptr;
      if (kernel == nullptr) continue;
      kernel->spills += spills.value_or(0);
      kernel->fills += fills.value_or(0);
      if (!percent) continue;
      const Picos end =
          std::min(time.duration() > 0 ? time.end : next, trace_.events.time(OpAt(event)).end);
      TpuKernel::Occupancy& occupancy = kernel->units[std::string(unit)];
      occupancy.weighted += *percent / 100 * ToMs(end - time.start);
      occupancy.sampled_ms += ToMs(end - time.start);
    }
  }

 private:
  EventId OpAt(EventId inner) const {
    return trace_.At(trace_.TrackOf(ops_.first), trace_.events.start[inner]);
  }

  // Null if the event lies in no op that is selected.
  TpuKernel* KernelAt(EventId inner) {
    const EventId event = OpAt(inner);
    if (event == kNone || trace_.label(event).op == kNone || !selected_.HasEvent(ops_, event) ||
        trace_.events.time(event).end == trace_.events.start[inner])
      return nullptr;
    const Op& op = trace_.ops[trace_.label(event).op];
    if (op.control_flow) return nullptr;
    TpuKernel& kernel = kernels_[{KeyOf(trace_, op.program).name, std::string(op.name)}];
    if (counted_.insert(event).second) {
      ++kernel.count;
      kernel.time += trace_.events.duration[event];
    }
    return &kernel;
  }

  const Trace& trace_;
  const SelectedSteps& selected_;
  const Track& ops_;
  TpuKernels& kernels_;
  HashSet<EventId> counted_;
};

}  // namespace

TpuKernels FindTpuKernels(const Trace& trace, const SelectedSteps& selected) {
  TpuKernels kernels;
  for (DeviceId id = 0; id < trace.devices.size(); ++id) {
    const Track* ops = trace.FindTrack(id, TrackKind::kOps);
    if (trace.devices[id].kind != DeviceKind::kTpu || ops == nullptr) continue;
    KernelFinder finder(trace, selected, *ops, kernels);
    for (const Track& track : trace.tracks) {
      if (track.device != id || track.kind != TrackKind::kOther) continue;
      track.holds_counters ? finder.ReadSamples(track) : finder.ReadStages(track);
    }
  }
  return kernels;
}

std::vector<const TableSpec*> TpuKernelSpecs() { return {kKernels.spec(), kUnits.spec()}; }

std::vector<Table> TpuKernelTables(const TpuKernels& kernels) {
  std::vector<KernelRow> rows = KeyedRows(kernels);
  SortLargestFirst(rows, &TpuKernel::time);
  std::vector<UnitRow> units;
  for (const KernelRow& row : rows) {
    for (const auto& [unit, occupancy] : row.units)
      units.push_back({row.key, unit, occupancy.weighted / occupancy.sampled_ms});
  }
  return {kKernels.Fill(rows), kUnits.Fill(units)};
}

}  // namespace stepscope

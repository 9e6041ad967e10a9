#include <map>

#include "analysis/analysis.h"
#include "analysis/common/rows.h"
#include "analysis/events/tpu_kernels.h"
#include "trace/event_arguments.h"

namespace stepscope {
namespace {

struct Reading {
  std::string_view host;
  std::string_view device;
  std::string_view sample;
  std::string_view name;
  double value = 0;
  std::string detail;
  double peak = 0;
};

const Schema<Reading>::Fields kSampleFields{
    {"host", Unit::kText, &Reading::host, kHostMeaning},
    {"device", Unit::kText, &Reading::device, "The device that was sampled."},
    {"sample", Unit::kText, &Reading::sample,
     "The line that holds it: a kernel or a window of time."}};

const Schema<Reading> kCounters{
    "counters",
    "One row for each hardware counter that was read.",
    kSampleFields,
    {{"counter", Unit::kText, &Reading::name, "The counter's name."},
     {"value", Unit::kNumber, &Reading::value, "The counter's value, as recorded."},
     {"description", Unit::kText, &Reading::detail,
      "What the counter counts, as the profile describes it."}}};

const Schema<Reading> kUnits{
    "units",
    "How busy each unit of a TensorCore was, on TPU v6e and v7x.",
    kSampleFields,
    {{"core", Unit::kText, &Reading::detail, "The die, on a chip with two."},
     {"unit", Unit::kText, &Reading::name, "The unit's name."},
     {"achieved", Unit::kNumber, &Reading::value,
      "The instructions that the unit ran, or the cycles in which it was busy."},
     {"peak", Unit::kNumber, &Reading::peak, "The most that the sample's cycles allow."},
     {"utilization", Unit::kFraction, [](const Reading& r) { return r.value / r.peak; },
      "achieved divided by peak."}}};

struct Term {
  std::string_view counter;  // The start of its name, after "COUNT_".
  double weight;
};

struct ChipUnit {
  std::string_view name;
  double per_cycle;
  std::vector<Term> terms;
};

const std::vector<ChipUnit> kChipUnits{
    {"matrix units busy", 1, {{"MXU_BUSY_1", 0.5}, {"MXU_BUSY_2", 1}}},
    {"matrix multiplies",
     2,
     {{"MATMUL_LMR_BF16", 4},
      {"MATMUL_LMR_I", 2},
      {"MATMUL_VREG_F32", 4},
      {"MATMUL_VREG_BF16", 8},
      {"MATMUL_VREG_F8", 8},
      {"MATMUL_VREG_I", 8}}},
    {"matrix pushes", 2, {{"MATPUSH_CYCLES", 1}}},
    {"vector ALUs", 4, {{"VECTOR_ALU_INSTRUCTION", 1}}},
    {"vector loads", 2, {{"VLD_INSTRUCTION", 1}}},
    {"vector stores", 1, {{"VST_INSTRUCTION", 1}}},
    {"scalar unit", 2, {{"SCALAR_ALU_INSTRUCTION", 1}}},
    {"cross-lane units busy", 1, {{"XLU_BUSY_1", 0.5}, {"XLU_BUSY_2", 1}}}};

std::vector<Reading> UnitsOf(std::span<const Reading> sample) {
  struct Core {
    double cycles = 0;
    double throttled_cycles = 0;  // A v7x counts the cycles that it skips too.
    std::map<std::string, double> counts;
  };
  std::map<std::string, Core> cores;
  for (const Reading& reading : sample) {
    const std::string name = Lowercase(reading.name);
    const size_t die = name.find("_die");
    Core& core = cores[die == std::string::npos ? "" : name.substr(die + 4, 1)];
    if (Contains(name, "_tc_throttle_") && name.ends_with("_cycle_count"))
      core.throttled_cycles += reading.value;
    if (!Contains(name, "_tcs_")) continue;
    const std::string counter(AfterLast(name, "unprivileged_count_"));
    (counter == "cycles" ? core.cycles : core.counts[counter]) += reading.value;
  }
  std::vector<Reading> rows;
  for (const auto& [die, core] : cores) {
    const double cycles = core.throttled_cycles > 0 ? core.throttled_cycles : core.cycles;
    for (const ChipUnit& unit : kChipUnits) {
      std::optional<double> achieved;
      for (const auto& [counter, value] : core.counts) {
        for (const Term& term : unit.terms) {
          if (counter.starts_with(Lowercase(term.counter)))
            achieved = achieved.value_or(0) + value * term.weight;
        }
      }
      if (achieved && cycles > 0)
        rows.push_back({sample[0].host, sample[0].device, sample[0].sample, unit.name, *achieved,
                        die, cycles * unit.per_cycle});
    }
  }
  return rows;
}

struct SensorRow {
  std::string_view host;
  std::string_view device;
  const Sensor* sensor;
  std::optional<double> mean;
  double min = INFINITY;
  double max = -INFINITY;
};

const Schema<SensorRow> kSensors{
    "sensors",
    "One row for each sensor of power, temperature or throttling that a device logged.",
    {{"host", Unit::kText, &SensorRow::host, kHostMeaning},
     {"device", Unit::kText, &SensorRow::device, "The device that logged it."},
     {"sensor", Unit::kText, [](auto& r) { return std::string_view(r.sensor->name); },
      "Its name, as recorded."},
     {"unit", Unit::kText,
      [](auto& r) {
        return std::array<std::string_view, 3>{"W", "C", "%"}[static_cast<size_t>(r.sensor->kind)];
      },
      "W for power, C for temperature, or % for the share of cycles that throttling skipped."},
     {"mean", Unit::kNumber, &SensorRow::mean, "Its mean over time."},
     {"min", Unit::kNumber, &SensorRow::min, "Its lowest reading."},
     {"max", Unit::kNumber, &SensorRow::max, "Its highest."}}};

SensorRow Describe(const Trace& trace, const Sensor& sensor, const IntervalSet* chosen) {
  SensorRow row{trace.host, trace.devices[sensor.device].name, &sensor};
  double sum = 0;
  double covered = 0;
  for (const auto& [time, value] : sensor.readings) {
    const double length = ToMs(chosen == nullptr ? time.duration() : chosen->Covered(time));
    if (chosen != nullptr && length == 0) continue;
    sum += value * length;
    covered += length;
    row.min = std::min(row.min, value);
    row.max = std::max(row.max, value);
  }
  row.mean = sum / covered;
  return row;
}

struct Readings {
  TableOf<kCounters> counters;
  TableOf<kUnits> units;
  TableOf<kSensors> sensors;
  TpuKernels kernels;
};

class Counters : public SummingAnalysis<Readings> {
 public:
  using SummingAnalysis::SummingAnalysis;

  Summary Summarize(const Trace& trace) const {
    const SelectedSteps selected(trace, steps_);
    Summary summary{.kernels = FindTpuKernels(trace, selected)};
    for (const Sensor& sensor : trace.sensors) {
      if (text_.KeepsAny({sensor.name}))
        summary.sensors.Append(
            Describe(trace, sensor, steps_.active() ? &selected.OnDevice(sensor.device) : nullptr));
    }
    for (const Track& track : trace.tracks) {
      std::vector<Reading> sample;
      for (EventId event = track.first; track.device != kNone && event < track.end; ++event) {
        if (trace.label(event).role != Role::kOther || !selected.HasEvent(track, event)) continue;
        const EventArguments arguments(trace, event);
        if (const std::optional<double> value = arguments.Number("counter_value")) {
          sample.push_back({trace.host, trace.devices[track.device].name, track.name,
                            trace.label(event).name, *value,
                            arguments.Text("performance_counter_description")});
        }
      }
      for (const Reading& unit : UnitsOf(sample)) summary.units.Append(unit);
      for (const Reading& reading : sample) {
        if (text_.KeepsAny({reading.name})) summary.counters.Append(reading);
      }
    }
    return summary;
  }

  void Finish(Result& result) {
    result.tables = {std::move(merged_.counters), std::move(merged_.units),
                     std::move(merged_.sensors)};
    for (Table& table : TpuKernelTables(merged_.kernels)) result.tables.push_back(std::move(table));
    result.caveats.Add(
        "no-counters",
        steps_.Absence("No hardware counter is in the profile. Set tpu_perf_counters or "
                       "gpu_pm_sample_counters in the profiler's advanced_configuration."),
        std::ranges::any_of(result.tables, &Table::rows) ? 0 : 1);
  }
};

}  // namespace

Command DeclareCounters() {
  std::vector tables{kCounters.spec(), kUnits.spec(), kSensors.spec()};
  for (const TableSpec* spec : TpuKernelSpecs()) tables.push_back(spec);
  return {
      .name = "counters",
      .summary = "Hardware counters, power and heat, and what a TPU's units do in custom kernels.",
      .options = {FilterOption("Only counters with this text, in any case, in their name.")},
      .tables = tables,
      .work = Start<Counters>,
      .reads = WithArguments,
      .screen = {.tables = tables.size(), .defaults = {{"top", "30"}}}};
}

}  // namespace stepscope

#include "analysis/analysis.h"
#include "analysis/common/breakdown.h"
#include "analysis/common/first_rows.h"
#include "analysis/common/rows.h"

namespace stepscope {
namespace {

struct StepRow {
  std::string_view host;
  std::string_view device;
  std::string_view kind;
  int64_t number = 0;
  std::string_view phase;
  double start = 0;
  double duration = 0;
  std::optional<double> gap;
  std::optional<Breakdown> parts;
  std::string start_unix_ns;
  std::optional<double> marker;
  Batch batch;
};

auto OfBatch(std::optional<int64_t> Batch::*count) {
  return [count](const StepRow& row) { return row.batch.*count; };
}

auto Part(double Breakdown::*part) {
  return [part](const StepRow& row) {
    return row.parts ? std::optional(*row.parts.*part) : std::nullopt;
  };
}

const Schema<StepRow>::Fields kBreakdownFields{
    {"compute_ms", Unit::kMs, Part(&Breakdown::compute), "Time in which the device computes."},
    {"communication_ms", Unit::kMs, Part(&Breakdown::communication),
     "Time in which the device communicates and does not compute."},
    {"copy_ms", Unit::kMs, Part(&Breakdown::copy),
     "Time in which the device only copies or fills memory."},
    {"input_ms", Unit::kMs, Part(&Breakdown::input), "Time in which the device waits for a batch."},
    {"compile_ms", Unit::kMs, Part(&Breakdown::compile),
     "Time in which the device is idle while the host traces or compiles."},
    {"other_ms", Unit::kMs, Part(&Breakdown::other),
     "Time in which the device is idle for any other reason, or runs work of an unknown kind."},
    {"hidden_communication_ms", Unit::kMs, Part(&Breakdown::hidden_communication),
     "Communication that compute overlaps. It is not one of the six parts.", kDetail},
    {"idle_ms", Unit::kMs, Part(&Breakdown::idle),
     "Time in which the device runs nothing. It is not one of the six parts.", kDetail},
    {"start_ms", Unit::kMs, &StepRow::start, "The step's start, from the host's first event.",
     kDetail},
    {"start_unix_ns", Unit::kText, &StepRow::start_unix_ns,
     "The step's start on the host's wall clock, for comparing hosts. Null if that clock was not "
     "recorded.",
     kDetail},
};

const Schema<StepRow> kSteps{
    "steps",
    "One row for each host and step. The six parts from compute_ms to other_ms add up to "
    "duration_ms.",
    {{"host", Unit::kText, &StepRow::host, kHostMeaning},
     {"kind", Unit::kText, &StepRow::kind,
      "The marker's name, or the program's if inferred. For a server: prefill, decode or mixed."},
     {"step", Unit::kInteger, &StepRow::number, "The marker's number, or a count from 0."},
     {"phase", Unit::kText, &StepRow::phase, "warmup, steady, or partial if the capture cut it."},
     {"requests", Unit::kInteger, OfBatch(&Batch::requests), "The requests in a server's step."},
     {"tokens", Unit::kInteger, OfBatch(&Batch::tokens), "The tokens that it computes."},
     {"kv_tokens", Unit::kInteger, OfBatch(&Batch::kv_tokens),
      "The tokens that it attends to, cached or new."},
     {"duration_ms", Unit::kMs, &StepRow::duration, "The step's length."},
     {"gap_ms", Unit::kMs, &StepRow::gap, "The time from the step's end to the next step's start."},
     {"marker_ms", Unit::kMs, &StepRow::marker,
      "The length of the host's marker, even where the step is timed by its device work.", kDetail},
     {"device", Unit::kText, &StepRow::device,
      "The slowest device, whose parts these are. Null if a host marker times the step: the parts "
      "are then the mean over devices.",
      kDetail}},
    kBreakdownFields};

const Schema<StepRow> kDeviceSteps{
    "device_steps",
    "One row for each step and each device that took part in it.",
    {{"host", Unit::kText, &StepRow::host, kHostMeaning},
     {"device", Unit::kText, &StepRow::device, "The device."},
     {"kind", Unit::kText, &StepRow::kind, "The step's kind."},
     {"step", Unit::kInteger, &StepRow::number, "The step's number."},
     {"phase", Unit::kText, &StepRow::phase, "The step's phase."},
     {"duration_ms", Unit::kMs, &StepRow::duration, "The step's length on this device."}},
    kBreakdownFields};

struct StepTables {
  TableOf<kSteps> steps;
  TableOf<kDeviceSteps> device_steps;
};

class Steps : public SummingAnalysis<StepTables> {
 public:
  using SummingAnalysis::SummingAnalysis;

  Summary Summarize(const Trace& trace) const {
    StepBreakdowns breakdowns(trace);
    Summary summary;
    const FirstRows first(request_);
    for (size_t i = 0; i < trace.steps.size(); ++i) {
      const Step& step = trace.steps[i];
      if (!steps_.Keeps(step)) continue;
      const auto row = [&](DeviceId device, TimeRange time, std::optional<Breakdown> parts) {
        return StepRow{
            trace.host,
            device == kNone ? "" : trace.devices[device].name,
            step.kind,
            step.number,
            NameOf(step.phase),
            ToMs(time.start - trace.extent.start),
            ToMs(time.duration()),
            step.gap ? std::optional(ToMs(*step.gap)) : std::nullopt,
            parts,
            trace.origin_unix_ns ? std::to_string(*trace.origin_unix_ns + time.start / kNanosecond)
                                 : "",
            step.marker.exists() ? std::optional(ToMs(step.marker.duration())) : std::nullopt,
            step.batch.value_or(Batch())};
      };
      first.Append(summary.steps,
                   [&] { return row(step.timed_by, step.time, breakdowns.Of(step, step.time)); });
      for (DeviceId id = 0; id < trace.devices.size(); ++id) {
        const TimeRange window = trace.devices[id].step_windows[i];
        if (!window.exists()) continue;
        first.Append(summary.device_steps,
                     [&] { return row(id, window, breakdowns.On(id, window)); });
      }
    }
    return summary;
  }

  void Finish(Result& result) {
    if (merged_.steps.rows() == 0 && !steps_.active())
      result.caveats.Add("no-steps", kNoStepsMessage);
    result.tables.push_back(std::move(merged_.steps));
    result.tables.push_back(std::move(merged_.device_steps));
  }
};

}  // namespace

Command DeclareSteps() {
  return {"steps",
          "Each step's time and where it went, by host and by device.",
          {},
          {kSteps.spec(), kDeviceSteps.spec()},
          Start<Steps>};
}

}  // namespace stepscope

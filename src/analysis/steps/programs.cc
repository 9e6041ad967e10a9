#include <algorithm>
#include <cmath>
#include <limits>

#include "analysis/analysis.h"
#include "analysis/common/program_names.h"
#include "analysis/common/rows.h"

namespace stepscope {
namespace {

// Statistics of a program's executions, in a form that can be merged across hosts.
struct Durations {
  int64_t count = 0;
  PicoSum total = 0;
  Picos min = std::numeric_limits<Picos>::max();
  Picos max = 0;
  double squared_deviations = 0;

  double mean_ms() const { return ToMs(total) / static_cast<double>(count); }

  void Add(const Durations& more) {
    if (count > 0 && more.count > 0) {
      squared_deviations += std::pow(mean_ms() - more.mean_ms(), 2) * static_cast<double>(count) *
                            static_cast<double>(more.count) /
                            static_cast<double>(count + more.count);
    }
    squared_deviations += more.squared_deviations;
    count += more.count;
    total += more.total;
    min = std::min(min, more.min);
    max = std::max(max, more.max);
  }
};

struct ProgramRow {
  ProgramKey program;
  Durations all;
  Durations steady;
  Durations warmup;
  int64_t devices = 0;
  bool compiled = false;
  bool autotuning = false;
  double share = 0;

  void Add(const ProgramRow& more) {
    all.Add(more.all);
    steady.Add(more.steady);
    warmup.Add(more.warmup);
    devices += more.devices;
    compiled = compiled || more.compiled;
    autotuning = autotuning || more.autotuning;
  }
};

template <Picos Durations::*bound>
std::optional<double> SteadyBound(const ProgramRow& row) {
  return row.steady.count > 0 ? std::optional(ToMs(row.steady.*bound)) : std::nullopt;
}

std::optional<double> SteadyDeviation(const ProgramRow& row) {
  if (row.steady.count < 2) return std::nullopt;
  return std::sqrt(row.steady.squared_deviations / static_cast<double>(row.steady.count - 1));
}

using Row = const ProgramRow&;
const Schema<ProgramRow> kPrograms{
    "programs",
    "One row for each compiled program that ran, most steady time first. An execution lasts from "
    "its first work on a device to its last, and executions are summed over devices.",
    {{"program", Unit::kText, [](Row r) { return std::string_view(r.program.name); },
      "The program's name."},
     {"program_id", Unit::kText, [](Row r) { return std::string_view(r.program.id); },
      "Tells programs of one name apart. Null if hosts number it differently."},
     {"runs", Unit::kInteger, [](Row r) { return r.all.count; },
      "The number of executions, in all phases."},
     {"steady_runs", Unit::kInteger, [](Row r) { return r.steady.count; },
      "The number of executions that are neither warm-up nor cut by the capture's edge."},
     {"total_ms", Unit::kMs, [](Row r) { return ToMs(r.all.total); },
      "The time of all executions."},
     {"steady_ms", Unit::kMs, [](Row r) { return ToMs(r.steady.total); },
      "The time of the steady executions."},
     {"share", Unit::kFraction, &ProgramRow::share, "Its share of all programs' steady time."},
     {"mean_ms", Unit::kMs, [](Row r) { return r.steady.mean_ms(); }, "The mean steady execution."},
     {"min_ms", Unit::kMs, SteadyBound<&Durations::min>, "The shortest steady execution."},
     {"max_ms", Unit::kMs, SteadyBound<&Durations::max>, "The longest steady execution."},
     {"stddev_ms", Unit::kMs, SteadyDeviation,
      "The sample standard deviation of the steady executions.", kDetail},
     {"warmup_runs", Unit::kInteger, [](Row r) { return r.warmup.count; },
      "The number of warm-up executions.", kDetail},
     {"warmup_ms", Unit::kMs, [](Row r) { return ToMs(r.warmup.total); },
      "The time of the warm-up executions.", kDetail},
     {"devices", Unit::kInteger, &ProgramRow::devices, "The number of devices that ran it.",
      kDetail},
     {"compiled", Unit::kFlag, &ProgramRow::compiled, "Whether its compilation was captured.",
      kDetail}}};

const Schema<ProgramRow> kAutotuning{
    "autotuning",
    "Candidates that XLA timed while it compiled. They are in no other figure of this analysis.",
    {{"program", Unit::kText, [](Row r) { return std::string_view(r.program.name); },
      "The candidate's name."},
     {"runs", Unit::kInteger, [](Row r) { return r.all.count; },
      "The number of executions on all devices."},
     {"total_ms", Unit::kMs, [](Row r) { return ToMs(r.all.total); },
      "The time of those executions."}}};

class Programs : public Analysis {
 public:
  using Summary = std::vector<ProgramRow>;

  using Analysis::Analysis;

  Summary Summarize(const Trace& trace) const {
    const SelectedSteps selected(trace, steps_);
    Summary rows(trace.programs.size());
    for (const Device& device : trace.devices) {
      std::vector<bool> ran_here(rows.size());
      for (const Execution& execution : device.executions) {
        if (!selected.Has(execution.step)) continue;
        ProgramRow& row = rows[execution.program];
        const Picos duration = execution.time.duration();
        const Durations one{1, duration, duration, duration};
        row.all.Add(one);
        if (execution.phase == Phase::kSteady) row.steady.Add(one);
        if (execution.phase == Phase::kWarmup) row.warmup.Add(one);
        if (!ran_here[execution.program]) ++row.devices;
        ran_here[execution.program] = true;
      }
    }
    for (ProgramId id = 0; id < rows.size(); ++id) {
      rows[id].program = KeyOf(trace, id);
      rows[id].autotuning = trace.programs[id].autotuning;
      rows[id].compiled = trace.programs[id].compiled_in_capture;
    }
    return rows;
  }

  void Merge(const Summary& rows) {
    for (const ProgramRow& row : rows) {
      if (row.all.count > 0) by_key_[row.program].Add(row);
    }
    pairing_.AddHost(Collect(rows, &ProgramRow::program));
  }

  void Finish(Result& result) {
    std::map<ProgramKey, ProgramRow> paired;
    std::vector<ProgramRow> candidates;
    for (auto& [key, row] : by_key_) {
      row.program = key;
      if (row.autotuning) {
        candidates.push_back(row);
      } else {
        paired[pairing_.Paired(key)].Add(row);
      }
    }
    SortLargestFirst(candidates, [](Row r) { return r.all.total; });
    const bool any_steady =
        std::ranges::any_of(paired, [](auto& entry) { return entry.second.steady.count > 0; });
    std::vector<ProgramRow> rows;
    PicoSum steady_time = 0;
    for (auto& [key, row] : paired) {
      row.program = key;
      if (!any_steady) row.steady = row.all;
      steady_time += row.steady.total;
      rows.push_back(row);
    }
    for (ProgramRow& row : rows) row.share = ToMs(row.steady.total) / ToMs(steady_time);
    SortLargestFirst(rows, [](Row r) { return std::pair(r.steady.total, r.all.total); });
    if (rows.empty()) {
      result.caveats.Add(
          "no-programs",
          steps_.Absence("No compiled program ran in the capture. `ops` and `kernels` cover work "
                         "that was run op by op."));
    } else if (!any_steady) {
      result.caveats.Add("no-steady-runs",
                         "Every run is warm-up or cut, so all are counted as steady. Capture a "
                         "later or longer window for typical times.");
    }
    result.tables.push_back(kPrograms.Fill(rows));
    result.tables.push_back(kAutotuning.Fill(candidates));
    pairing_.WarnIfInDoubt(result.caveats);
  }

 private:
  ProgramPairing pairing_;
  std::map<ProgramKey, ProgramRow> by_key_;
};

}  // namespace

Command DeclarePrograms() {
  return {"programs",
          "Compiled programs, with their executions and time.",
          {},
          {kPrograms.spec(), kAutotuning.spec()},
          Start<Programs>};
}

}  // namespace stepscope

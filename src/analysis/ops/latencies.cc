#include <algorithm>
#include <map>
#include <set>

#include "analysis/analysis.h"
#include "analysis/common/modules.h"
#include "analysis/common/program_names.h"
#include "analysis/common/rows.h"

namespace stepscope {
namespace {

struct LatencyRow {
  std::string_view program;
  std::string_view id;
  std::string_view fingerprint;
  std::string_view instruction;
  double cost = 0;
};

const Schema<LatencyRow> kLatencies{
    "latencies",
    "One row for each instruction, the program with the most steady time first.",
    {{"program", Unit::kText, &LatencyRow::program, "The program's name."},
     {"program_id", Unit::kText, &LatencyRow::id,
      "The program's id. Null if hosts number it differently."},
     {"fingerprint", Unit::kText, &LatencyRow::fingerprint,
      "XLA's fingerprint of the program. If hosts disagree, the rows are given for each.", kDetail},
     {"instruction", Unit::kText, &LatencyRow::instruction,
      "The name that the instruction had when XLA scheduled it."},
     {"cost_ms", Unit::kMs, &LatencyRow::cost,
      "Its longest execution if it communicates, and otherwise its shortest, over all devices and "
      "steady executions of the program."}}};

struct Cost {
  Picos time = 0;
  bool communicates = false;
};

struct ProgramCosts {
  // By instruction: first in steady executions, and then in the others.
  std::array<std::map<std::string, Cost>, 2> costs;
  std::set<std::string> fingerprints;
  PicoSum steady_time = 0;

  // GCC 12 crashes if Boost.PFR counts the members of this struct.
  auto Tie() { return std::tie(costs, fingerprints, steady_time); }
  void Add(size_t phase, const std::string& name, Cost cost) {
    Picos& time = costs[phase].try_emplace(name, cost).first->second.time;
    time = cost.communicates ? std::max(time, cost.time) : std::min(time, cost.time);
  }
  void Add(const ProgramCosts& more) {
    for (size_t phase = 0; phase < costs.size(); ++phase) {
      for (const auto& [name, cost] : more.costs[phase]) Add(phase, name, cost);
    }
    fingerprints.insert(more.fingerprints.begin(), more.fingerprints.end());
    steady_time += more.steady_time;
  }
};

struct OpExecution {
  TimeRange time = TimeRange::Nothing();
  bool communicates = false;
  bool steady = false;
};

class Latencies : public Analysis {
 public:
  using Summary = std::map<ProgramKey, ProgramCosts>;

  using Analysis::Analysis;

  Summary Summarize(const Trace& trace) const {
    const SelectedSteps selected(trace, steps_);
    Modules modules(trace);
    std::vector<ProgramCosts> programs(trace.programs.size());
    const auto finish = [&](const Op& op, const OpExecution& execution) {
      if (!execution.time.exists()) return;
      const hlo::Instruction* instruction = modules.InstructionOf(op);
      const bool renamed = instruction != nullptr && !instruction->scheduling_name().empty();
      ProgramCosts& program = programs[op.program];
      program.Add(execution.steady ? 0 : 1,
                  std::string(renamed ? instruction->scheduling_name() : op.name),
                  {execution.time.duration(), execution.communicates});
      program.steady_time += execution.steady ? execution.time.duration() : 0;
    };
    for (const Device& device : trace.devices) {
      std::vector<OpExecution> open(trace.ops.size());
      for (size_t item = 0; item < device.work.size(); ++item) {
        const EventId event = device.work.event[item];
        const Label& label = trace.label(event);
        if (!selected.Has(device.work.step[item]) || label.op == kNone ||
            trace.ops[label.op].program == kNone || trace.ops[label.op].category == "runtime")
          continue;
        OpExecution& execution = open[label.op];
        if (device.work.BeginsOp(item))
          finish(trace.ops[label.op],
                 std::exchange(execution,
                               {.steady = IsSteady(trace, device, event, device.work.step[item])}));
        execution.time.Include(trace.events.time(event));
        execution.communicates =
            execution.communicates || label.activity == Activity::kCommunication;
      }
      for (OpId op = 0; op < open.size(); ++op) finish(trace.ops[op], open[op]);
    }
    Summary summary;
    for (ProgramId id = 0; id < programs.size(); ++id) {
      if (trace.programs[id].autotuning) continue;
      const hlo::Module* module = modules.Of(id);
      if (module != nullptr && !module->fingerprint().empty())
        programs[id].fingerprints.emplace(module->fingerprint());
      summary[KeyOf(trace, id)] = std::move(programs[id]);
    }
    return summary;
  }

  void Merge(Summary host) {
    pairing_.AddHost(Collect(host, &Summary::value_type::first));
    AddUp(merged_, std::move(host));
  }

  void Finish(Result& result) {
    Summary paired;
    for (const auto& [key, costs] : merged_) paired[pairing_.Paired(key)].Add(costs);
    std::vector<std::pair<ProgramKey, ProgramCosts>> programs(paired.begin(), paired.end());
    SortLargestFirst(programs, [](auto& r) { return r.second.steady_time; });
    // A first execution's collectives wait for connections, which would mislead the scheduler.
    const size_t phase = !programs.empty() && programs[0].second.costs[0].empty() ? 1 : 0;
    TableOf<kLatencies> table;
    for (auto& [key, program] : programs) {
      if (program.fingerprints.empty()) program.fingerprints.emplace();
      for (const std::string& fingerprint : program.fingerprints) {
        for (const auto& [name, cost] : program.costs[phase])
          table.Append({key.name, key.id, fingerprint, name, ToMs(cost.time)});
      }
    }
    result.caveats.Add("no-steady-runs", "No run is steady, so the costs come from first runs.",
                       phase == 1 && table.rows() > 0 ? 1 : 0);
    result.caveats.Add("no-programs", steps_.Absence("No compiled program ran in the capture."),
                       table.rows() == 0 ? 1 : 0);
    pairing_.WarnIfInDoubt(result.caveats);
    result.tables.push_back(std::move(table));
  }

 private:
  Summary merged_;
  ProgramPairing pairing_;
};

}  // namespace

Command DeclareLatencies() {
  return {.name = "latencies",
          .summary = "The cost of each instruction, as XLA's latency-hiding scheduler wants it.",
          .tables = {kLatencies.spec()},
          .work = Start<Latencies>,
          .is_raw = true};
}

}  // namespace stepscope

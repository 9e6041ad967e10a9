#include <fmt/core.h>

#include <algorithm>

#include "analysis/analysis.h"
#include "analysis/ops/hlo_view.h"
#include "analysis/ops/op_totals.h"
#include "base/error.h"
#include "hlo/describe.h"
#include "hlo/framework_name.h"
#include "hlo/text.h"

namespace stepscope {
namespace {

struct ProgramRow {
  ProgramKey key;
  int64_t instructions = 0;
  int64_t executions = 0;
  double total = 0;
  bool chosen = false;
};

const Schema<ProgramRow> kPrograms{
    "programs",
    "Every program whose HLO is in the profile, most time first.",
    {{"program", Unit::kText, [](const ProgramRow& r) { return std::string_view(r.key.name); },
      "The program's name."},
     {"program_id", Unit::kText, [](const ProgramRow& r) { return std::string_view(r.key.id); },
      "Tells programs of one name apart."},
     {"instructions", Unit::kInteger, &ProgramRow::instructions,
      "The number of instructions, including those inside fusions."},
     {"runs", Unit::kInteger, &ProgramRow::executions,
      "The number of executions, summed over devices."},
     {"total_ms", Unit::kMs, &ProgramRow::total, "The time of those executions."}}};

struct InstructionRow : hlo::Description {
  int64_t node;
  std::string_view name;
  std::string scope;
  std::string text;
  std::optional<Measured> time;
};

using Row = const InstructionRow&;
const Schema<InstructionRow> kInstructions{
    "instructions",
    "With --op, the instructions around that op. With only --program, every instruction that is "
    "not inside a fusion.",
    {{"instruction", Unit::kText, &InstructionRow::name, "The instruction's name."},
     {"node", Unit::kInteger, &InstructionRow::node,
      "Its number in the DOT graph, where node 12 is named n12.", kDetail},
     {"category", Unit::kText, &InstructionRow::category, "Its opcode or kind of fusion."},
     {"count", Unit::kInteger,
      [](Row r) { return r.time ? std::optional(r.time->count) : std::nullopt; },
      "Executions on all devices."},
     {"self_ms", Unit::kMs,
      [](Row r) { return r.time ? std::optional(r.time->self_ms) : std::nullopt; },
      "The self time of all its executions."},
     {"flops", Unit::kFlops, [](Row r) { return r.cost.flops; },
      "The FLOPs of one execution, counted from the HLO."},
     {"bytes", Unit::kBytes, [](Row r) { return r.cost.bytes; },
      "The memory traffic of one execution, counted from the HLO."},
     {"scope", Unit::kText, &InstructionRow::scope, "Its path in the model."},
     {"source", Unit::kText, &InstructionRow::source, "The file and line that made it."},
     {"text", Unit::kText, &InstructionRow::text, "The instruction in XLA's notation.", kDetail}}};

const auto kLines = DocumentSchema(
    "lines",
    "With --program or --op, the text or DOT that a terminal prints. Comments give executions "
    "and their mean time.");

const auto kProgram = TextOption("program", "NAME", "Print this program, by name or id.");
const auto kOp = TextOption("op", "NAME", "Print this instruction with its operands and users.");
const auto kDepth = IntegerOption("depth",
                                  "How many operands or users away from --op to go; the default is "
                                  "2. At most 300 instructions are shown.");
const auto kOpenFusions = FlagOption("open-fusions", "Show what is inside each fusion.");
const auto kDot = FlagOption("dot", "Print a Graphviz graph, coloured by time.");

class Hlo : public Analysis {
 public:
  struct Summary {
    std::vector<ProgramRow> programs;
    // The first host that has the program gives the HLO, and the others only add their times.
    std::map<ProgramKey, std::string> chosen_hlo;
    std::map<ProgramKey, TimesByName> times;
  };

  explicit Hlo(const Request& request) : Analysis(request) {
    if (op_.starts_with('%')) op_.erase(0, 1);
    if (op_.empty() && (dot_ || open_ || request.options.Has(kDepth)))
      throw UsageError("--dot, --depth and --open-fusions go with --op");
  }

  Summary Summarize(const Trace& trace) const {
    const SelectedSteps selected(trace, steps_);
    Summary summary;
    std::vector<ProgramRow> used(trace.programs.size());
    for (const Device& device : trace.devices) {
      for (const Execution& execution : device.executions) {
        if (!selected.Has(execution.step)) continue;
        ++used[execution.program].executions;
        used[execution.program].total += ToMs(execution.time.duration());
      }
    }
    for (ProgramId id = 0; id < used.size(); ++id) Add(trace.programs[id], used[id], summary);
    for (const Program& program : trace.unused_programs) Add(program, {}, summary);
    if (summary.chosen_hlo.empty()) return summary;
    for (const OpRow& row : OpTotals(trace, steps_, {}).Rows()) {
      if (!summary.chosen_hlo.contains(row.key.program)) continue;
      AddUp(summary.times[row.key.program][row.key.name], {row.total.count, ToMs(row.total.self)});
    }
    return summary;
  }

  void Merge(Summary host) {
    for (const ProgramRow& row : host.programs) {
      ProgramRow& merged = programs_[row.key];
      merged = {row.key, row.instructions, merged.executions + row.executions,
                merged.total + row.total, merged.chosen || row.chosen};
    }
    hlo_.merge(host.chosen_hlo);
    AddUp(times_, std::move(host.times));
  }

  void Finish(Result& result) {
    std::vector<ProgramRow> rows = ValuesOf(programs_);
    SortLargestFirst(rows, &ProgramRow::total);
    result.tables = {kPrograms.Fill(rows), Table(*kInstructions.spec()), Table(*kLines.spec())};
    result.caveats.Add(
        "hlo-missing",
        "The profile holds no HLO. Capture with enable_hlo_proto on, or with `stepscope record`.",
        rows.empty() ? 1 : 0);
    if (rows.empty() || (program_.empty() && op_.empty())) return;
    const auto chosen = std::ranges::find_if(rows, &ProgramRow::chosen);
    if (chosen == rows.end()) {
      throw Error(fmt::format(
          "{}: has no {}{}{}; `stepscope hlo` lists its programs and `stepscope ops` their ops",
          request_.capture, op_.empty() ? "" : "op " + op_,
          op_.empty() || program_.empty() ? "" : " in a ",
          program_.empty() ? "" : "program " + program_));
    }
    result.caveats.Add("program-chosen",
                       fmt::format("Of {} programs that fit, this is {}({}), which has the most "
                                   "time. --program takes an id.",
                                   hlo_.size(), chosen->key.name, chosen->key.id),
                       hlo_.size() > 1 ? 1 : 0);
    if (const std::optional<hlo::Module> module = hlo::Module::Parse(hlo_[chosen->key]))
      Show(*module, times_[chosen->key], result);
  }

 private:
  void Add(const Program& program, ProgramRow row, Summary& summary) const {
    const std::optional<hlo::Module> module = hlo::Module::Parse(program.hlo);
    if (!module) return;
    row.key = KeyOf(program);
    row.instructions = std::ssize(module->instructions());
    const bool named = IsAnyOf(
        program_, {row.key.name, row.key.id, fmt::format("{}({})", row.key.name, row.key.id),
                   hlo::JittedFunction(row.key.name)});
    row.chosen =
        (program_.empty() ? !op_.empty() : named) && (op_.empty() || module->Find(op_) != nullptr);
    if (row.chosen) summary.chosen_hlo[row.key] = program.hlo;
    summary.programs.push_back(std::move(row));
  }

  void Show(const hlo::Module& module, const TimesByName& times, Result& result) const {
    const HloView view{module, times, op_.empty() ? nullptr : module.Find(op_), open_};
    Selection selection;
    if (view.centre != nullptr) {
      selection = Neighbourhood(module, *view.centre, depth_);
      result.tables[2] = kLines.Fill(dot_ ? view.Dot(selection) : view.Text(selection));
    } else {
      for (const hlo::Instruction& instruction : module.instructions()) {
        const hlo::Instruction* caller = module.Caller(instruction);
        if (caller == nullptr || caller->opcode != "fusion") selection.push_back(&instruction);
      }
      result.tables[2] = kLines.Fill(view.ModuleText());
    }
    for (const hlo::Instruction* instruction : selection) {
      const hlo::Description description = hlo::Describe(module, *instruction);
      const auto time = times.find(instruction->name);
      kInstructions.Append(
          result.tables[1],
          {description, instruction - module.instructions().data(), instruction->name,
           hlo::ParseFrameworkName(description.op_name).scope, hlo::ToText(module, *instruction),
           time == times.end() ? std::nullopt : std::optional(time->second)});
    }
  }

  std::string program_{request_.options.Text(kProgram)};
  std::string op_{request_.options.Text(kOp)};
  size_t depth_ = request_.options.Get(kDepth).value_or(2);
  bool dot_ = request_.options.Get(kDot);
  bool open_ = request_.options.Get(kOpenFusions);
  std::map<ProgramKey, ProgramRow> programs_;
  std::map<ProgramKey, std::string> hlo_;
  std::map<ProgramKey, TimesByName> times_;
};

}  // namespace

Command DeclareHlo() {
  return {.name = "hlo",
          .summary = "List compiled programs, print one's HLO, or show the neighbourhood of an op.",
          .options = {kProgram, kOp, kDepth, kOpenFusions, kDot},
          .tables = {kPrograms.spec(), kInstructions.spec(), kLines.spec()},
          .work = Start<Hlo>,
          .is_raw = true};
}

}  // namespace stepscope

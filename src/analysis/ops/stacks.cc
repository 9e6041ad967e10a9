#include <map>
#include <set>

#include "analysis/analysis.h"
#include "analysis/common/breakdown.h"
#include "analysis/common/modules.h"
#include "analysis/common/rows.h"
#include "base/parallel.h"
#include "trace/work.h"

namespace stepscope {
namespace {

using StackRow = std::pair<std::string, double>;

const Schema<StackRow> kStacks{
    "stacks",
    "Device time by stack, most first. Only steady work counts, unless there is none or steps are "
    "chosen, and of communication only the exposed part.",
    {{"stack", Unit::kText, &StackRow::first,
      "Frames from the outermost to the op, joined by semicolons."},
     {"self_ms", Unit::kMs, &StackRow::second,
      "The stack's time, summed over devices. A fusion's time is shared equally among the source "
      "stacks inside it."}}};

void Push(std::string& stack, std::string_view frame) {
  if (frame.empty()) return;
  if (!stack.empty()) stack += ';';
  for (const char c : frame) stack += c == ';' || static_cast<unsigned char>(c) < ' ' ? ' ' : c;
}

class StackFinder {
 public:
  explicit StackFinder(const Trace& trace) : trace_(trace), modules_(trace) {}

  std::set<std::string> ByScope(const Label& label) const {
    std::string stack;
    if (label.op != kNone) {
      const Op& op = trace_.ops[label.op];
      if (op.program != kNone) Push(stack, trace_.programs[op.program].name);
      for (const std::string_view part : Split(op.scope, '/')) Push(stack, part);
    }
    return {stack};
  }

  std::set<std::string> BySource(const Label& label, EventId python_frame) {
    std::set<std::string> stacks =
        label.op == kNone ? std::set<std::string>() : FromHlo(trace_.ops[label.op]);
    if (!stacks.empty()) return stacks;
    std::vector<std::string_view> frames;
    for (EventId frame = python_frame; frame != kNone;
         frame = trace_.Enclosing(trace_.events.parent[frame], Role::kPythonFrame)) {
      frames.push_back(trace_.label(frame).name);
    }
    if (frames.empty() && label.op != kNone) frames.push_back(trace_.ops[label.op].source);
    std::string stack;
    for (auto frame = frames.rbegin(); frame != frames.rend(); ++frame) Push(stack, *frame);
    return {stack.empty() ? "(no source)" : stack};
  }

 private:
  std::set<std::string> FromHlo(const Op& op) {
    const hlo::Instruction* instruction = modules_.InstructionOf(op);
    if (instruction == nullptr) return {};
    const hlo::Module& module = *modules_.Of(op.program);
    std::vector<const hlo::Instruction*> parts = module.Wrapped(*instruction);
    parts.push_back(instruction);
    std::set<std::string> stacks;
    for (const hlo::Instruction* part : parts) {
      std::string stack;
      for (const std::string& frame : module.Stack(*part)) Push(stack, frame);
      if (!stack.empty()) stacks.insert(stack);
    }
    return stacks;
  }

  const Trace& trace_;
  Modules modules_;
};

const auto kBy =
    TextOption("by", "KEY", "What the frames are; the default is scope.", {"scope", "source"});

struct StackTimes {
  std::map<std::string, double> steady;  // Or, if steps are selected, all of their work.
  std::map<std::string, double> rest;
};

class Stacks : public SummingAnalysis<StackTimes> {
 public:
  using SummingAnalysis::SummingAnalysis;

  Summary Summarize(const Trace& trace) const {
    const std::vector<DeviceActivity>& activities = ActivityOfDevices(trace);
    const SelectedSteps selected(trace, steps_);
    // Steady and other time, by label and Python frame.
    std::vector<HashMap<uint64_t, std::array<PicoSum, 2>>> by_device(trace.devices.size());
    ParallelFor(by_device.size(), [&](size_t id) {
      const Device& device = trace.devices[id];
      ForEachSelfRange(trace, device.work, [&](size_t item, TimeRange range) {
        const EventId event = device.work.event[item];
        const StepId step = device.work.step[item];
        if (!selected.Has(step)) return;
        const Label& label = trace.label(event);
        const EventId on_host = label.role == Role::kOperator ? event : trace.events.cause[event];
        const Picos hidden = label.activity == Activity::kCommunication
                                 ? activities[id].compute().Covered(range)
                                 : 0;
        const EventId frame = by_source_ ? trace.Enclosing(on_host, Role::kPythonFrame) : kNone;
        const bool unsteady = !steps_.active() && !IsSteady(trace, device, event, step);
        by_device[id][uint64_t{trace.events.label[event]} << 32 | frame][unsteady ? 1 : 0] +=
            range.duration() - hidden;
      });
    });
    std::map<std::tuple<bool, LabelId, EventId>, PicoSum> times;
    for (const auto& own : by_device) {
      for (const auto& [key, both] : own) {
        for (size_t i = 0; i < both.size(); ++i) {
          if (both[i] > 0) times[{i == 1, key >> 32, static_cast<EventId>(key)}] += both[i];
        }
      }
    }
    StackFinder finder(trace);
    Summary summary;
    for (const auto& [key, time] : times) {
      const auto [unsteady, id, frame] = key;
      const Label& label = trace.labels[id];
      const std::set<std::string> stacks =
          by_source_ ? finder.BySource(label, frame) : finder.ByScope(label);
      const std::string_view leaf = label.op == kNone ? label.name : trace.ops[label.op].name;
      auto& by_stack = unsteady ? summary.rest : summary.steady;
      for (std::string stack : stacks) {
        Push(stack, leaf.empty() ? "(unnamed)" : leaf);
        by_stack[stack] += ToMs(time) / static_cast<double>(stacks.size());
      }
    }
    return summary;
  }

  void Finish(Result& result) {
    const auto& chosen = merged_.steady.empty() ? merged_.rest : merged_.steady;
    std::vector<StackRow> rows(chosen.begin(), chosen.end());
    SortLargestFirst(rows, &StackRow::second);
    result.tables.push_back(kStacks.Fill(rows));
    result.caveats.Add("no-steady-runs", "No work is in a steady run or step, so all is counted.",
                       merged_.steady.empty() && !rows.empty() ? 1 : 0);
  }

 private:
  bool by_source_ = request_.options.Text(kBy) == "source";
};

}  // namespace

Command DeclareStacks() {
  return {"stacks",
          "Device time by scope or by source stack: the data of a flame graph.",
          {kBy},
          {kStacks.spec()},
          Start<Stacks>};
}

}  // namespace stepscope

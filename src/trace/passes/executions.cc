// Divides each device's work into executions of programs and of ops.

#include <algorithm>
#include <numeric>

#include "base/parallel.h"
#include "trace/passes/draft.h"

namespace stepscope {
namespace {

using EventsByName = HashMap<std::string_view, std::vector<EventId>>;

EventsByName OutermostByProgram(const Draft& draft, Role role) {
  const Trace& trace = draft.trace;
  EventsByName by_name;
  for (const EventId event : draft.KeyEvents(role)) {
    if (trace.Enclosing(trace.events.parent[event], role) != kNone) continue;
    by_name[trace.label(event).traits.function].push_back(event);
  }
  return by_name;
}

bool ReadRecordedExecutions(const Trace& trace, DeviceId id, Device& device, IdRuns& execution_of) {
  const Track* track = trace.FindTrack(id, TrackKind::kPrograms);
  if (track == nullptr) return false;
  std::vector<Execution>& executions = device.executions;
  for (EventId event = track->first; event < track->end; ++event) {
    const ProgramId program = trace.label(event).program;
    if (program == kNone) continue;
    executions.push_back({program, trace.events.time(event), trace.events.cause[event]});
  }
  uint32_t execution = 0;
  for (size_t item = 0; item < device.work.size(); ++item) {
    const Picos middle = trace.events.time(device.work.event[item]).middle();
    while (execution < executions.size() && executions[execution].time.end <= middle) ++execution;
    if (execution == executions.size() || middle < executions[execution].time.start) continue;
    execution_of.Set(item, execution);
    ++executions[execution].work_count;
  }
  return true;
}

// The hints' execution ids, by event. Nearly every op of a CPU has one, which a hash table would
// make slow to find.
class ExecutionIds {
 public:
  explicit ExecutionIds(const Draft& draft) {
    index_.Grow(draft.trace.events.start.size());
    for (const Hints& hints : draft.hints) {
      for (const EventValue& entry : hints.execution_ids) {
        if (ids_.empty() || ids_.back() != entry.value) ids_.push_back(uint64_t{entry.value});
        index_.Set(entry.event, static_cast<uint32_t>(ids_.size() - 1));
      }
    }
  }
  const uint64_t* Of(EventId event) const {
    return index_[event] == kNone ? nullptr : &ids_[index_[event]];
  }

 private:
  Links index_;
  std::vector<uint64_t> ids_;
};

// What is needed of a label and its op. Those are large, and a model has too many to stay in cache.
struct OpTraits {
  OpId op = kNone;
  ProgramId program = kNone;
  std::optional<bool> in_loop;
  std::optional<bool> begins_op;
  bool whole = false;  // Its event is all of one execution of the op.
};

std::vector<OpTraits> OpTraitsByLabel(const Trace& trace) {
  std::vector<OpTraits> traits(trace.labels.size());
  for (LabelId id = 0; id < traits.size(); ++id) {
    const Label& label = trace.labels[id];
    if (label.op == kNone) continue;
    traits[id] = {label.op, trace.ops[label.op].program, trace.ops[label.op].in_loop,
                  label.begins_op, label.role == Role::kOp || label.role == Role::kOperator};
  }
  return traits;
}

// Finds the executions of programs from the work itself, where the recorder did not log them.
class ExecutionSplitter {
 public:
  ExecutionSplitter(const Trace& trace, const ExecutionIds& execution_ids,
                    const std::vector<std::vector<EventId>>& enqueues, Device& device)
      : trace_(trace),
        execution_ids_(execution_ids),
        enqueues_(enqueues),
        device_(device),
        latest_execution_(trace.programs.size(), kNone),
        seen_(trace.ops.size()) {}

  // Returns how many executions could be told apart only by the repetition of their ops.
  uint64_t Split(const std::vector<OpTraits>& traits, IdRuns& execution_of) {
    Work& work = device_.work;
    for (size_t item = 0; item < work.size(); ++item) {
      const EventId event = work.event[item];
      const OpTraits& op = traits[trace_.events.label[event]];
      if (op.op == kNone) continue;
      Seen& seen = seen_[op.op];
      bool begins = op.whole ? work.BeginsOp(item) : BeginsExecution(event, seen);
      begins = op.begins_op.value_or(begins);
      if (op.program != kNone) {
        const bool nested = !work.parent.empty() && work.parent[item] != kNone;
        const bool may_repeat = op.in_loop.value_or(nested);
        const uint32_t execution =
            ExecutionOf(event, op, begins && !may_repeat ? seen.execution : kNone);
        if (!op.whole)
          begins = seen.execution != execution || (begins && op.in_loop.value_or(true));
        seen.execution = execution;
        execution_of.Set(item, execution);
        device_.executions[execution].time.Include(trace_.ActiveTime(event));
        ++device_.executions[execution].work_count;
      }
      if (begins) seen.first_kernel = trace_.events.label[event];
      seen.last_event = event;
      if (begins != work.BeginsOp(item)) work.continues_op[item] = !begins;
    }
    return guessed_;
  }

 private:
  struct Seen {
    uint32_t execution = kNone;
    LabelId first_kernel = kNone;
    EventId last_event = kNone;
    EventId host_operator = kNone;
  };

  // Whether a kernel begins a new execution of its op. The kernels of one execution follow each
  // other on a stream, so a new one begins after other work, or when the op's first kernel comes
  // again.
  bool BeginsExecution(EventId event, Seen& seen) const {
    const EventId host_operator = trace_.Enclosing(trace_.events.cause[event], Role::kOperator);
    if (host_operator != kNone && trace_.label(host_operator).op == trace_.label(event).op) {
      return std::exchange(seen.host_operator, host_operator) != host_operator;
    }
    return seen.last_event == kNone || seen.last_event + 1 != event ||
           seen.first_kernel == trace_.events.label[event];
  }

  // The enqueue event around a launch. Some tracers log launches on a separate line from their
  // thread, and those are matched by time.
  EventId EnqueueOf(EventId launch, ProgramId program) const {
    if (launch == kNone) return kNone;
    const EventId enclosing = trace_.Enclosing(launch, Role::kEnqueue);
    if (enclosing != kNone) return enclosing;
    const Picos time = trace_.events.start[launch];
    const std::vector<EventId>& list = enqueues_[program];
    const auto after = std::ranges::partition_point(
        list, [&](EventId e) { return trace_.events.start[e] <= time; });
    if (after == list.begin()) return kNone;
    const TimeRange found = trace_.events.time(after[-1]);
    const bool shared =
        (after != list.end() && trace_.events.start[*after] < found.end) ||
        (after - 1 != list.begin() && trace_.events.time(after[-2]).end > found.start);
    return found.Contains(time) && !shared ? after[-1] : kNone;
  }

  // The execution that an item of work belongs to. `finished_execution` has already run this op,
  // which is not in a loop, so the item cannot belong to it.
  uint32_t ExecutionOf(EventId event, const OpTraits& op, uint32_t finished_execution) {
    const EventId launch = trace_.events.cause[event];
    uint32_t& latest = latest_execution_[op.program];
    const auto begin_execution = [&] {
      device_.executions.push_back({op.program, trace_.ActiveTime(event), launch});
      return latest = static_cast<uint32_t>(device_.executions.size() - 1);
    };
    const uint64_t* id = execution_ids_.Of(event);
    const EventId enqueue = id ? kNone : EnqueueOf(launch, op.program);
    if (id == nullptr && enqueue == kNone) {
      if (latest != kNone && latest != finished_execution) return latest;
      ++guessed_;
      return begin_execution();
    }
    uint32_t& execution =
        execution_by_key_.try_emplace(HashOf(op.program, id ? *id : enqueue), kNone).first.value();
    const bool reused_id =
        id != nullptr && op.in_loop.has_value() && execution == finished_execution;
    if (execution == kNone || reused_id) execution = begin_execution();
    return execution;
  }

  const Trace& trace_;
  const ExecutionIds& execution_ids_;
  const std::vector<std::vector<EventId>>& enqueues_;  // By program.
  Device& device_;
  std::vector<uint32_t> latest_execution_;
  std::vector<Seen> seen_;
  HashMap<uint64_t, uint32_t> execution_by_key_;
  uint64_t guessed_ = 0;
};

// XLA's CPU runtime does not link an execution to its dispatch, but both come in the same order.
void LinkDispatches(const Trace& trace, const EventsByName& dispatches,
                    std::vector<Execution>& executions) {
  HashMap<std::string_view, std::vector<Execution*>> by_name;
  for (Execution& execution : executions) {
    if (execution.launch == kNone)
      by_name[trace.programs[execution.program].name].push_back(&execution);
  }
  for (const auto& [name, unlinked] : by_name) {
    const std::vector<EventId>* calls =
        Find(dispatches, trace.programs[unlinked[0]->program].function);
    if (calls == nullptr) continue;
    const bool paired = std::ranges::equal(*calls, unlinked, [&](EventId call, auto* execution) {
      return trace.events.start[call] <= execution->time.start;
    });
    for (size_t i = 0; paired && i < unlinked.size(); ++i) unlinked[i]->launch = (*calls)[i];
  }
}

}  // namespace

void FindExecutions(Draft& draft) {
  Trace& trace = draft.trace;
  const ExecutionIds execution_ids(draft);
  const EventsByName enqueues_by_name = OutermostByProgram(draft, Role::kEnqueue);
  std::vector<std::vector<EventId>> enqueues(trace.programs.size());
  for (ProgramId id = 0; id < enqueues.size(); ++id)
    enqueues[id] = FindOr(enqueues_by_name, trace.programs[id].function, {});
  const EventsByName dispatches = OutermostByProgram(draft, Role::kDispatch);
  const std::vector<OpTraits> traits = OpTraitsByLabel(trace);
  std::vector<uint64_t> guessed(trace.devices.size());
  draft.execution_of_work.resize(trace.devices.size());
  ParallelFor(trace.devices.size(), [&](size_t id) {
    Device& device = trace.devices[id];
    IdRuns& execution_of = draft.execution_of_work[id] = IdRuns(device.work.size());
    if (!ReadRecordedExecutions(trace, static_cast<DeviceId>(id), device, execution_of)) {
      guessed[id] =
          ExecutionSplitter(trace, execution_ids, enqueues, device).Split(traits, execution_of);
    }
    LinkDispatches(trace, dispatches, device.executions);
  });
  trace.caveats.Add("runs-inferred",
                    "The profile does not say where a program's runs begin; they were told apart "
                    "by the repetition of their ops.",
                    std::accumulate(guessed.begin(), guessed.end(), uint64_t{0}));
}

}  // namespace stepscope

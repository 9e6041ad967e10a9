#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "base/hash_map.h"
#include "trace/builder.h"
#include "trace/passes/marker_index.h"
#include "trace/trace.h"

namespace stepscope {

// A trace under construction, with the intermediate results that the passes share.
struct Draft {
  Trace trace;
  Conventions conventions;
  std::vector<Hints> hints;
  // Host events that mark a step, a dispatch, a compilation or input, in order of start.
  std::vector<EventId> key_events;
  // For each device and work item, the index of its execution, or kNone.
  std::vector<IdRuns> execution_of_work;
  // The start times of launches whose kernels were not recorded, in order.
  std::vector<Picos> lost_launches;
  // The events in which the threads that drive the devices wait for input, in order of start.
  std::vector<EventId> input_waits;
  // For the launch of a CUDA graph, the batch size that the graph was recorded with.
  HashMap<EventId, int64_t> graph_sizes;

  // These return the existing copy of a value, or else store a new one.
  std::string_view Intern(std::string_view text);
  OpId Intern(Op op);
  LabelId Intern(Label label);

  std::vector<EventId> KeyEvents(Role role) const;
  HashMap<EventId, uint64_t> Collect(std::vector<EventValue> Hints::*list) const;

 private:
  HashSet<std::string_view> strings_;
  HashMap<uint64_t, OpId> ops_by_hash_;
  HashMap<uint64_t, LabelId> labels_by_hash_;
};

// Calls visit(track, event) for each event on the tracks of one kind.
template <typename Visit>
void ForEachEvent(const Trace& trace, TrackKind kind, Visit visit) {
  for (const Track& track : trace.tracks) {
    if (track.kind != kind) continue;
    for (EventId event = track.first; event < track.end; ++event) visit(track, event);
  }
}

// The passes, in the order that they run.
void SortAndNest(Draft& draft);
void LinkCauses(Draft& draft);
void MatchUncorrelatedKernels(Draft& draft);
void ClearFalseLoaders(Draft& draft);
void AttributeOps(Draft& draft);
void CollectWork(Draft& draft);
void FindExecutions(Draft& draft);
void FindHostWaits(Draft& draft);
void SetExecutionPhases(Draft& draft);
// These three return whether they found steps. They set each step's kind and number, the step of
// each execution and work item, and either the step's time or its windows on the devices.
bool StepsFromMarkers(Draft& draft);
bool InferStepsFromPrograms(Draft& draft);
bool InferStepsFromOps(Draft& draft);
void TimeSteps(Draft& draft);
void SetStepPhases(Draft& draft);
void AddInputWaits(Draft& draft);

// A part of SortAndNest. It shortens events that cannot have lasted as long as they claim.
// `markers` has the step markers of each track, and the tracks must be sorted.
void ClipOverlongEvents(Trace& trace, const std::vector<std::vector<EventId>>& markers);
// Sets the step of each execution and work item to the index of the marker in which it was
// launched.
void AssignToMarkers(Draft& draft, const MarkerIndex& index);
// Makes one step of those that the processes in one file mark at the same time.
void JoinSimultaneousSteps(Trace& trace);
// Times marked steps by their markers where those can be trusted, and otherwise by their work.
void ChooseStepTiming(Draft& draft);
// Sets the windows of steps on each device to the extent of their work there.
void WindowsFromWork(Trace& trace);
// Whether the host ran ahead of the devices or waited for earlier work, so that its markers do not
// time the steps. The steps must have their windows from work.
bool HostRunsAhead(const Trace& trace);
// These three are parts of SetStepPhases. `counts` has the number of work items in each step.
void MarkStepsWithLostLaunches(Draft& draft, const std::vector<uint64_t>& counts);
void MarkStepsWithLostReplays(Trace& trace);
void MarkSlowFirstSteps(Trace& trace);
// Moves each step to its new id, or drops it if that is kNone. If several steps get the same id,
// the last of them is kept.
void RenumberSteps(Trace& trace, const std::vector<StepId>& new_ids);

// The step that the host was in at the time, or else the next one that it began. It is
// steps.size() if there is neither.
StepId HostStepFrom(const Trace& trace, Picos time);

}  // namespace stepscope

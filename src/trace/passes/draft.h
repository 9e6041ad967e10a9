#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "base/hash_map.h"
#include "trace/builder.h"
#include "trace/passes/marker_index.h"
#include "trace/trace.h"

namespace stepscope {

// A trace under construction, with what the builder's passes hand to each other.
struct Draft {
  Trace trace;
  Conventions conventions;
  std::vector<Hints> hints;
  // Host events that mark a step, a dispatch, a compilation or input, in order of start.
  std::vector<EventId> key_events;
  // For each device and work item, the index of its run, or kNone.
  std::vector<Column<uint32_t>> execution_of_work;
  // When kernels were launched that the recording lacks, in order.
  std::vector<Picos> lost_launches;
  // Where the threads that drive the devices wait for input, in order of start.
  std::vector<EventId> input_waits;

  // These keep one copy of each value.
  std::string_view Intern(std::string_view text);
  OpId Intern(Op op);
  LabelId Intern(Label label);

  std::vector<EventId> KeyEvents(Role role) const;
  HashMap<EventId, uint64_t> Collect(std::vector<EventValue> Hints::*list) const;

 private:
  HashSet<std::string_view> strings_;
  HashMap<uint64_t, std::vector<OpId>> ops_by_hash_;
  HashMap<uint64_t, std::vector<LabelId>> labels_by_hash_;
};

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
// runs and work, and either the step's time or its windows on the devices.
bool StepsFromMarkers(Draft& draft);
bool InferStepsFromPrograms(Draft& draft);
bool InferStepsFromOps(Draft& draft);
void TimeSteps(Draft& draft);
void SetStepPhases(Draft& draft);
void AddInputWaits(Draft& draft);

// For SortAndNest: shortens events of sorted tracks that cannot have lasted as long as they say.
// Takes each thread's step markers.
void ClipOverlongEvents(Trace& trace, const std::vector<std::vector<EventId>>& markers);
// Sets the step of all runs and work to the position of the marker behind them.
void AssignToMarkers(Draft& draft, const MarkerIndex& index);
// Sets the windows of steps on each device to the extent of their work there.
void WindowsFromWork(Trace& trace);
// Whether the host ran ahead of the devices or waited for earlier work, so that its markers do not
// time the steps. The steps must have their windows from work.
bool HostRunsAhead(const Trace& trace);
// For SetStepPhases.
void MarkStepsWithLostWork(Draft& draft, const std::vector<uint64_t>& work_per_step);
void MarkSlowFirstSteps(Trace& trace);
// Moves each step to its new id, or drops it if that is kNone. Of steps that share an id, the last
// stays.
void RenumberSteps(Trace& trace, const std::vector<StepId>& new_ids);

// The step that the host was in at the time, or else the next one that it began. It is
// steps.size() if there is neither.
StepId HostStepFrom(const Trace& trace, Picos time);

}  // namespace stepscope

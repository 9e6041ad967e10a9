// Finds the launches of kernels that have no correlation id, which is how ROCm's tracer records
// collectives. Only the launches that remain unmatched have really lost their kernel.

#include <algorithm>
#include <span>

#include "trace/passes/draft.h"
#include "trace/work.h"

namespace stepscope {
namespace {

std::vector<EventId> InOrderOfStart(const Draft& draft, std::vector<EventValue> Hints::*list) {
  std::vector<EventId> events;
  for (const Hints& hints : draft.hints) {
    for (const EventValue& entry : hints.*list) events.push_back(entry.event);
  }
  std::ranges::sort(events, {},
                    [&](EventId e) { return std::pair(draft.trace.events.start[e], e); });
  return events;
}

// A kernel that is linked to an operator accounts for one launch inside that operator. Both are
// removed from their lists.
void MatchByOperator(const Trace& trace, std::vector<EventId>& kernels,
                     std::vector<EventId>& launches) {
  HashMap<EventId, uint64_t> kernels_by_operator;
  std::erase_if(kernels, [&](EventId kernel) {
    const EventId cause = trace.events.cause[kernel];
    if (cause != kNone) ++kernels_by_operator[cause];
    return cause != kNone;
  });
  std::erase_if(launches, [&](EventId launch) {
    const auto found = kernels_by_operator.find(trace.Enclosing(launch, Role::kOperator));
    if (found == kernels_by_operator.end() || found->second == 0) return false;
    --found.value();
    return true;
  });
}

// Kernels run in the order of their launches, and after them. If there are more kernels than
// launches, the first were launched before the capture began. Unmatched launches are noted as lost.
void MatchInOrder(Draft& draft, std::span<const EventId> kernels,
                  std::span<const EventId> launches) {
  Events& events = draft.trace.events;
  size_t matched = 0;
  for (const EventId kernel : kernels.last(std::min(kernels.size(), launches.size()))) {
    if (events.start[launches[matched]] <= events.time(kernel).middle())
      events.cause.SetIfLower(kernel, launches[matched++]);
  }
  for (const EventId lost : launches.subspan(matched))
    draft.lost_launches.push_back(events.start[lost]);
}

}  // namespace

void MatchUncorrelatedKernels(Draft& draft) {
  Trace& trace = draft.trace;
  std::vector<EventId> kernels = InOrderOfStart(draft, &Hints::unmatched_kernels);
  std::vector<EventId> launches = InOrderOfStart(draft, &Hints::unmatched_launches);
  const IntervalSet recording(launches.empty() ? std::vector<TimeRange>() : GraphRecordings(trace));
  std::erase_if(launches, [&](EventId launch) {
    return recording.Covered({trace.events.start[launch], trace.events.start[launch] + 1}) > 0;
  });
  MatchByOperator(trace, kernels, launches);

  // Collectives have streams of their own, so they keep their order only among themselves.
  const auto communicates = [&](EventId event) {
    return event != kNone && trace.label(event).activity == Activity::kCommunication;
  };
  std::vector<EventId> collectives;
  std::copy_if(kernels.begin(), kernels.end(), std::back_inserter(collectives), communicates);
  const auto others = std::stable_partition(launches.begin(), launches.end(), [&](EventId launch) {
    return communicates(trace.Enclosing(launch, Role::kOperator));
  });
  MatchInOrder(draft, collectives, {launches.begin(), others});
  if (others != launches.begin()) std::erase_if(kernels, communicates);
  MatchInOrder(draft, kernels, {others, launches.end()});
  std::ranges::sort(draft.lost_launches);
  trace.caveats.Add("kernels-missing", kKernelsMissingMessage, draft.lost_launches.size());
}

}  // namespace stepscope

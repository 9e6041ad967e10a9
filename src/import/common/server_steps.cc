// Finds a server's steps from its engine's markers.

#include <algorithm>
#include <map>

#include "import/common/serving.h"
#include "import/names/engines.h"
#include "trace/passes/draft.h"

namespace stepscope {
namespace {

// Launches that are further apart than this are not of one step.
constexpr Picos kLongestPause = 10 * kMillisecond;

struct Marked {
  EventId event;
  ServerMarker marker;
  std::vector<EventId> inner;
};

void FillIn(ServerMarker& marker, const ServerMarker& other) {
  if (!marker.batch.requests) marker.kind = other.kind;
  if (!marker.number) marker.number = other.number;
  for (const auto field : {&Batch::requests, &Batch::decoding, &Batch::tokens, &Batch::kv_tokens}) {
    if (!(marker.batch.*field)) marker.batch.*field = other.batch.*field;
  }
  if (!marker.batch.scores) marker.batch.scores = other.batch.scores;
}

// Two nested markers describe one step. The inner one lies closer to its work, because the outer
// one may begin with a wait for the step before.
std::vector<Marked> OutermostMarkers(const Draft& draft) {
  const Trace& trace = draft.trace;
  const auto read = [&](EventId event) {
    return ReadServerMarker(trace.label(event).name).value_or(ServerMarker());
  };
  std::vector<Marked> all;
  HashMap<EventId, size_t> index_of;
  for (const EventId event : draft.KeyEvents(Role::kStep)) {
    const size_t outer =
        FindOr(index_of, trace.Enclosing(trace.events.parent[event], Role::kStep), all.size());
    index_of[event] = outer;
    if (outer == all.size()) {
      all.push_back({event, read(event)});
    } else {
      all[outer].inner.push_back(event);
    }
  }
  for (Marked& marked : all) {
    if (marked.inner.size() != 1) continue;
    marked.event = marked.inner[0];
    FillIn(marked.marker, read(marked.event));
  }
  std::ranges::stable_sort(all, {}, [&](const Marked& m) { return trace.events.start[m.event]; });
  return all;
}

// A marker covers only the forward pass. The sampler's work follows it, and the work that prepares
// the inputs comes before it. The scheduler runs between the two, in the longest pause.
class StrayWork {
 public:
  StrayWork(const Trace& trace, Work& work)
      : trace_(trace), work_(work), own_time_(trace.steps.size()) {}

  void Adopt() {
    std::map<StepId, std::vector<Stray>> by_next_step;
    for (uint32_t item = 0; item < work_.size(); ++item) {
      const EventId event = work_.event[item];
      const EventId launch =
          trace_.label(event).role == Role::kOperator ? event : trace_.events.cause[event];
      if (work_.step[item] != kNone) {
        own_time_[work_.step[item]] += trace_.events.duration[event];
      } else if (launch != kNone) {
        const Picos launched = trace_.events.start[launch];
        by_next_step[HostStepFrom(trace_, launched)].push_back({launched, item});
      }
    }
    for (auto& [next, strays] : by_next_step) {
      std::ranges::stable_sort(strays, {}, &Stray::launched);
      Divide(next, strays);
    }
  }

 private:
  struct Stray {
    Picos launched;
    uint32_t item;
  };

  void Divide(StepId next, std::span<const Stray> strays) {
    const std::vector<Step>& steps = trace_.steps;
    // The pause before each stray, and then the one before the next marker.
    std::vector<Picos> pauses;
    Picos last = next == 0 ? -kTimeLimit : steps[next - 1].marker.end;
    for (const Stray& stray : strays)
      pauses.push_back(stray.launched - std::exchange(last, stray.launched));
    pauses.push_back((next == steps.size() ? kTimeLimit : steps[next].marker.start) - last);
    const size_t longest = std::ranges::max_element(pauses) - pauses.begin();
    size_t after = 0;
    while (after < longest && pauses[after] <= kLongestPause) ++after;
    size_t before = strays.size();
    while (before > longest && pauses[before] <= kLongestPause) --before;
    if (after > 0) Give(strays.first(after), next - 1);
    if (before < strays.size()) Give(strays.subspan(before), next);
  }

  // More work than that is a step whose marker the capture missed.
  void Give(std::span<const Stray> strays, StepId step) {
    PicoSum time = 0;
    for (const Stray& stray : strays) time += trace_.events.duration[work_.event[stray.item]];
    if (2 * time > own_time_[step]) return;
    for (const Stray& stray : strays) work_.step.Set(stray.item, step);
  }

  const Trace& trace_;
  Work& work_;
  std::vector<PicoSum> own_time_;  // By step.
};

}  // namespace

bool StepsFromServerMarkers(Draft& draft) {
  Trace& trace = draft.trace;
  if (trace.engine == Engine::kNone) return false;
  std::vector<Marker> markers;
  HashMap<TrackId, int64_t> earlier;  // Steps of all kinds are numbered together.
  for (const auto& [event, marker, inner] : OutermostMarkers(draft)) {
    const TimeRange time = trace.events.time(event);
    markers.push_back({time, trace.TrackOf(event)});
    trace.steps.push_back(
        {.kind = marker.kind,
         .number = marker.number.value_or(earlier[trace.TrackOf(event)]++),
         .phase = trace.recorded_durations.contains(event) ? Phase::kPartial : Phase::kSteady,
         .time = time,
         .marker = time,
         .batch = marker.batch});
  }
  if (markers.empty()) return false;
  AssignToMarkers(draft, MarkerIndex(trace, markers));
  JoinSimultaneousSteps(trace);
  for (Device& device : trace.devices) StrayWork(trace, device.work).Adopt();
  ChooseStepTiming(draft);
  return true;
}

}  // namespace stepscope

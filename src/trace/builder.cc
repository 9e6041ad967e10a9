#include "trace/builder.h"

#include <tbb/spin_mutex.h>

#include <boost/pfr/core.hpp>
#include <map>
#include <mutex>

#include "base/error.h"
#include "trace/passes/draft.h"

namespace stepscope {

namespace {

// A large column ends partway through a huge page, which wastes 1 MiB on average.
template <typename T>
void ReleaseSpareRoom(T& value) {
  if constexpr (requires { value.Tie(); }) {
    std::apply([](auto&... parts) { (ReleaseSpareRoom(parts), ...); }, value.Tie());
  } else if constexpr (std::is_aggregate_v<T>) {
    boost::pfr::for_each_field(value, [](auto& field) { ReleaseSpareRoom(field); });
  } else if constexpr (!std::is_arithmetic_v<T>) {
    value.ReleaseSpareRoom();
  }
}

}  // namespace

struct TraceBuilder::State {
  Draft draft;
  tbb::spin_mutex mutex;  // It is held too briefly to be worth sleeping for.
  std::map<std::pair<std::string_view, std::optional<uint64_t>>, ProgramId> programs;
};

TraceBuilder::TraceBuilder(bool keep_records)
    : state_(std::make_unique<State>()), keep_records_(keep_records) {}

TraceBuilder::~TraceBuilder() = default;

Trace& TraceBuilder::trace() { return state_->draft.trace; }

Conventions& TraceBuilder::conventions() { return state_->draft.conventions; }

ProgramId TraceBuilder::AddProgram(std::string_view name, std::optional<uint64_t> id,
                                   std::string_view hlo) {
  const std::lock_guard lock(state_->mutex);
  name = state_->draft.Intern(name);
  const auto [entry, added] = state_->programs.try_emplace({name, id}, trace().programs.size());
  if (added) trace().programs.push_back({.name = name, .id = id, .hlo = hlo});
  return entry->second;
}

OpId TraceBuilder::AddOp(const Op& op) {
  const std::lock_guard lock(state_->mutex);
  return state_->draft.Intern(op);
}

LabelId TraceBuilder::AddLabel(const Label& label) {
  const std::lock_guard lock(state_->mutex);
  return state_->draft.Intern(label);
}

std::string_view TraceBuilder::AddText(std::string_view text) {
  const std::lock_guard lock(state_->mutex);
  return state_->draft.Intern(text);
}

void TraceBuilder::AddHints(Hints hints) {
  const std::lock_guard lock(state_->mutex);
  state_->draft.hints.push_back(std::move(hints));
}

void TraceBuilder::AddCaveat(std::string_view code, std::string_view message, uint64_t count) {
  if (count == 0) return;
  const std::lock_guard lock(state_->mutex);
  trace().caveats.Add(code, message, count);
}

void TraceBuilder::NoteUnreadDeviceEvents(uint64_t count) {
  trace().unread_device_events |= count > 0;
  AddCaveat("device-events-unread",
            "Some events lie outside the host's process and are of a type that Stepscope does not "
            "know. If they are an accelerator's work, it is in no figure. `events` lists them.",
            count);
}

DeviceId TraceBuilder::AddDevice(std::string_view name, DeviceKind kind, std::string_view model,
                                 bool auxiliary) {
  Draft& draft = state_->draft;
  trace().devices.push_back({draft.Intern(name), kind, draft.Intern(model), auxiliary});
  return static_cast<DeviceId>(trace().devices.size() - 1);
}

EventId TraceBuilder::AddTrack(std::string_view name, TrackKind kind, DeviceId device,
                               size_t event_count) {
  Events& events = trace().events;
  const auto first = static_cast<EventId>(events.start.size());
  const size_t end = first + event_count;
  if (end >= kNone) throw Error("holds over 4 billion events; capture a shorter window");
  events.start.Resize(end);
  events.duration.Grow(end);
  events.label.Grow(end);
  if (keep_records_) events.record.Resize(end);
  trace().tracks.push_back(
      {state_->draft.Intern(name), kind, device, first, static_cast<EventId>(end)});
  return first;
}

Trace TraceBuilder::Finish() && {
  Draft& draft = state_->draft;
  SortAndNest(draft);
  draft.trace.finished_by = draft.Collect(&Hints::finished_by);
  draft.trace.sequence_numbers = draft.Collect(&Hints::sequence_numbers);
  std::ranges::stable_sort(draft.trace.logged_waits, {}, &LoggedWait::called);
  LinkCauses(draft);
  MatchUncorrelatedKernels(draft);
  if (draft.conventions.scopes_from_nesting) {
    ClearFalseLoaders(draft);
    AttributeOps(draft);
  }
  for (const auto& refine : draft.conventions.refine_ops) refine(draft);
  CollectWork(draft);
  FindExecutions(draft);
  FindHostWaits(draft);
  SetExecutionPhases(draft);
  const Conventions& conventions = draft.conventions;
  if ((conventions.find_steps != nullptr && conventions.find_steps(draft)) ||
      StepsFromMarkers(draft) ||
      (conventions.infer_steps && (InferStepsFromPrograms(draft) || InferStepsFromOps(draft)))) {
    TimeSteps(draft);
    SetStepPhases(draft);
  }
  AddInputWaits(draft);
  if (conventions.last_pass != nullptr) conventions.last_pass(draft);
  ReleaseSpareRoom(draft.trace.events);
  for (Device& device : draft.trace.devices) ReleaseSpareRoom(device.work);
  return std::move(draft.trace);
}

}  // namespace stepscope

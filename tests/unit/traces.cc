#include "traces.h"

#include "import/common/finish.h"
#include "import/names/communication.h"
#include "import/names/loaders.h"
#include "import/names/pytorch.h"

namespace stepscope {

TestTrace::TestTrace(const Conventions& conventions) {
  builder_.conventions() = conventions;
  builder_.trace().host = "host";
}

TrackId TestTrace::Thread() {
  tracks_.emplace_back();
  return tracks_.size() - 1;
}

TrackId TestTrace::Stream(int gpu) {
  return DeviceTrack(TrackKind::kStream, DeviceKind::kGpu, gpu);
}

TrackId TestTrace::DeviceTrack(TrackKind kind, DeviceKind device, int ordinal) {
  const auto [entry, added] = devices_.try_emplace({device, ordinal});
  if (added) {
    entry->second =
        builder_.AddDevice(std::string(NameOf(device)) + ':' + std::to_string(ordinal), device, "");
  }
  tracks_.push_back({.kind = kind, .device = entry->second});
  return tracks_.size() - 1;
}

TestTrace::Handle TestTrace::Add(TrackId track, double start, double duration, const Label& label) {
  events_.push_back({track, {Ms(start), Ms(start) + Ms(duration)}, builder_.AddLabel(label)});
  return events_.size() - 1;
}

void TestTrace::Link(Handle cause, Handle effect) {
  Hint(&Hints::producers, cause, effect);
  Hint(&Hints::consumers, effect, effect);
}

void TestTrace::Hint(std::vector<EventValue> Hints::*list, Handle event, uint64_t value) {
  hints_.push_back({list, {value, event}});
}

TestTrace::Handle TestTrace::Step(TrackId thread, double start, double duration,
                                  std::string_view kind) {
  return Add(thread, start, duration, {.name = kind, .role = Role::kStep, .subject = kind});
}

TestTrace::Handle TestTrace::Operator(TrackId thread, double start, double duration,
                                      std::string_view name, Cost cost) {
  return Add(thread, start, duration,
             {name, Role::kOperator,
              OperatorCommunicates(name) ? Activity::kCommunication : Activity::kCompute,
              builder_.AddOp({.name = name, .category = OperatorCategory(name), .cost = cost})});
}

TestTrace::Handle TestTrace::Range(TrackId thread, double start, double duration,
                                   std::string_view name) {
  return Add(thread, start, duration,
             {.name = name,
              .role = Role::kScope,
              .activity = NamesLoader(name) ? Activity::kInput : Activity::kNone,
              .op = builder_.AddOp({.name = name, .category = "annotation"}),
              .subject = name});
}

TestTrace::Handle TestTrace::Kernel(TrackId stream, double start, double duration,
                                    std::string_view name) {
  return Add(stream, start, duration, {name, Role::kKernel, KernelActivity(name)});
}

TestTrace::Handle TestTrace::Launch(TrackId thread, double start, Handle work) {
  const Handle launch = Add(thread, start, 0.001, {"cudaLaunchKernel", Role::kLaunch});
  Link(launch, work);
  return launch;
}

TestTrace::Handle TestTrace::Execute(std::string_view program, double start, double duration,
                                     int ops, int core) {
  const auto [entry, added] = programs_track_by_core_.try_emplace(core);
  if (added) {
    entry->second = DeviceTrack(TrackKind::kPrograms, DeviceKind::kTpu, core);
    DeviceTrack(TrackKind::kOps, DeviceKind::kTpu, core);
  }
  const ProgramId id = builder_.AddProgram(program, std::nullopt);
  for (int i = 0; i < ops; ++i) {
    const std::string name = "fusion." + std::to_string(i);
    Add(entry->second + 1, start + duration * i / ops, duration / ops,
        {name, Role::kOp, Activity::kCompute,
         builder_.AddOp({.program = id, .name = name, .category = "loop fusion"})});
  }
  return Add(entry->second, start, duration,
             {.name = program, .role = Role::kProgramExecution, .program = id});
}

Trace TestTrace::Finish() {
  std::vector<EventId> ids(events_.size());
  Events& columns = builder_.trace().events;
  for (TrackId track = 0; track < tracks_.size(); ++track) {
    EventId id =
        builder_.AddTrack("track " + std::to_string(track), tracks_[track].kind,
                          tracks_[track].device, std::ranges::count(events_, track, &Event::track));
    for (size_t i = 0; i < events_.size(); ++i) {
      if (events_[i].track != track) continue;
      columns.start[id] = events_[i].time.start;
      columns.duration.Set(id, events_[i].time.duration());
      columns.label.Set(id, events_[i].label);
      ids[i] = id++;
    }
  }
  Hints hints;
  for (const auto& [list, entry] : hints_) (hints.*list).push_back({entry.value, ids[entry.event]});
  builder_.AddHints(std::move(hints));
  return FinishImport(builder_);
}

EventId EventNamed(const Trace& trace, std::string_view name) {
  for (const Track& track : trace.tracks) {
    for (EventId event = track.first; event < track.end; ++event) {
      if (trace.label(event).name == name) return event;
    }
  }
  return kNone;
}

int64_t CaveatCount(const Caveats& caveats, std::string_view code) {
  int64_t count = 0;
  for (const Caveat& caveat : caveats.list()) count += caveat.code == code ? caveat.count : 0;
  return count;
}

}  // namespace stepscope

#pragma once

#include <map>
#include <string_view>
#include <vector>

#include "trace/builder.h"

namespace stepscope {

constexpr Picos Ms(double ms) {
  return static_cast<Picos>(ms * kMillisecond + (ms < 0 ? -0.5 : 0.5));
}

// Builds a small trace by hand. Times are in milliseconds, and events may be added in any order.
// Names are classified as in an import, so "cudaDeviceSynchronize" waits and "aten::mm" multiplies.
class TestTrace {
 public:
  // Identifies an event until Finish, which renumbers them.
  using Handle = uint32_t;

  explicit TestTrace(const Conventions& conventions = {});

  // Each of these adds a new track.
  TrackId Thread();
  TrackId Stream(int gpu = 0);
  TrackId DeviceTrack(TrackKind kind, DeviceKind device, int ordinal = 0);

  Handle Add(TrackId track, double start, double duration, const Label& label);
  void Link(Handle cause, Handle effect);
  // Adds the event to a list such as &Hints::step_numbers.
  void Hint(std::vector<EventValue> Hints::*list, Handle event, uint64_t value = 0);

  Handle Step(TrackId thread, double start, double duration, std::string_view kind = "train");
  Handle Operator(TrackId thread, double start, double duration, std::string_view name,
                  Cost cost = {});
  // An annotation. It counts as input if it is named like a data loader.
  Handle Range(TrackId thread, double start, double duration, std::string_view name);
  Handle Kernel(TrackId stream, double start, double duration, std::string_view name = "gemm");
  // A call of one microsecond that launches the work.
  Handle Launch(TrackId thread, double start, Handle work);
  // One execution of a program on a TPU core, divided equally among its ops.
  Handle Execute(std::string_view program, double start, double duration, int ops = 1,
                 int core = 0);

  TraceBuilder& builder() { return builder_; }
  Trace Finish();

 private:
  struct Event {
    TrackId track;
    TimeRange time;
    LabelId label;
  };
  struct PendingHint {
    std::vector<EventValue> Hints::*list;
    EventValue entry;
  };

  TraceBuilder builder_{/*keep_records=*/false};
  std::vector<Track> tracks_;
  std::vector<Event> events_;
  std::vector<PendingHint> hints_;
  std::map<std::pair<DeviceKind, int>, DeviceId> devices_;
  std::map<int, TrackId> programs_track_by_core_;
};

// The first event with this name, by track and then by start. It is kNone if there is none.
EventId EventNamed(const Trace& trace, std::string_view name);
// The total count of the caveats with this code.
int64_t CaveatCount(const Caveats& caveats, std::string_view code);

}  // namespace stepscope

#pragma once

#include <memory>
#include <optional>
#include <string_view>
#include <vector>

#include "trace/trace.h"

namespace stepscope {

// The label of an event that the builder should forget.
constexpr LabelId kDropped = kNone;

constexpr std::string_view kBadDurationsMessage =
    "Events with a missing, negative or impossibly long duration are counted with none.";
constexpr std::string_view kKernelsMissingMessage =
    "Some launches have no kernel in the trace, so the GPU may have been busier than it seems. The "
    "capture may have ended before they ran, or the recorder's buffer may have filled up.";

struct EventValue {
  uint64_t value;
  EventId event;
};

// An end of a flow that names a time on a track, and not an event.
struct FlowPoint {
  uint64_t flow;
  Picos time;
  TrackId track;
  bool produces;
  bool consumes;
  bool binds_to_next;  // To the next event to start, and not the one around the time.
};

// What few events have. Each thread gathers its own and hands them over in a batch.
struct Hints {
  // A consumer is caused by the latest producer of the same value that starts before it.
  std::vector<EventValue> producers;
  std::vector<EventValue> consumers;
  std::vector<FlowPoint> flow_points;
  std::vector<EventValue> step_numbers;
  // Device work with one value belongs to one run of its program.
  std::vector<EventValue> execution_ids;
  // For Trace::finished_by.
  std::vector<EventValue> finished_by;
  std::vector<Untimed> untimed;
  Column<Allocation> allocations;
  // Launches that no kernel names, and kernels that name no launch. The values are unused.
  std::vector<EventValue> unmatched_launches;
  std::vector<EventValue> unmatched_kernels;
};

struct Draft;

// How a recorder's events are to be understood.
struct Conventions {
  // On an accelerator, a step lasts as long as its host marker and not as its device work.
  bool markers_time_steps = false;
  // Operators take their scope and source from what encloses them, and kernels their op from
  // their launch.
  bool scopes_from_nesting = false;
  // False if the importer skipped the threads, where the steps may well be marked.
  bool infer_steps = true;
  // The input ends early, so the last steps may lack events.
  bool cut = false;
  // The recorder keeps one window without long silences, so a lone event far from it is misplaced.
  bool compact = false;
  // Changes the ops of device work, once that is linked to its launches.
  void (*refine_ops)(Draft&) = nullptr;
};

// Importers translate into this; it owns the rules for nesting, links, runs, steps and phases.
// Text passed in is copied.
class TraceBuilder {
 public:
  explicit TraceBuilder(bool keep_records);
  ~TraceBuilder();

  // Safe from any thread. Equal values get equal ids.
  // The HLO is not copied, and must lie in one of the trace's buffers.
  ProgramId AddProgram(std::string_view name, std::optional<uint64_t> id,
                       std::string_view hlo = {});
  OpId AddOp(const Op& op);
  LabelId AddLabel(const Label& label);
  std::string_view AddText(std::string_view text);
  void AddHints(Hints hints);
  void AddCaveat(std::string_view code, std::string_view message, uint64_t count = 1);
  // For events that may be a device's work, and could not be read as such.
  void NoteUnreadDeviceEvents(uint64_t count);

  // For one thread at a time.
  DeviceId AddDevice(std::string_view name, DeviceKind kind, std::string_view model,
                     bool auxiliary = false);
  // Makes room for the events, which may then be filled in any order from any thread, and
  // returns the first one's id.
  EventId AddTrack(std::string_view name, TrackKind kind, DeviceId device, size_t event_count);
  Conventions& conventions();

  // An importer sets start, duration, label and record of events, and the trace's host, origin
  // and arguments. Times must be within kTimeLimit and durations must not be negative.
  Trace& trace();
  bool keeps_records() const { return keep_records_; }

  Trace Finish() &&;

 private:
  struct State;
  std::unique_ptr<State> state_;
  bool keep_records_;
};

}  // namespace stepscope

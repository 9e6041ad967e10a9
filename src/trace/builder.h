#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string_view>
#include <vector>

#include "trace/trace.h"

namespace stepscope {

// An event with this label is removed when the trace is finished.
constexpr LabelId kDropped = kNone;

constexpr std::string_view kBadDurationsMessage =
    "Events with a missing, negative or impossibly long duration are counted with none.";
constexpr std::string_view kKernelsMissingMessage =
    "Some launches have no kernel in the trace, so the GPU may have been busier than it seems. The "
    "capture may have ended before they ran, or the recorder's buffer may have filled up.";

// Packed, because a capture can have one of these for most of its events.
#pragma pack(push, 4)
struct EventValue {
  uint64_t value;
  EventId event;
};
#pragma pack(pop)

// One end of a flow that is given as a time on a track, and not as an event.
struct FlowPoint {
  uint64_t flow;
  Picos time;
  TrackId track;
  bool produces;
  bool consumes;
  // It binds to the next event that starts, and not to the one around the time.
  bool binds_to_next;
};

// Facts that only some events have, and that are therefore kept outside the columns. Each thread of
// an importer collects its own Hints and passes them to AddHints.
struct Hints {
  // A consumer is caused by the latest producer of the same value that starts before it.
  std::vector<EventValue> producers;
  std::vector<EventValue> consumers;
  std::vector<FlowPoint> flow_points;
  std::vector<EventValue> step_numbers;
  // Device work with the same value belongs to the same execution of its program.
  std::vector<EventValue> execution_ids;
  // For the fields of Trace that have these names.
  std::vector<EventValue> finished_by;
  std::vector<EventValue> sequence_numbers;
  std::vector<Untimed> untimed;
  Column<Allocation> allocations;
  // Launches whose correlation id no kernel has, and kernels that have none. The values are unused.
  std::vector<EventValue> unmatched_launches;
  std::vector<EventValue> unmatched_kernels;
};

struct Draft;

// Settings by which an importer tells the passes how its recorder behaves.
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
  // The recorder captures one window with no long gaps, so a lone event far outside it has a wrong
  // timestamp.
  bool compact = false;
  // The file joins several windows of one process, each with other kinds of step.
  bool has_stages = false;

  // These are passes that need the names of frameworks. The first change the ops of device work,
  // once that is linked to its launches.
  std::vector<std::function<void(Draft&)>> refine_ops;
  // It is tried before the builder's own ways to find steps, and works as they do.
  bool (*find_steps)(Draft&) = nullptr;
  void (*last_pass)(Draft&) = nullptr;
};

// Importers add tracks, labels and events to a builder. Finish then runs the passes that find
// nesting, links, executions, steps and phases. Text that is passed in is copied.
class TraceBuilder {
 public:
  explicit TraceBuilder(bool keep_records);
  ~TraceBuilder();

  // These may be called from any thread. Equal values get equal ids. The HLO is not copied, and
  // must lie in one of the trace's buffers.
  ProgramId AddProgram(std::string_view name, std::optional<uint64_t> id,
                       std::string_view hlo = {});
  OpId AddOp(const Op& op);
  LabelId AddLabel(const Label& label);
  std::string_view AddText(std::string_view text);
  void AddHints(Hints hints);
  void AddCaveat(std::string_view code, std::string_view message, uint64_t count = 1);
  // Reports events that may be a device's work, but whose type the importer does not know.
  void NoteUnreadDeviceEvents(uint64_t count);

  // These may be called by only one thread at a time.
  DeviceId AddDevice(std::string_view name, DeviceKind kind, std::string_view model,
                     bool auxiliary = false);
  // Makes room for the events, which may then be filled in any order from any thread, and
  // returns the first one's id.
  EventId AddTrack(std::string_view name, TrackKind kind, DeviceId device, size_t event_count);
  Conventions& conventions();

  // An importer sets start, duration, label and record of events, and the trace's host, origin,
  // logged waits and arguments. Times must be within kTimeLimit and durations must not be negative.
  Trace& trace();
  bool keeps_records() const { return keep_records_; }

  Trace Finish() &&;

 private:
  struct State;
  std::unique_ptr<State> state_;
  bool keep_records_;
};

}  // namespace stepscope

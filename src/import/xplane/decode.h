#pragma once

#include <optional>
#include <vector>

#include "import/xplane/device_times.h"
#include "import/xplane/label_cache.h"
#include "import/xplane/space.h"
#include "trace/builder.h"

namespace stepscope::xplane {

// A line, with the track that its events go to.
struct LinePlan {
  const Plane* plane = nullptr;
  const Line* line = nullptr;
  PlaneLabels* labels = nullptr;
  LineKind kind = LineKind::kOther;
  DeviceId device = kNone;
  uint64_t device_ordinal = 0;
  uint64_t process = 0;
  EventId first = 0;
  std::optional<Picos> origin;  // Empty if the line's timestamp is out of range.
  DeviceTimes device_times;     // Empty unless the plane is a TPU's.
};

// A sentinel is used because copying an optional stalls the processor in the hottest loop.
constexpr uint64_t kNoFlow = 0;

// An XLA op that ran on a host thread.
struct CpuOp {
  EventId event;
  bool has_run_id;
  uint64_t run_id;
  uint64_t device_ordinal;
  uint64_t flow;
};

inline uint64_t CpuExecutionKey(uint64_t device_ordinal, uint64_t run_id) {
  return HashOf(device_ordinal, run_id);
}

// The end of an op, keyed by its flow, or of an execution, keyed by CpuExecutionKey.
struct CpuEnd {
  uint64_t key;
  Picos time;
  EventId marker;
  auto operator<=>(const CpuEnd&) const = default;
};

// The device work of one step, in a file that was grouped when it was recorded.
struct Group {
  TimeRange time = TimeRange::Nothing();
  bool computes = false;
};

// What a chunk holds besides events and hints.
struct Decoded {
  std::vector<CpuOp> cpu_ops;
  std::vector<CpuEnd> cpu_op_ends;
  std::vector<CpuEnd> cpu_execution_ends;
  HashMap<uint64_t, Group> groups;
  // TensorFlow's ids of the function calls that tf.data makes, and the id of the call that each
  // executor event runs.
  std::vector<uint64_t> loader_calls;
  std::vector<EventValue> executors;
  uint64_t unnamed_events = 0;
  uint64_t bad_durations = 0;
};

// Fills in the chunk's events. Throws MalformedWire.
Decoded DecodeChunk(LinePlan& plan, const Chunk& chunk, const char* file_start,
                    TraceBuilder& builder);

// Links a step marker on a device to the host's marker of the same group.
uint64_t GroupFlow(uint64_t group);

}  // namespace stepscope::xplane

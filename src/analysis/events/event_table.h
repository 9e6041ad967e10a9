#pragma once

#include <string>

#include "table/table.h"
#include "trace/trace.h"

namespace stepscope {

// The table of all events, which SQL and the Parquet export read one cell at a time.
class EventCells {
 public:
  enum Column : uint8_t {
    kId,
    kHost,
    kDevice,
    kTrack,
    kName,
    kStartPs,
    kDurationPs,
    kEndPs,
    kStartMs,
    kDurationMs,
    kActivity,
    kStep,
    kProgram,
    kOp,
    kCategory,
    kScope,
    kSource,
    kParentId,
    kCauseId,
    kArguments,
  };
  static const TableSpec& Spec();

  // An id has the host's number in its high bits and the EventId in its low bits.
  static constexpr int kEventBits = 32;
  static int64_t IdOf(size_t host, EventId event) {
    return static_cast<int64_t>(host) << kEventBits | event;
  }

  // Returned text is valid until the next call.
  Value Get(const Trace& trace, size_t host, const Track& track, EventId event, Column column);

 private:
  std::string arguments_;
};

// The event's arguments as a JSON object, or empty text if it has none.
std::string ArgumentsJson(const Trace& trace, EventId event);

}  // namespace stepscope

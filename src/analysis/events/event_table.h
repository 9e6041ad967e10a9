#pragma once

#include <string>

#include "table/table.h"
#include "trace/trace.h"

namespace stepscope {

// Every event as one row, read a cell at a time: for SQL and for Parquet.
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

  // An id is the host's number and the event's, side by side.
  static constexpr int kEventBits = 32;
  static int64_t IdOf(size_t host, EventId event) {
    return static_cast<int64_t>(host) << kEventBits | event;
  }

  // Text lasts until the next call.
  Value Get(const Trace& trace, size_t host, const Track& track, EventId event, Column column);

 private:
  std::string arguments_;
};

// An object, or empty if the event has none.
std::string ArgumentsJson(const Trace& trace, EventId event);

}  // namespace stepscope

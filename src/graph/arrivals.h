#pragma once

#include <optional>
#include <string>
#include <vector>

#include "base/intervals.h"
#include "trace/trace.h"

namespace stepscope::graph {

// What repeats from one of a device's collectives to another.
struct Channel {
  DeviceId device = kNone;
  std::string kind;
  std::string group;
  std::string op;  // The instruction, if a program runs it.
  std::optional<uint32_t> group_size;
  std::optional<double> bytes;
  std::optional<int64_t> peer;
  uint64_t count = 0;  // In the whole capture, even if not all are listed.

  bool is_pair() const { return kind == "send" || kind == "recv" || kind == "send-recv"; }
};

// One device's part in one collective.
struct Arrival {
  TimeRange time;
  Picos busy = 0;         // This is less than its time if it is several kernels.
  Picos exposed = 0;      // The part of `busy` that no compute overlaps.
  EventId event = kNone;  // The longest of those kernels.
  uint32_t channel = 0;
  StepId step = kNone;
  uint64_t marker = 0;  // A hash of its step's kind and number, if steps are marked.
  std::optional<uint64_t> sequence;
};

// One host's collectives. Each device's arrivals are in order of start.
struct HostArrivals {
  std::optional<int64_t> origin_unix_ns;
  std::optional<int64_t> rank;
  std::vector<Channel> channels;
  std::vector<Arrival> arrivals;
  // Arrivals that start later than this are not listed.
  Picos listed_until = kTimeLimit;
};

// `compute` has the time in which each device computes. Without it, all time counts as exposed.
// Of a device with more than `most` arrivals, only the first are listed.
HostArrivals FindArrivals(const Trace& trace, const std::vector<const IntervalSet*>& compute = {},
                          size_t most = SIZE_MAX);

}  // namespace stepscope::graph

#pragma once

#include <string_view>
#include <vector>

#include "trace/trace.h"

// What waits for what. The idle causes and the graph of a capture are both made from these.
namespace stepscope::graph {

enum class EdgeType : uint8_t {
  kLaunch,      // Device work waits for the host's call that sends it.
  kOrder,       // Work waits for the work before it on its stream or thread.
  kEventWait,   // A stream waits for work on another.
  kHostSync,    // A thread waits for device work.
  kRead,        // The same, in order to read a value.
  kOperand,     // An op waits for the op that makes its input.
  kHandoff,     // A thread waits for another.
  kCollective,  // A collective, or a send and its receive, waits for its last member.
};
constexpr size_t kEdgeTypes = 8;

std::string_view NameOf(EdgeType type);

// A shorter pause before work that is ready is only the cost of starting it.
constexpr Picos kShortestWait = 30 * kMicrosecond;
// A thread wakes within this time, and a device's clock is within it of the host's.
constexpr Picos kWakeUp = 200 * kMicrosecond;
// Starting work never takes longer than this, so a longer pause has another cause.
constexpr Picos kLongestLatency = kMillisecond;

// Finds the host's call that sent each piece of a device's work. Times must come in order.
class LaunchCursor {
 public:
  LaunchCursor(const Trace& trace, const Device& device) : trace_(trace), device_(device) {}

  // The execution that is under way at the time, or else the next one, or else null.
  const Execution* ExecutionFrom(Picos time);
  // A GPU is sent each kernel, and any other device a whole program. The result may be kNone.
  EventId CallFor(EventId work, Picos time);

 private:
  const Trace& trace_;
  const Device& device_;
  size_t execution_ = 0;
};

// A call of the training loop that waits for a value from a device.
struct Read {
  TimeRange time;
  std::string_view name;
};

// In order of end.
std::vector<Read> FindReads(const Trace& trace);

}  // namespace stepscope::graph

#pragma once

#include <array>
#include <cstdint>
#include <numeric>

namespace stepscope::graph {

// Each instant of a device's time is in exactly one part.
enum Part : uint8_t {
  kCompute,
  kCommunication,  // Exposed, and not known to be waiting.
  kCopy,           // This includes idle time in which the host prepares a copy.
  kInput,
  kCompile,
  // These four divide the breakdown's "other".
  kSync,         // Idle since the host read a value back.
  kHostGap,      // Idle in a long pause, waiting for the host.
  kLaunch,       // Idle in a short pause, or while the host dispatches.
  kUnexplained,  // Idle with work queued, or busy with work of no known kind.
  kWaiting,      // In a collective that another member has not reached.
  kParts,
};

// The part of a host's work that keeps no device idle.
constexpr Part kHidden = kParts;

// In milliseconds.
struct PartTimes : std::array<double, kParts> {
  double Total() const { return std::accumulate(begin(), end(), 0.0); }
};

}  // namespace stepscope::graph

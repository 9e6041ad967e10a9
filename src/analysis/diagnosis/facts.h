#pragma once

#include <array>
#include <numeric>
#include <string>
#include <vector>

#include "analysis/common/breakdown.h"
#include "analysis/common/selection.h"

// What the rules know of one host. Durations are in milliseconds, and so are points in time, which
// count from the host's first event.
namespace stepscope::diagnosis {

// Each instant of a device's time is in exactly one part.
enum Part : uint8_t {
  kCompute,
  kCommunication,
  kCopy,  // This includes idle time in which the host prepares a copy.
  kInput,
  kCompile,
  // The following parts divide the breakdown's "other".
  kSync,         // Idle since the host read a value back.
  kHostGap,      // Idle in a long pause, waiting for the host.
  kLaunch,       // Idle in a short pause, or while the host dispatches.
  kUnexplained,  // Idle with work queued, or busy with work of no known kind.
  kParts,
};

struct PartTimes : std::array<double, kParts> {
  double Total() const { return std::accumulate(begin(), end(), 0.0); }
};

// The name of the NamedTime that stands for an evaluation between training steps.
constexpr std::string_view kEvaluation = "evaluation";

// The total time of one host range, program or evaluation in a cycle.
struct NamedTime {
  std::string name;
  double time = 0;
  double idle = 0;    // How much of that time is in the parts kSync and kHostGap.
  bool rare = false;  // Most cycles lack it.
};

// A cycle is a steady step together with the gap that follows it.
struct Cycle {
  int64_t number = 0;
  double start = 0;
  double end = 0;
  PartTimes parts{};  // The mean over devices. Rules take out the time that they claim.
  std::vector<PartTimes> by_device;
  std::vector<NamedTime> named_times;
  double flops = 0;
};

struct AllocatorFacts {
  std::string host;
  std::string name;
  double peak = 0;
  double capacity = 0;
  double peak_time = 0;
  double growth = 0;  // In bytes for each step.
};

struct HostFacts {
  std::string host;
  std::string kind;
  bool steps_inferred = false;
  Framework framework = Framework::kUnknown;
  DeviceKind device_kind = DeviceKind::kCpu;
  bool host_recorded = false;
  bool unread_device_events = false;
  bool kind_unknown = false;  // The steps' markers do not say which kind of step they are.
  std::vector<std::string> devices;
  std::vector<Cycle> cycles;  // Empty without steady steps that have device work.

  // The names behind most of the parts kInput, kCompile and kSync.
  std::string loader;
  std::string compiled;
  std::string compile_reason;
  std::string read;

  // These are means for one cycle on one device.
  double work_items = 0;  // The number of kernels or ops.
  double barriers = 0;    // The time in kCommunication that is spent at barriers.
  double staging = 0;     // The time in kCopy in which the host prepares the copy.
  double idle_python_calls = 0;

  std::vector<AllocatorFacts> allocators;
};

// The median of each part over the host's cycles.
PartTimes MedianParts(const HostFacts& host);

HostFacts GatherFacts(const Trace& trace, const std::vector<DeviceActivity>& activities,
                      const StepFilter& filter);

}  // namespace stepscope::diagnosis

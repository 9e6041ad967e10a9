#pragma once

#include <array>
#include <numeric>
#include <string>
#include <vector>

#include "analysis/common/breakdown.h"
#include "analysis/common/selection.h"

// What the rules know of one host. Times are in milliseconds, and places count from its first
// event.
namespace stepscope::diagnosis {

enum Part : uint8_t {
  kCompute,
  kCommunication,
  kCopy,  // Also idle while the host readies a copy.
  kInput,
  kCompile,
  // The rest divide the breakdown's "other".
  kSync,    // Idle since the host read a value back.
  kGap,     // Idle in a long pause, for the host.
  kLaunch,  // Idle in a short pause, or while the host dispatches.
  kRest,    // Idle with work queued, or busy with work of no known kind.
  kParts,
};

struct Ledger : std::array<double, kParts> {
  double Total() const { return std::accumulate(begin(), end(), 0.0); }
};

// The name of the occupant that stands for an evaluation between training steps.
constexpr std::string_view kEvaluation = "evaluation";

// A range on the host, or a program, that took a notable part of a cycle.
struct Occupant {
  std::string name;
  double time = 0;
  double idle = 0;    // Of its time, that of kSync and kGap.
  bool rare = false;  // Most cycles lack it.
};

// A steady step and its gap.
struct Cycle {
  int64_t number = 0;
  double start = 0;
  double end = 0;
  Ledger parts{};  // Of the mean device. Rules take out what they claim.
  std::vector<Ledger> by_device;
  std::vector<Occupant> occupants;
  double flops = 0;
};

struct AllocatorFacts {
  std::string name;
  double peak = 0;
  double capacity = 0;
  double peak_time = 0;
  double growth = 0;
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

  // What accounts for most of these parts.
  std::string loader;
  std::string compiled;
  std::string compile_reason;
  std::string read;

  // In the mean cycle, on the mean device.
  double work_items = 0;
  double barriers = 0;  // Of kCommunication.
  double staging = 0;   // Of kCopy.
  double idle_python_calls = 0;
  bool has_python_frames = false;
  std::vector<AllocatorFacts> allocators;
};

HostFacts GatherFacts(const Trace& trace, const std::vector<DeviceActivity>& activities,
                      const StepFilter& filter);

}  // namespace stepscope::diagnosis

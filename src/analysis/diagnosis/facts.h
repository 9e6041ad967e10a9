#pragma once

#include <array>
#include <string>
#include <vector>

#include "analysis/common/breakdown.h"
#include "analysis/common/selection.h"
#include "analysis/serving/token_times.h"
#include "graph/build.h"

// What the rules know of one kind of step on one host. Durations are in milliseconds, and so are
// points in time, which count from the host's first event.
namespace stepscope::diagnosis {

using graph::Part;
using graph::PartTimes;
using enum graph::Part;

// The name of the NamedTime that stands for an evaluation between training steps.
constexpr std::string_view kEvaluation = "evaluation";

// The total time of one host range, program or evaluation in a cycle.
struct NamedTime {
  std::string name;
  double time = 0;
  double idle = 0;    // How much of that time is in the parts kSync and kHostGap.
  size_t cycles = 0;  // How many cycles have it.
};

// A range or a call on the host.
struct HostName {
  std::string text;
  bool is_frame = false;
  bool updates = false;  // It is an optimizer's step.
  bool collects_garbage = false;
  bool saves = false;
};

// Where the host was, from the outside in: the user's outermost and innermost range, the call that
// this made, and the operator or runtime call inside that.
enum Level : uint8_t { kOuterRange, kInnerRange, kCall, kInnerCall, kLevels };

// Time in which the devices wait for the host. Its names index HostFacts::names, where 0 is none.
struct HostShare {
  Part part = kHostGap;  // Or else kSync.
  std::array<uint32_t, kLevels> names{};
  double time = 0;
};

// How much a device was given to do. Zero is unknown.
struct Workload {
  double flops = 0;
  double blocks = 0;   // In the grids of its kernels.
  double items = 0;    // Kernels or ops.
  double experts = 0;  // The time in a mixture of experts, whose routing no shape or grid shows.
};

struct DeviceCycle {
  PartTimes parts{};
  TimeRange window;
  Workload work;
  // The largest share of its cycles that any part of the device skipped, if that was recorded.
  std::optional<double> throttled;
};

// A cycle is a steady step together with the gap that follows it, or a whole capture without steps.
struct Cycle {
  int64_t number = 0;
  double start = 0;
  double end = 0;
  PartTimes parts{};  // The mean over devices. Rules take out the time that they claim.
  std::vector<DeviceCycle> devices;
  std::vector<NamedTime> named_times;
  std::vector<HostShare> host_shares;
  Rare<Batch> batch;
  TokenTimes tokens;
};

// What the job is seen to use, so that advice does not ask for it.
struct Setup {
  bool has_loader = false;
  bool copies_pageable = false;  // Some copy to a device is from memory that is not pinned.
  bool copies_pinned = false;
  bool copies_on_device = false;  // Most of a GPU's copying is not to or from the host.
  bool lacks_tf32 = false;        // 32-bit matrix products leave their GPU's tensor cores unused.
  bool traces_python = false;
  bool compiles = false;
  bool replays_graphs = false;
  bool ddp = false;
  bool fsdp = false;
};

struct HostFacts {
  std::string host;
  std::string kind;
  bool steady = true;
  bool has_steps = true;
  bool steps_inferred = false;
  Framework framework = Framework::kUnknown;
  DeviceKind device_kind = DeviceKind::kCpu;
  bool host_recorded = false;
  bool unread_device_events = false;
  bool kind_unknown = false;  // The steps' markers do not say which kind of step they are.
  // Other kinds of step come between these, and a wait for input was moved to the step that it
  // feeds.
  bool input_moved = false;
  double span = 0;  // Of the whole capture.
  Setup setup;
  Engine engine = Engine::kNone;
  // For a server, these are as in ServerTimes.
  double usual_decode = 0;
  double all_decodes = 0;
  std::vector<std::string> devices;
  std::vector<DeviceId> device_ids;
  std::vector<Cycle> cycles;  // Empty without device work.
  std::vector<HostName> names;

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

  double longest_launch = 0;  // The longest single pause in kLaunch.

  // What the breakdown counts as "other", summed over cycles and devices. Here kCopy is the time in
  // which the host prepares a copy.
  PartTimes other_in_steps{};
  PartTimes other_in_gaps{};

  graph::HostGraph graph;  // Of the first cycles.
};

// The median of each part over some cycles, or over all of the host's.
PartTimes MedianParts(const std::vector<const Cycle*>& cycles);
PartTimes MedianParts(const HostFacts& host);

// What GatherFacts needs that is the same for every kind of step.
struct HostSources {
  const Trace& trace;
  const graph::HostActivity& host;
  const graph::HostArrivals& arrivals;
  const graph::Detail& detail;
};

// Takes steps of one kind. For a capture without steps, `typical` is empty.
HostFacts GatherFacts(const HostSources& sources, const TypicalSteps& typical);

}  // namespace stepscope::diagnosis

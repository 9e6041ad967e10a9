#pragma once

#include <optional>
#include <string_view>

#include "import/xplane/programs.h"
#include "import/xplane/space.h"
#include "trace/builder.h"

namespace stepscope::xplane {

// The name of the marker of a CPU op's end starts with this.
constexpr std::string_view kCpuOpEndPrefix = "end: ";

// What a line's events are.
enum class LineKind : uint8_t {
  kThread,
  kGpuStream,
  kTpuOps,
  kTpuAsyncOps,
  kTpuPrograms,
  kSteps,
  kOther,
  kCount
};

// What decides an event's label, and where its op and program are added.
struct Described {
  const EventMetadata& metadata;
  const Stats& stats;  // Those of the metadata, overlaid with the event's own.
  Programs& programs;
  TraceBuilder& builder;
};

Label HostLabel(const Described& event);
Label DeviceLabel(LineKind line, const Described& event);

// The op of an event that has an hlo_op stat or is on a TPU's op line.
struct XlaOp {
  Label label;  // It has the event's name and the role kOp.
  // The HLO shows that XLA generated the op's kernels, and named them after the op.
  bool generated = false;
};
XlaOp AddXlaOp(std::string_view name, const Described& event);
// Takes TensorFlow's "name:Type".
OpId AddFrameworkOp(std::string_view text, TraceBuilder& builder);

// Splits "train 12"; either part may be missing.
struct StepName {
  std::string_view kind;
  std::optional<int64_t> number;
};
StepName ParseStepName(std::string_view text);

}  // namespace stepscope::xplane

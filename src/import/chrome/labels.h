#pragma once

#include <optional>

#include "import/chrome/raw_event.h"
#include "trace/builder.h"

namespace stepscope::chrome {

// Kineto's categories, in all their spellings.
enum class Category : uint8_t {
  kUnknown,
  kOperator,
  kAnnotation,
  kPython,
  kRuntime,
  kKernel,
  kTransfer,
  kOnDevice,  // Shown on a device's tracks, but not work: a repeated host range, or a wait.
  kLaunchFlow,
  kBookkeeping,
};

Category CategoryOf(const RawEvent& event);

struct Meaning {
  LabelId label = kNone;
  Category category = Category::kUnknown;
  std::optional<int64_t> device;
  std::optional<int64_t> step_number;
  bool launches_kernel = false;
};

// With plain_slices_are_work, a slice of no known category is an operator and not an annotation.
Meaning Interpret(const RawEvent& event, bool plain_slices_are_work, TraceBuilder& builder);

}  // namespace stepscope::chrome

#pragma once

#include <optional>

#include "import/chrome/categories.h"
#include "import/chrome/parse/raw_event.h"
#include "trace/builder.h"

namespace stepscope::chrome {

struct Meaning {
  LabelId label = kNone;
  Category category = Category::kUnknown;
  std::optional<int64_t> device;
  std::optional<int64_t> step_number;
  bool launches_kernel = false;
};

// Facts about the whole trace that decide how each of its events is read.
struct Dialect {
  // A slice of no known category is an operator, and not an annotation.
  bool plain_slices_are_work = false;
  // Our SDK marked the steps with their kinds, so PyTorch's own markers only repeat some of them.
  bool steps_have_kinds = false;
};

bool MarksStepWithKind(const RawEvent& event);

// Returns a slice's label. `meaning` must have its category, and gets what else the name tells.
LabelId Interpret(const RawEvent& event, Dialect dialect, TraceBuilder& builder, Meaning& meaning);

}  // namespace stepscope::chrome

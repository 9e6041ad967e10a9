#pragma once

#include "trace/trace.h"

namespace stepscope {

// Tells products, attention, elementwise work and the optimizer apart.
class WorkClassifier {
 public:
  // The texts must be interned.
  WorkKind KindOf(const Label& label, const Op& op);

 private:
  WorkKind Remembered(std::string_view text, WorkKind (*classify)(std::string_view));

  HashMap<uint64_t, WorkKind> known_;  // Many ops share a scope, a category or a kernel.
};

}  // namespace stepscope

#pragma once

#include "trace/trace.h"

namespace stepscope {

// Tells products, attention, elementwise work and the optimizer apart.
class WorkClassifier {
 public:
  // The texts must be interned.
  WorkKind KindOf(const Label& label, const Op& op);
  // The label must have its kind of work.
  LayerPart PartOf(const Label& label, const Op& op);

 private:
  template <typename Kind>
  Kind Remembered(std::string_view text, Kind (*classify)(std::string_view));

  HashMap<uint64_t, uint8_t> known_;  // Many ops share a scope, a category or a kernel.
};

}  // namespace stepscope

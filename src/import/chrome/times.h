#pragma once

#include "base/caveats.h"
#include "import/chrome/parse/document.h"

namespace stepscope::chrome {

// Turns pairs of begin and end events into slices: the begin event gets the duration, and the end
// event is ignored later. Also marks timestamps of zero as unusable where they mean "unknown".
void ResolveTimes(Document& document, Caveats& caveats);

// A time among the events, in nanoseconds, to count picoseconds from.
int64_t ChooseOrigin(const Document& document);

template <typename Doc, typename Visit>
void ForEachItem(Doc& document, Visit visit) {
  for (auto& batch : document.items) {
    for (auto& item : batch) visit(item);
  }
}

}  // namespace stepscope::chrome

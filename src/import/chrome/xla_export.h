#pragma once

#include "base/column.h"
#include "import/chrome/parse/document.h"

// JAX's .trace.json.gz is an XSpace that was turned into JSON. It is turned back, so that what
// XLA's events mean is known in one place.
namespace stepscope::chrome {

bool IsXlaExport(const Document& document);

// The document's arguments must have been kept.
Column<char> ToXSpace(const Document& document);

}  // namespace stepscope::chrome

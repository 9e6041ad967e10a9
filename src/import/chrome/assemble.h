#pragma once

#include "import/chrome/parse/document.h"
#include "trace/builder.h"

namespace stepscope::chrome {

// Moves the document's events into the builder, with their tracks, labels and links.
void Assemble(Document& document, TraceBuilder& builder);

}  // namespace stepscope::chrome

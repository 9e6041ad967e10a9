#pragma once

#include <string_view>

#include "import/common/source.h"
#include "trace/trace.h"

namespace stepscope::xplane {

// Takes the first bytes of the content, after decompression.
bool Recognizes(std::string_view head);
// Whether an uncompressed file seems complete: false if it ends inside one of its top-level fields.
bool LooksWhole(std::string_view content);
Trace Import(const Source& source);

}  // namespace stepscope::xplane

#pragma once

#include <string_view>

#include "import/common/source.h"
#include "trace/trace.h"

namespace stepscope::xplane {

// Takes the first bytes of the content, after decompression.
bool Recognizes(std::string_view head);
// A quick look at an uncompressed file's frames: false if it stops inside one.
bool LooksWhole(std::string_view content);
Trace Import(const Source& source);

}  // namespace stepscope::xplane

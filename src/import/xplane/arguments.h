#pragma once

#include <string_view>
#include <vector>

#include "import/xplane/space.h"
#include "trace/trace.h"

namespace stepscope::xplane {

// Decodes the stats of the event at an offset in the file, together with those of its metadata.
std::vector<Argument> ReadArguments(const Space& space, std::string_view bytes, uint64_t offset);

}  // namespace stepscope::xplane

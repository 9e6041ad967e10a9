#pragma once

#include <functional>
#include <string_view>

#include "record/record_options.h"

namespace stepscope {

using Say = std::function<void(std::string_view message)>;

// Runs the command under nsys and writes its archive. Returns the exit status to pass on.
// Throws Error, but only before the command starts.
int Record(const RecordOptions& options, const Say& say);

}  // namespace stepscope

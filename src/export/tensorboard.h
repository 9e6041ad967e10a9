#pragma once

#include <string>

#include "base/caveats.h"

namespace stepscope {

// Writes a run's metrics as TensorBoard's event files: the first process's in the folder, and each
// other's in a subfolder. They replace those of an earlier export. Throws Error.
Caveats ExportTensorBoard(const std::string& run, const std::string& folder);

}  // namespace stepscope

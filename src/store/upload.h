#pragma once

#include <string>
#include <vector>

#include "table/table.h"

namespace stepscope {

// Copies profiles to DESTINATION/plugins/profile/NAME, and whole runs to DESTINATION/RUN. A source
// is a file, a capture's folder, a folder with captures at any depth, or a run. A capture reads as
// incomplete until its last file is there, and a second try copies only what is missing. Returns
// the table `uploads`. Throws Error.
Result Upload(const std::vector<std::string>& sources, const std::string& destination,
              bool overwrite);

}  // namespace stepscope

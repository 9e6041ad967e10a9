#pragma once

#include "store/discovery/capture.h"

namespace stepscope::server {

// The viewer as one file, with the answers that its tables and charts need. Takes a loaded capture.
std::string SnapshotHtml(const Capture& capture);

}  // namespace stepscope::server

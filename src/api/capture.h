#pragma once

#include <memory>
#include <string>
#include <vector>

#include "base/caveats.h"
#include "base/input.h"

namespace stepscope {

struct HostFile {
  std::string host;
  std::string path;
  uint64_t size = 0;
  std::shared_ptr<const Input> input;  // Set if the bytes are not in a file.
  std::string part;                    // Of a combined archive.
};

// One profiling window over one or more hosts.
struct Capture {
  std::string name;
  std::vector<HostFile> files;
  Caveats caveats;
};

// Each path is a file, a capture's folder, or a folder with captures at any depth, of which the
// newest complete one is taken. Together they are the hosts of one capture. Throws Error.
Capture FindCapture(const std::vector<std::string>& paths);

}  // namespace stepscope

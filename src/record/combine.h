#pragma once

#include <string>
#include <vector>

#include "base/caveats.h"

namespace stepscope {

struct CombineOptions {
  std::vector<std::string> inputs;
  std::string output;
  bool overwrite = false;
  // Raw reports and system metadata hold the job's environment, so they are dropped by default.
  enum class Reports : uint8_t { kNone, kFirst, kAll } reports = Reports::kNone;
  bool keep_environment = false;
};

// Writes one archive that stores what the inputs share once. Throws Error.
Caveats Combine(const CombineOptions& options);

}  // namespace stepscope

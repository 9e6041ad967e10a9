#pragma once

#include <string>
#include <vector>

#include "table/table.h"

namespace stepscope {

// One program's ProfiledInstructionsProto, as text.
struct LatencyFile {
  std::string name;  // XLA finds it in a folder by the program's fingerprint.
  std::string text;
};

// Takes the table `latencies`, and keeps its order.
std::vector<LatencyFile> ToPgle(const Table& latencies);

}  // namespace stepscope

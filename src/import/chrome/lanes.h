#pragma once

#include <string>
#include <vector>

#include "import/chrome/parse/document.h"

namespace stepscope::chrome {

// One thread or stream of the file.
struct Lane {
  std::string process;
  std::string thread;
  std::string process_name;
  std::string name;  // The thread's name, or its id if it has none.
};

// The result is indexed by Item::lane.
std::vector<Lane> DescribeLanes(const Document& document);
std::vector<size_t> InNaturalOrder(const std::vector<Lane>& lanes);

}  // namespace stepscope::chrome

#pragma once

#include <map>
#include <string>
#include <vector>

#include "analysis/analysis.h"

namespace stepscope {

struct Arguments {
  std::vector<std::string> positional;
  std::map<std::string, std::string, std::less<>> options;  // A flag's value is empty.

  // Removes the option.
  std::optional<std::string> Take(std::string_view name);
};

// Throws UsageError.
Arguments ParseArguments(std::vector<std::string> words, const std::vector<OptionSpec>& specs);

}  // namespace stepscope

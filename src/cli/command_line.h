#pragma once

#include <optional>
#include <string>
#include <vector>

#include "analysis/analysis.h"
#include "cli/tools.h"

namespace stepscope {

enum class Output : uint8_t { kText, kJson, kCsv };

struct Command {
  // Both are null if there is only a message to print: help, the version or the reference.
  const Analysis* analysis = nullptr;
  const Tool* tool = nullptr;
  std::vector<std::string> tool_arguments;
  std::string message;
  std::vector<std::string> paths;
  bool demo = false;
  Request request;
  Output output = Output::kText;
  std::string table;
  bool wide = false;
};

// Throws UsageError.
Command ParseCommandLine(std::vector<std::string> arguments);

}  // namespace stepscope

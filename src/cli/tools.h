#pragma once

#include <string>
#include <vector>

#include "analysis/analysis.h"

namespace stepscope {

// A command that is not an analysis.
struct Tool {
  std::string_view name;
  std::string_view usage;
  std::string_view summary;
  std::vector<OptionSpec> options;
  // Returns the exit status.
  int (*run)(const Tool& tool, const std::vector<std::string>& words);
  std::vector<std::string_view> verbs;  // What its first argument may be, if not a path.
};

const std::vector<Tool>& Tools();
const Tool* FindTool(std::string_view name);

std::vector<Tool> ViewerTools();
std::vector<Tool> RunTools();
std::vector<Tool> UpkeepTools();
Tool DeclareExport();
Tool DeclareRecord();
Tool DeclareCombine();
Tool DeclareCompletion();

}  // namespace stepscope

#include "cli/tools.h"

namespace stepscope {

const std::vector<Tool>& Tools() {
  static const std::vector<Tool> kTools{DeclareExport(), DeclareRecord(), DeclareCombine()};
  return kTools;
}

const Tool* FindTool(std::string_view name) {
  for (const Tool& tool : Tools()) {
    if (tool.name == name) return &tool;
  }
  return nullptr;
}

}  // namespace stepscope

#include "cli/tools.h"

namespace stepscope {

const std::vector<Tool>& Tools() {
  static const std::vector<Tool> kTools = [] {
    std::vector<Tool> all;
    for (const std::vector<Tool>& group :
         {ViewerTools(),
          RunTools(),
          {DeclareExport(), DeclareRecord(), DeclareCombine(), DeclareCompletion()},
          UpkeepTools()})
      all.insert(all.end(), group.begin(), group.end());
    return all;
  }();
  return kTools;
}

const Tool* FindTool(std::string_view name) {
  for (const Tool& tool : Tools()) {
    if (tool.name == name) return &tool;
  }
  return nullptr;
}

}  // namespace stepscope

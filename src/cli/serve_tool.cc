#include "cli/tools.h"

namespace stepscope {

std::vector<Tool> ViewerTools() { return {}; }

}  // namespace stepscope

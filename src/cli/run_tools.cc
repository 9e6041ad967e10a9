#include "cli/tools.h"

namespace stepscope {

std::vector<Tool> RunTools() { return {}; }

}  // namespace stepscope

#pragma once

#include "command/command.h"

namespace stepscope {

Command DeclareCapture();

}  // namespace stepscope

#pragma once

#include "command/command.h"

namespace stepscope {

// Every command that answers with tables. The terminal adds programs of its own, such as `serve`.
const std::vector<Command>& Commands();

Command DeclareUpload();

}  // namespace stepscope

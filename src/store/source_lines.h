#pragma once

#include "command/command.h"

namespace stepscope {

// It is declared here, and not among the analyses, because it reads files beside the profile.
Command DeclareSource();

}  // namespace stepscope

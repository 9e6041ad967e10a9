#pragma once

#include <string_view>

#include "base/caveats.h"

namespace stepscope {

// To standard output. Throws Error.
void Print(std::string_view bytes);
// One line to standard error, after the program's name.
void Tell(std::string_view message);
std::string CaveatsText(const Caveats& caveats, size_t width = SIZE_MAX);

}  // namespace stepscope

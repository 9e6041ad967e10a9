#pragma once

#include <string_view>

#include "base/caveats.h"

namespace stepscope {

// To standard output. Throws Error.
void Print(std::string_view bytes);
// One line to standard error, after the program's name.
void Tell(std::string_view message);
// Ends the program as soon as the other end of the pipe is closed, even if its process was killed.
void EndWhenClosed(int pipe);
std::string CaveatsText(const Caveats& caveats, size_t width = SIZE_MAX);

}  // namespace stepscope

#pragma once

#include <string_view>

namespace stepscope {

// Gives the bytes to the named parser, and what it makes of them to all that would use it. It
// returns whether they were accepted. Anything but an Error is a fault.
bool Fuzz(std::string_view target, std::string_view bytes);

}  // namespace stepscope

#pragma once

#include <string_view>

namespace stepscope {

// Gives the bytes to the named parser, and what it makes of them to one analysis or, if thorough,
// to all. It returns whether they were accepted. Anything but an Error is a fault.
bool Fuzz(std::string_view target, std::string_view bytes, bool thorough);

}  // namespace stepscope

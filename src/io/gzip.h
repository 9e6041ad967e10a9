#pragma once

#include <string>
#include <string_view>

namespace stepscope {

// The level is zlib's: 1 is the fastest. Throws Error above 2 GiB.
std::string Gzipped(std::string_view bytes, int level);

}  // namespace stepscope

#pragma once

#include <optional>
#include <string_view>

namespace stepscope::hlo {

// The size of a ShapeProto's elements, without padding. Empty if it is malformed or its element
// type is unknown.
std::optional<double> ShapeBytes(std::string_view shape, int depth = 0);

}  // namespace stepscope::hlo

#pragma once

#include <optional>
#include <string_view>

// What the names of GPU kernels say, apart from communication.
namespace stepscope {

// Whether a kernel uses tensor cores (on AMD, matrix cores), as far as its name tells. Empty for a
// matrix product whose name does not say.
std::optional<bool> UsesTensorCores(std::string_view kernel);

}  // namespace stepscope

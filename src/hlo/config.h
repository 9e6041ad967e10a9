#pragma once

#include <optional>
#include <string_view>
#include <vector>

// Picks single settings out of a backend's configuration, which is JSON or an MLIR dictionary.
namespace stepscope::hlo {

// The text from the value of the first such key, at any depth; or empty.
std::string_view After(std::string_view config, std::string_view key);
// These parse the start of a value that After returned. Numbers may be quoted.
std::optional<double> NumberAt(std::string_view value);
std::vector<int64_t> ListAt(std::string_view value);

}  // namespace stepscope::hlo

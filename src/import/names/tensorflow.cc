#include "import/names/tensorflow.h"

#include <algorithm>

#include "base/text.h"

namespace stepscope {

bool IsTensorFlowOp(std::string_view text) {
  if (text.starts_with("Iterator::")) return true;
  const std::string_view name = Before(text, ":");
  const std::string_view type = text.substr(std::min(name.size() + 1, text.size()));
  const auto is_word = [](char c) { return IsUpper(c) || IsLower(c) || IsDigit(c) || c == '_'; };
  const auto is_path = [&](char c) { return is_word(c) || Contains("./->", {&c, 1}); };
  return !name.empty() && !type.empty() && (IsUpper(type[0]) || type[0] == '_') &&
         std::ranges::all_of(type, is_word) && std::ranges::all_of(name, is_path);
}

}  // namespace stepscope

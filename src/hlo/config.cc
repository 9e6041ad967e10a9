#include "hlo/config.h"

#include "base/text.h"

namespace stepscope::hlo {

std::string_view After(std::string_view config, std::string_view key) {
  for (size_t at = 0; (at = config.find(key, at)) != std::string_view::npos; ++at) {
    const size_t end = at + key.size();
    const size_t value = config.find_first_not_of("\" :=", end);
    const bool whole = (at == 0 || Contains("\" {,", config.substr(at - 1, 1))) && value > end;
    if (whole && value != std::string_view::npos) return config.substr(value);
  }
  return {};
}

std::optional<double> NumberAt(std::string_view value) {
  return ParseNumber<double>(value.substr(0, value.find_first_not_of("0123456789.e+-")));
}

std::vector<int64_t> ListAt(std::string_view value) {
  std::vector<int64_t> list;
  if (!ConsumePrefix(value, "[")) return list;
  for (const std::string_view item : Split(Before(value, "]"), ',')) {
    const size_t start = std::min(item.find_first_not_of("\" "), item.size());
    if (const auto number = ParseNumber<int64_t>(Before(item.substr(start), "\"")))
      list.push_back(*number);
  }
  return list;
}

}  // namespace stepscope::hlo

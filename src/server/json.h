#pragma once

#include <concepts>
#include <cstdint>
#include <initializer_list>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/caveats.h"

namespace stepscope::server {

// A JSON value, kept as its text. Empty text and numbers that are not finite are null.
class Json {
 public:
  Json() : text_("null") {}
  Json(bool flag) : text_(flag ? "true" : "false") {}
  Json(std::integral auto number) : text_(std::to_string(number)) {}
  Json(double number);
  Json(std::string_view text);
  Json(const std::string& text) : Json(std::string_view(text)) {}
  Json(const char* text) : Json(std::string_view(text)) {}
  template <typename T>
  Json(const std::optional<T>& value) : Json(value ? Json(*value) : Json()) {}

  static Json Verbatim(std::string text);
  static Json Object(std::initializer_list<std::pair<std::string_view, Json>> members);
  static Json Array(const std::vector<Json>& items);
  template <typename Items, typename Convert>
  static Json Array(const Items& items, Convert convert) {
    std::vector<Json> converted;
    converted.reserve(std::size(items));
    for (const auto& item : items) converted.push_back(convert(item));
    return Array(converted);
  }

  const std::string& text() const { return text_; }

 private:
  std::string text_;
};

Json CaveatsJson(const Caveats& caveats);

}  // namespace stepscope::server

#pragma once

#include <nlohmann/json.hpp>
#include <optional>

#include "table/table.h"

// Small JSON documents. This header is slow to compile, so no other header includes it.
namespace stepscope {

using Json = nlohmann::ordered_json;

// Unknown values and empty text become null.
inline Json OrNull(std::string_view text) { return text.empty() ? Json() : Json(text); }
template <typename T>
Json OrNull(const std::optional<T>& value) {
  return value ? Json(*value) : Json();
}

template <typename Items, typename Convert>
Json JsonArray(const Items& items, Convert convert) {
  Json array = Json::array();
  for (const auto& item : items) array.push_back(convert(item));
  return array;
}

// Writes ASCII, so that a name cannot inject terminal escapes. Invalid UTF-8 becomes U+FFFD.
std::string Dump(const Json& json);

Json CaveatsJson(const Caveats& caveats);
// Each table's name and meaning, and its columns with their units.
Json TableSpecsJson(const std::vector<const TableSpec*>& tables);

}  // namespace stepscope

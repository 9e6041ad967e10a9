#include "server/json.h"

#include <fmt/core.h>

#include <cmath>

#include "table/data_writers.h"

namespace stepscope::server {

Json::Json(double number) : text_(std::isfinite(number) ? fmt::format("{}", number) : "null") {}

Json::Json(std::string_view text) {
  if (text.empty()) {
    text_ = "null";
  } else {
    AppendJsonString(text_, text);
  }
}

Json Json::Verbatim(std::string text) {
  Json json;
  json.text_ = std::move(text);
  return json;
}

Json Json::Object(std::initializer_list<std::pair<std::string_view, Json>> members) {
  std::string text = "{";
  for (const auto& [name, value] : members) {
    if (text.size() > 1) text += ", ";
    AppendJsonString(text, name);
    text += ": ";
    text += value.text_;
  }
  return Verbatim(std::move(text += '}'));
}

Json Json::Array(const std::vector<Json>& items) {
  std::string text = "[";
  for (const Json& item : items) {
    if (text.size() > 1) text += ", ";
    text += item.text_;
  }
  return Verbatim(std::move(text += ']'));
}

Json CaveatsJson(const Caveats& caveats) {
  return Json::Array(caveats.list(), [](const Caveat& caveat) {
    return Json::Object(
        {{"code", caveat.code}, {"message", caveat.message}, {"count", caveat.count}});
  });
}

}  // namespace stepscope::server

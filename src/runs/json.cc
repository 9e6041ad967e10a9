#include "runs/json.h"

#include <fmt/core.h>
#include <simdjson.h>

#include <bit>

#include "base/error.h"
#include "table/data_writers.h"

namespace stepscope::runs {

namespace dom = simdjson::dom;

template <typename T>
std::optional<T> JsonValue::As() const {
  T value{};
  const bool fits = document_ && !std::bit_cast<dom::element>(element_).get(value);
  return fits ? std::optional(value) : std::nullopt;
}

template <typename Element>
JsonValue JsonValue::Child(Element element) const {
  JsonValue child = *this;
  child.element_ = std::bit_cast<decltype(element_)>(element);
  return child;
}

// simdjson refuses more than 1,024 levels of nesting, which bounds all recursion over a document.
JsonValue JsonValue::Parse(std::string_view text) {
  if (text.empty()) throw Error("is empty");
  thread_local dom::parser parser;
  const auto document = std::make_shared<dom::document>();
  if (parser.parse_into_document(*document, text.data(), text.size()).error())
    throw Error("is not valid JSON");
  JsonValue owner;
  owner.document_ = document;
  return owner.Child(document->root());
}

std::string_view JsonValue::TypeName() const {
  if (As<dom::object>()) return "object";
  if (As<dom::array>()) return "list";
  if (As<std::string_view>()) return "text";
  if (As<bool>()) return "flag";
  if (Integer()) return "integer";
  return Number() ? "number" : "null";
}

JsonValue JsonValue::operator[](std::string_view key) const {
  const auto object = As<dom::object>();
  dom::element member;
  return object && !object->at_key(key).get(member) ? Child(member) : JsonValue();
}

std::vector<JsonValue> JsonValue::Items() const {
  std::vector<JsonValue> items;
  if (const auto array = As<dom::array>()) {
    for (const dom::element item : *array) items.push_back(Child(item));
  }
  return items;
}

std::vector<std::pair<std::string_view, JsonValue>> JsonValue::Members() const {
  std::vector<std::pair<std::string_view, JsonValue>> members;
  if (const auto object = As<dom::object>()) {
    for (const auto [key, value] : *object) members.emplace_back(key, Child(value));
  }
  return members;
}

bool JsonValue::Flag() const { return As<bool>().value_or(false); }
std::string_view JsonValue::Text() const { return As<std::string_view>().value_or(""); }
std::optional<int64_t> JsonValue::Integer() const { return As<int64_t>(); }
std::optional<double> JsonValue::Number() const { return As<double>(); }

std::string JsonValue::Dump() const {
  if (const auto flag = As<bool>()) return *flag ? "true" : "false";
  if (const auto integer = Integer()) return std::to_string(*integer);
  if (const auto number = Number()) {
    const std::string digits = fmt::format("{}", *number);
    return digits.find_first_of(".e") == std::string::npos ? digits + ".0" : digits;
  }
  std::string out;
  if (const auto text = As<std::string_view>()) {
    AppendJsonString(out, *text);
    return out;
  }
  for (const JsonValue& item : Items()) (out += out.empty() ? "" : ", ") += item.Dump();
  for (const auto& [key, value] : Members()) {
    AppendJsonString(out += out.empty() ? "" : ", ", key);
    (out += ": ") += value.Dump();
  }
  if (IsObject()) return '{' + out + '}';
  return As<dom::array>() ? '[' + out + ']' : "null";
}

}  // namespace stepscope::runs

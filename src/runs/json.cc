#include "runs/json.h"

#include <fmt/core.h>
#include <simdjson.h>

#include "base/error.h"
#include "table/data_writers.h"

namespace stepscope::runs {

struct JsonBuilder {
  static Json From(simdjson::dom::element element) {
    using Source = simdjson::dom::element_type;
    using Type = Json::Type;
    Json json;
    switch (element.type()) {
      case Source::ARRAY:
        json.type_ = Type::kList;
        for (const simdjson::dom::element item : simdjson::dom::array(element))
          json.items_.push_back(From(item));
        break;
      case Source::OBJECT:
        json.type_ = Type::kObject;
        for (const auto [key, value] : simdjson::dom::object(element)) {
          json.items_.push_back(From(value));
          json.items_.back().key_ = key;
        }
        break;
      case Source::INT64:
        json.type_ = Type::kInteger;
        json.integer_ = int64_t(element);
        break;
      case Source::UINT64:
      case Source::DOUBLE:
        json.type_ = Type::kNumber;
        json.number_ = double(element);
        break;
      case Source::STRING:
        json.type_ = Type::kText;
        json.text_ = std::string_view(element);
        break;
      case Source::BOOL:
        json.type_ = Type::kFlag;
        json.integer_ = bool(element) ? 1 : 0;
        break;
      case Source::NULL_VALUE:
        break;
    }
    return json;
  }
};

Json Json::Parse(std::string_view text) {
  if (text.empty()) throw Error("is empty");
  thread_local simdjson::dom::parser parser;
  simdjson::dom::element root;
  if (parser.parse(text.data(), text.size()).get(root) != simdjson::SUCCESS)
    throw Error("is not valid JSON");
  return JsonBuilder::From(root);
}

const Json& Json::operator[](std::string_view key) const {
  static const Json kNull;
  for (const Json& item : items_) {
    if (type_ == Type::kObject && item.key_ == key) return item;
  }
  return kNull;
}

std::optional<int64_t> Json::Integer() const {
  return type_ == Type::kInteger ? std::optional(integer_) : std::nullopt;
}

std::optional<double> Json::Number() const {
  if (type_ == Type::kInteger) return static_cast<double>(integer_);
  return type_ == Type::kNumber ? std::optional(number_) : std::nullopt;
}

std::string Json::Dump() const {
  std::string out;
  switch (type_) {
    case Type::kNull:
      return "null";
    case Type::kFlag:
      return Flag() ? "true" : "false";
    case Type::kInteger:
      return std::to_string(integer_);
    case Type::kNumber:
      out = fmt::format("{}", number_);
      return out.find_first_of(".e") == std::string::npos ? out + ".0" : out;
    case Type::kText:
      AppendJsonString(out, text_);
      return out;
    case Type::kList:
    case Type::kObject:
      break;
  }
  for (const Json& item : items_) {
    if (!out.empty()) out += ", ";
    if (type_ == Type::kObject) {
      AppendJsonString(out, item.key_);
      out += ": ";
    }
    out += item.Dump();
  }
  return type_ == Type::kObject ? '{' + out + '}' : '[' + out + ']';
}

}  // namespace stepscope::runs

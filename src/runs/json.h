#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace stepscope::runs {

// A small document. Asking for what it lacks, or for the wrong type, gives null or nothing.
class Json {
 public:
  enum class Type : uint8_t { kNull, kFlag, kInteger, kNumber, kText, kList, kObject };

  // Throws Error with a message that reads on from a file's name.
  static Json Parse(std::string_view text);

  Type type() const { return type_; }
  const Json& operator[](std::string_view key) const;
  // Of a list or an object.
  const std::vector<Json>& items() const { return items_; }
  // Its name in the object that holds it.
  const std::string& key() const { return key_; }

  bool Flag() const { return type_ == Type::kFlag && integer_ != 0; }
  const std::string& Text() const { return text_; }
  std::optional<int64_t> Integer() const;
  std::optional<double> Number() const;
  std::string Dump() const;

 private:
  friend struct JsonBuilder;

  Type type_ = Type::kNull;
  int64_t integer_ = 0;
  double number_ = 0;
  std::string text_;
  std::string key_;
  std::vector<Json> items_;
};

}  // namespace stepscope::runs

#pragma once

#include <array>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace stepscope::runs {

// A value in one of a run's JSON files, which may be damaged. A missing key or a value of the wrong
// type reads as null or empty. Copies share the document, and its text lasts as long as any does.
//
// This is a view of simdjson's DOM, because nlohmann-json would slow `runs list` down. To parse the
// records of 3,000 runs, each with 200 settings and two processes, nlohmann-json took 365 ms of CPU
// time and this class took 65 ms.
class JsonValue {
 public:
  // Throws Error with a message to put after a file's name.
  static JsonValue Parse(std::string_view text);

  // "null", "flag", "integer", "number", "text", "list" or "object".
  std::string_view TypeName() const;
  bool IsObject() const { return TypeName() == "object"; }

  JsonValue operator[](std::string_view key) const;
  std::vector<JsonValue> Items() const;
  std::vector<std::pair<std::string_view, JsonValue>> Members() const;
  bool Flag() const;
  std::string_view Text() const;
  std::optional<int64_t> Integer() const;
  std::optional<double> Number() const;
  // One line of JSON for people to read, with a space after each comma and colon.
  std::string Dump() const;

 private:
  template <typename T>
  std::optional<T> As() const;
  template <typename Element>
  JsonValue Child(Element element) const;

  // These hide simdjson's types, because its header is slow to compile.
  std::shared_ptr<const void> document_;
  std::array<uintptr_t, 2> element_{};
};

}  // namespace stepscope::runs

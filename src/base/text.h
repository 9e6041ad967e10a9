#pragma once

#include <charconv>
#include <cstdint>
#include <initializer_list>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace stepscope {

using Words = std::initializer_list<std::string_view>;

inline bool Contains(std::string_view text, std::string_view part) {
  return text.find(part) != std::string_view::npos;
}
inline bool IsDigit(char c) { return c >= '0' && c <= '9'; }
inline bool IsUpper(char c) { return c >= 'A' && c <= 'Z'; }
inline bool IsLower(char c) { return c >= 'a' && c <= 'z'; }

bool IsAnyOf(std::string_view text, Words candidates);
bool ContainsAny(std::string_view text, Words parts);
bool StartsWithAny(std::string_view text, Words prefixes);
// These shorten the text and return true if the affix is there.
bool ConsumePrefix(std::string_view& text, std::string_view prefix);
bool ConsumeSuffix(std::string_view& text, std::string_view suffix);
// These return the whole text if the separator is absent.
std::string_view Before(std::string_view text, std::string_view separator);
std::string_view AfterLast(std::string_view text, std::string_view separator);

std::string Lowercase(std::string_view text);
std::vector<std::string_view> Split(std::string_view text, char separator);
// Splits a name into lower-case words at punctuation, digits and capitals. For example,
// "perf/stepTime" gives perf, step and time.
std::vector<std::string> WordsOf(std::string_view name);
// Compares numbers in the text by value, so that host2 comes before host10.
bool NaturalLess(std::string_view a, std::string_view b);

// Empty unless the whole text is one number.
template <typename Number>
std::optional<Number> ParseNumber(std::string_view text) {
  Number value{};
  const char* end = text.data() + text.size();
  const auto [stop, error] = std::from_chars(text.data(), end, value);
  return error == std::errc() && stop == end ? std::optional(value) : std::nullopt;
}

// Bytes in the UTF-8 character that starts the text, or 0 if there is no valid one.
size_t Utf8Length(std::string_view text);
// Each invalid byte becomes U+FFFD.
std::string ValidUtf8(std::string_view text);

// Half a surrogate pair becomes U+FFFD.
void AppendUtf8(std::string& text, uint32_t code_point);
// Empty unless the two UTF-16 units are a pair.
std::optional<uint32_t> JoinSurrogates(uint32_t high, uint32_t low);

constexpr std::string_view kReplacementCharacter = "\xef\xbf\xbd";

}  // namespace stepscope

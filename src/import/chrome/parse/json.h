#pragma once

#include <bit>
#include <cstdint>
#include <cstring>
#include <optional>
#include <string>
#include <string_view>

#include "base/picos.h"
#include "base/text.h"

// Strict JSON, read in place. The text must be followed by kJsonPadding zero bytes. Each Skip or
// Read function advances the position past what it read, and returns false if that is not JSON.
namespace stepscope::chrome {

constexpr size_t kJsonPadding = 16;

inline bool IsSpace(char c) { return c == ' ' || c == '\n' || c == '\r' || c == '\t'; }

inline void SkipSpace(const char*& at) {
  while (static_cast<unsigned char>(*at) <= ' ' && IsSpace(*at)) ++at;
}

// The length of an escape or a character beyond ASCII, inside a string, or 0 if it is invalid.
size_t SpecialCharacterLength(const char* at);

[[gnu::always_inline]] inline bool SkipString(const char*& at) {
  constexpr uint64_t kOnes = 0x0101010101010101;
  if (*at != '"') return false;
  for (++at;;) {
    // Looks at eight bytes at once for a quote, a backslash, a control or a non-ASCII byte.
    uint64_t word = 0;
    std::memcpy(&word, at, sizeof word);
    const uint64_t stops = (((word ^ kOnes * '"') - kOnes) | ((word ^ kOnes * '\\') - kOnes) |
                            (word - kOnes * ' ') | word) &
                           kOnes * 0x80;
    if (stops == 0) {
      at += sizeof word;
      continue;
    }
    at += std::countr_zero(stops) / 8;
    if (*at == '"') {
      ++at;
      return true;
    }
    const size_t length = SpecialCharacterLength(at);
    if (length == 0) return false;
    at += length;
  }
}

// How many of the eight bytes here are digits, counting from the first.
inline int LeadingDigits(const char* at) {
  constexpr uint64_t kOnes = 0x0101010101010101;
  uint64_t word = 0;
  std::memcpy(&word, at, sizeof word);
  word ^= kOnes * '0';
  return std::countr_zero(((word + kOnes * (0x80 - 10)) | word) & kOnes * 0x80) / 8;
}

[[gnu::always_inline]] inline bool SkipDigits(const char*& at) {
  int count = LeadingDigits(at);
  if (count == 0) return false;
  for (at += count; count == 8; at += count) count = LeadingDigits(at);
  return true;
}

[[gnu::always_inline]] inline bool SkipNumber(const char*& at) {
  if (*at == '-') ++at;
  if (at[0] == '0' && IsDigit(at[1])) return false;
  if (!SkipDigits(at)) return false;
  if (*at == '.' && !SkipDigits(++at)) return false;
  if (*at != 'e' && *at != 'E') return true;
  at += at[1] == '+' || at[1] == '-' ? 2 : 1;
  return SkipDigits(at);
}

bool SkipValue(const char*& at, int depth = 0);

// Whether a failure at this position may be due to the end of the text, as inside "fals".
inline bool RanOut(std::string_view text, const char* at) {
  return text.data() + text.size() - at < 6;
}

// Calls read(key, at) at each member's value, which it must skip. The key is still escaped.
template <typename ReadValue>
bool ReadObject(const char*& at, ReadValue read) {
  if (*at != '{') return false;
  SkipSpace(++at);
  while (*at != '}') {
    const char* key = at;
    if (!SkipString(at)) return false;
    const std::string_view name(key + 1, at - 1);
    SkipSpace(at);
    if (*at != ':') return false;
    SkipSpace(++at);
    if (!read(name, at)) return false;
    SkipSpace(at);
    if (*at == '}') break;
    if (*at != ',') return false;
    SkipSpace(++at);
    if (*at == '}') return false;
  }
  ++at;
  return true;
}

// Calls read(at) at each element, which it must skip.
template <typename ReadValue>
bool ReadArray(const char*& at, ReadValue read) {
  if (*at != '[') return false;
  SkipSpace(++at);
  while (*at != ']') {
    if (!read(at)) return false;
    SkipSpace(at);
    if (*at == ']') break;
    if (*at != ',') return false;
    SkipSpace(++at);
    if (*at == ']') return false;
  }
  ++at;
  return true;
}

[[gnu::always_inline]] inline bool ReadValue(const char*& at, std::string_view& value) {
  const char* start = at;
  if (*at == '"') {
    if (!SkipString(at)) return false;
  } else if (IsDigit(*at)) {
    if (!SkipNumber(at)) return false;
  } else {
    // A copy is passed, so that the caller's position can stay in a register.
    const char* end = at;
    const bool valid = SkipValue(end);
    at = end;
    if (!valid) return false;
  }
  value = {start, at};
  return true;
}

// Calls visit(value) with the text of each element of an array, up to the first invalid one.
template <typename Visit>
void ForEachElement(const char* at, Visit visit) {
  ReadArray(at, [&](const char*& position) {
    std::string_view value;
    return ReadValue(position, value) && (visit(value), true);
  });
}

// Calls visit(key, value) for each member of an object, up to the first invalid one.
template <typename Visit>
void ForEachMember(const char* at, Visit visit) {
  ReadObject(at, [&](std::string_view key, const char*& position) {
    std::string_view value;
    return ReadValue(position, value) && (visit(key, value), true);
  });
}

// The functions below take the text of one valid value, or nothing.

// Without the quotes, if it is a string, and still escaped.
inline std::string_view Unquoted(std::string_view value) {
  return value.starts_with('"') ? value.substr(1, value.size() - 2) : value;
}
// A string's characters, or any other value as written. Null is empty.
std::string TextOf(std::string_view value);
// The same text for any layout of the value.
std::string Compact(std::string_view value);
// A number, or a string that holds one, times a power of ten. Exact, then rounded to the nearest.
std::optional<PicoSum> ScaledNumber(std::string_view value, int power_of_ten);
// A faster ScaledNumber, for a value that still lies in its padded text and a power of at most 8.
// It returns false unless the value is a short number with no sign or exponent.
bool ScaleShortNumber(std::string_view padded, int power_of_ten, PicoSum& scaled);
std::optional<int64_t> IntegerOf(std::string_view value);

}  // namespace stepscope::chrome

#include "base/text.h"

#include <algorithm>

namespace stepscope {

bool IsAnyOf(std::string_view text, Words candidates) {
  return std::find(candidates.begin(), candidates.end(), text) != candidates.end();
}

bool ContainsAny(std::string_view text, Words parts) {
  return std::ranges::any_of(parts, [&](auto part) { return Contains(text, part); });
}

bool StartsWithAny(std::string_view text, Words prefixes) {
  // The first characters mostly differ, and comparing them here saves a call.
  return std::ranges::any_of(prefixes, [&](auto prefix) {
    return prefix.empty() || (text.starts_with(prefix[0]) && text.starts_with(prefix));
  });
}

bool ConsumePrefix(std::string_view& text, std::string_view prefix) {
  if (!text.starts_with(prefix)) return false;
  text.remove_prefix(prefix.size());
  return true;
}

bool ConsumeSuffix(std::string_view& text, std::string_view suffix) {
  if (!text.ends_with(suffix)) return false;
  text.remove_suffix(suffix.size());
  return true;
}

std::string_view Before(std::string_view text, std::string_view separator) {
  return text.substr(0, text.find(separator));
}

std::string_view AfterLast(std::string_view text, std::string_view separator) {
  const size_t at = text.rfind(separator);
  return at == std::string_view::npos ? text : text.substr(at + separator.size());
}

std::string Lowercase(std::string_view text) {
  std::string lower(text);
  for (char& c : lower) {
    if (IsUpper(c)) c = static_cast<char>(c - 'A' + 'a');
  }
  return lower;
}

std::vector<std::string_view> Split(std::string_view text, char separator) {
  std::vector<std::string_view> parts;
  while (!text.empty()) {
    const size_t end = std::min(text.find(separator), text.size());
    if (end > 0) parts.push_back(text.substr(0, end));
    text.remove_prefix(std::min(end + 1, text.size()));
  }
  return parts;
}

std::vector<std::string> WordsOf(std::string_view name) {
  std::vector<std::string> words;
  char before = ' ';
  for (const char c : name) {
    if (IsLower(c) || IsUpper(c)) {
      if (!IsUpper(before) && (!IsLower(before) || IsUpper(c))) words.emplace_back();
      words.back() += IsUpper(c) ? static_cast<char>(c - 'A' + 'a') : c;
    }
    before = c;
  }
  return words;
}

bool NaturalLess(std::string_view a, std::string_view b) {
  const auto take_digits = [](std::string_view& text) {
    const std::string_view digits = text.substr(0, text.find_first_not_of("0123456789"));
    text.remove_prefix(digits.size());
    return std::pair(digits.size(), digits);
  };
  while (!a.empty() && !b.empty()) {
    if (IsDigit(a[0]) && IsDigit(b[0])) {
      const auto left = take_digits(a);
      const auto right = take_digits(b);
      if (left != right) return left < right;
    } else {
      if (a[0] != b[0]) return a[0] < b[0];
      a.remove_prefix(1);
      b.remove_prefix(1);
    }
  }
  return a.size() < b.size();
}

size_t Utf8Length(std::string_view text) {
  const auto byte = [&](size_t i) { return static_cast<unsigned char>(text[i]); };
  if (text.empty()) return 0;
  const unsigned lead = byte(0);
  if (lead < 0x80) return 1;
  if (lead < 0xc2 || lead > 0xf4) return 0;
  const size_t length = 2 + size_t{lead >= 0xe0} + size_t{lead >= 0xf0};
  if (text.size() < length) return 0;
  for (size_t i = 1; i < length; ++i) {
    if ((byte(i) & 0xc0) != 0x80) return 0;
  }
  const bool overlong = (lead == 0xe0 && byte(1) < 0xa0) || (lead == 0xf0 && byte(1) < 0x90);
  const bool surrogate = lead == 0xed && byte(1) >= 0xa0;
  const bool too_large = lead == 0xf4 && byte(1) >= 0x90;
  return overlong || surrogate || too_large ? 0 : length;
}

void AppendUtf8(std::string& text, uint32_t code_point) {
  if (code_point >= 0xd800 && code_point < 0xe000) code_point = 0xfffd;
  const int more = int{code_point >= 0x80} + int{code_point >= 0x800} + int{code_point >= 0x10000};
  const uint32_t lead = more == 0 ? 0 : 0xff80 >> more;
  text += static_cast<char>(lead | code_point >> (6 * more));
  for (int i = more - 1; i >= 0; --i)
    text += static_cast<char>(0x80 | (code_point >> (6 * i) & 0x3f));
}

std::optional<uint32_t> JoinSurrogates(uint32_t high, uint32_t low) {
  if (high >> 10 != 0xd800 >> 10 || low >> 10 != 0xdc00 >> 10) return std::nullopt;
  return 0x10000 + ((high & 0x3ff) << 10 | (low & 0x3ff));
}

std::string ValidUtf8(std::string_view text) {
  std::string valid;
  valid.reserve(text.size());
  while (!text.empty()) {
    const size_t length = Utf8Length(text);
    valid += length > 0 ? text.substr(0, length) : kReplacementCharacter;
    text.remove_prefix(std::max<size_t>(length, 1));
  }
  return valid;
}

}  // namespace stepscope

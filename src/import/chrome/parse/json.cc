#include "import/chrome/parse/json.h"

#include <array>
#include <utility>

#include "base/text.h"
#include "table/data_writers.h"

namespace stepscope::chrome {
namespace {

constexpr int kDeepestValue = 256;

std::optional<uint32_t> FourHexDigits(const char* at) {
  uint32_t code = 0;
  const auto [stop, error] = std::from_chars(at, at + 4, code, 16);
  return error == std::errc() && stop == at + 4 ? std::optional(code) : std::nullopt;
}

bool SkipDigits(const char*& at) {
  const char* start = at;
  while (IsDigit(*at)) ++at;
  return at != start;
}

bool SkipNumber(const char*& at) {
  if (*at == '-') ++at;
  if (at[0] == '0' && IsDigit(at[1])) return false;
  if (!SkipDigits(at)) return false;
  if (*at == '.' && !SkipDigits(++at)) return false;
  if (*at != 'e' && *at != 'E') return true;
  at += at[1] == '+' || at[1] == '-' ? 2 : 1;
  return SkipDigits(at);
}

bool SkipWord(const char*& at, std::string_view word) {
  if (std::string_view(at, word.size()) != word) return false;
  at += word.size();
  return true;
}

// The fast path, for a short number with no sign or exponent. It returns nothing for any other.
std::optional<PicoSum> ScaledPlainNumber(std::string_view value, int power_of_ten) {
  constexpr std::array<uint64_t, 7> kPowers{1, 10, 100, 1000, 10'000, 100'000, 1'000'000};
  if (value.empty() || value.size() > 19) return std::nullopt;
  uint64_t digits = 0;
  size_t point = value.size() - 1;
  for (size_t i = 0; i < value.size(); ++i) {
    if (IsDigit(value[i])) [[likely]] {
      digits = digits * 10 + (value[i] - '0');
    } else if (value[i] != '.' || i == 0 || std::exchange(point, i) != value.size() - 1) {
      return std::nullopt;
    }
  }
  const size_t power = power_of_ten - (value.size() - 1 - point);
  if (power >= kPowers.size()) return std::nullopt;
  return PicoSum{digits} * kPowers[power];
}

}  // namespace

bool SkipSpecialCharacter(const char*& at) {
  size_t length = 0;
  if (*at == '\\' && at[1] == 'u') {
    length = FourHexDigits(at + 2) ? 6 : 0;
  } else if (*at == '\\') {
    length = Contains("\"\\/bfnrt", {at + 1, 1}) ? 2 : 0;
  } else if (static_cast<unsigned char>(*at) >= ' ') {
    length = Utf8Length({at, 4});
  }
  at += length;
  return length > 0;
}

bool SkipValue(const char*& at, int depth) {
  const auto skip = [depth](const char*& inner) { return SkipValue(inner, depth + 1); };
  switch (*at) {
    case '"':
      return SkipString(at);
    case '{':
      return depth < kDeepestValue &&
             ReadObject(at, [&](std::string_view, const char*& inner) { return skip(inner); });
    case '[':
      return depth < kDeepestValue && ReadArray(at, skip);
    case 't':
      return SkipWord(at, "true");
    case 'f':
      return SkipWord(at, "false");
    case 'n':
      return SkipWord(at, "null");
    default:
      return SkipNumber(at);
  }
}

std::string TextOf(std::string_view value) {
  if (!value.starts_with('"')) return std::string(value == "null" ? "" : value);
  std::string text;
  for (std::string_view rest = Unquoted(value); !rest.empty();) {
    const std::string_view plain = Before(rest, "\\");
    text += plain;
    rest.remove_prefix(plain.size());
    if (rest.empty()) break;
    if (rest[1] != 'u') {
      const size_t letter = std::string_view("bfnrt").find(rest[1]);
      text += letter == std::string_view::npos ? rest[1] : "\b\f\n\r\t"[letter];
      rest.remove_prefix(2);
      continue;
    }
    uint32_t code = FourHexDigits(rest.data() + 2).value_or(0);
    rest.remove_prefix(6);
    const uint32_t next = rest.starts_with("\\u") ? FourHexDigits(rest.data() + 2).value_or(0) : 0;
    if (const std::optional<uint32_t> joined = JoinSurrogates(code, next)) {
      code = *joined;
      rest.remove_prefix(6);
    }
    AppendUtf8(text, code);
  }
  return text;
}

std::string Compact(std::string_view value) {
  std::string compact;
  for (size_t i = 0; i < value.size(); ++i) {
    if (value[i] != '"') {
      if (!IsSpace(value[i])) compact += value[i];
      if (value[i] == ',' || value[i] == ':') compact += ' ';
      continue;
    }
    const size_t start = i++;
    while (value[i] != '"') i += value[i] == '\\' ? 2 : 1;
    AppendJsonString(compact, TextOf(value.substr(start, i + 1 - start)));
  }
  return compact;
}

std::optional<PicoSum> ScaledNumber(std::string_view value, int power_of_ten) {
  constexpr int kMostDigits = 36;
  if (const std::optional<PicoSum> plain = ScaledPlainNumber(value, power_of_ten)) return plain;
  value = Unquoted(value);
  const bool negative = ConsumePrefix(value, "-");
  PicoSum digits = 0;
  int count = 0;
  int64_t exponent = power_of_ten;
  bool in_fraction = false;
  size_t i = 0;
  for (; i < value.size(); ++i) {
    if (IsDigit(value[i]) && count < kMostDigits) {
      digits = digits * 10 + (value[i] - '0');
      count += digits > 0 ? 1 : 0;
      exponent -= in_fraction ? 1 : 0;
    } else if (IsDigit(value[i])) {
      exponent += in_fraction ? 0 : 1;
    } else if (value[i] != '.' || std::exchange(in_fraction, true)) {
      break;
    }
  }
  if (i == size_t{in_fraction}) return std::nullopt;
  if (i < value.size()) {
    std::string_view power = value.substr(i + 1);
    ConsumePrefix(power, "+");
    const std::optional<int32_t> stated = ParseNumber<int32_t>(power);
    if ((value[i] != 'e' && value[i] != 'E') || !stated) return std::nullopt;
    exponent += *stated;
  }
  if (digits == 0 || exponent < -kMostDigits) return 0;
  if (count + exponent > kMostDigits) return std::nullopt;
  for (; exponent > 0; --exponent) digits *= 10;
  if (exponent < 0) {
    PicoSum divisor = 1;
    for (; exponent < 0; ++exponent) divisor *= 10;
    digits = (digits + divisor / 2) / divisor;
  }
  return negative ? -digits : digits;
}

std::optional<int64_t> IntegerOf(std::string_view value) {
  const std::optional<PicoSum> number = ScaledNumber(value, 0);
  if (!number || *number > UINT64_MAX || *number < INT64_MIN) return std::nullopt;
  return static_cast<int64_t>(*number);
}

}  // namespace stepscope::chrome

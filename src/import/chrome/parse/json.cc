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

bool SkipWord(const char*& at, std::string_view word) {
  if (std::string_view(at, word.size()) != word) return false;
  at += word.size();
  return true;
}

constexpr std::array<uint64_t, 9> kPowersOfTen{1,       10,        100,        1000,       10'000,
                                               100'000, 1'000'000, 10'000'000, 100'000'000};

// Reads digits, up to eight at once, and puts them after those of the number. Returns their count.
[[gnu::always_inline]] inline int AppendDigits(const char* at, uint64_t& number) {
  for (int all = 0;;) {
    const int count = LeadingDigits(at + all);
    if (count == 0) return all;
    uint64_t word = 0;
    std::memcpy(&word, at + all, sizeof word);
    // These join neighbouring digits, then neighbouring pairs, and then the two halves.
    word = (word << (64 - 8 * count)) & 0x0f0f0f0f0f0f0f0f;
    word = (word * 10 + (word >> 8)) & 0x00ff00ff00ff00ff;
    word = (word * 100 + (word >> 16)) & 0x0000ffff0000ffff;
    number = number * kPowersOfTen[count] + ((word * 10'000 + (word >> 32)) & 0xffffffff);
    all += count;
    if (count < 8) return all;
  }
}

}  // namespace

size_t SpecialCharacterLength(const char* at) {
  if (*at == '\\' && at[1] == 'u') return FourHexDigits(at + 2) ? 6 : 0;
  if (*at == '\\') return Contains("\"\\/bfnrt", {at + 1, 1}) ? 2 : 0;
  return static_cast<unsigned char>(*at) >= ' ' ? Utf8Length({at, 4}) : 0;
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

bool ScaleShortNumber(std::string_view padded, int power_of_ten, PicoSum& scaled) {
  constexpr size_t kMostDigits = 19;
  if (padded.empty() || padded.size() > kMostDigits) return false;
  uint64_t digits = 0;
  size_t read = AppendDigits(padded.data(), digits);
  if (read < padded.size() && padded[read] == '.') {
    const int decimals = AppendDigits(padded.data() + read + 1, digits);
    read += 1 + decimals;
    power_of_ten -= decimals;
  }
  if (read != padded.size() || power_of_ten < 0) return false;
  scaled = PicoSum{digits} * kPowersOfTen[power_of_ten];
  return true;
}

std::optional<int64_t> IntegerOf(std::string_view value) {
  const std::optional<PicoSum> number = ScaledNumber(value, 0);
  if (!number || *number > UINT64_MAX || *number < INT64_MIN) return std::nullopt;
  return static_cast<int64_t>(*number);
}

}  // namespace stepscope::chrome

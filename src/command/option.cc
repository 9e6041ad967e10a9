#include "command/option.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "base/error.h"
#include "base/text.h"

namespace stepscope {
namespace {

// `expected` completes the sentence "--NAME takes ...".
template <typename T>
Option<T> MakeOption(OptionSpec spec, std::string expected,
                     std::function<std::optional<T>(std::string_view)> read) {
  const auto parse = [name = spec.name, expected = std::move(expected),
                      read = std::move(read)](std::string_view text) {
    if (const std::optional<T> value = read(text)) return *value;
    throw UsageError(fmt::format("--{} takes {}, not '{}'", name, expected, text));
  };
  spec.check = parse;
  return {std::move(spec), parse};
}

// NaN is within no range.
std::optional<double> Within(double least, double value, double most) {
  return value >= least && value <= most ? std::optional(value) : std::nullopt;
}

double NumberIn(std::string_view text) { return ParseNumber<double>(text).value_or(NAN); }

std::optional<bool> ParseFlag(std::string_view text) {
  const std::string word = Lowercase(text);
  if (IsAnyOf(word, {"", "1", "true", "yes", "on"})) return true;
  return IsAnyOf(word, {"0", "false", "no", "off"}) ? std::optional(false) : std::nullopt;
}

std::optional<double> ParseSeconds(std::string_view text) {
  for (const auto& [suffix, unit] : {std::pair{"ms", 1e-3}, {"s", 1}, {"m", 60}, {"h", 3600}}) {
    if (ConsumeSuffix(text, suffix)) return Within(1e-3, NumberIn(text) * unit, 1e7);
  }
  return Within(1e-3, NumberIn(text), 1e7);
}

std::optional<double> ParseSize(std::string_view text) {
  const std::string lower = Lowercase(text);
  std::string_view number = lower;
  if (!ConsumeSuffix(number, "ib")) ConsumeSuffix(number, "b");
  const size_t power = number.empty() ? 0 : std::string_view("kmgt").find(number.back()) + 1;
  if (power > 0) number.remove_suffix(1);
  return Within(1, NumberIn(number) * std::pow(1024, power), 0x1p62);
}

std::optional<double> ParseRate(std::string_view text) {
  const size_t end = std::min(text.find_first_not_of("0123456789.e+"), text.size());
  const size_t unit = text.find_first_not_of(' ', end);
  const size_t prefix =
      unit == std::string::npos ? 0 : std::string_view("GTP").find(text[unit]) + 1;
  const double scale = prefix == 0 ? 1 : std::pow(1e3, prefix + 2);
  return Within(1e6, NumberIn(text.substr(0, end)) * scale, 1e300);
}

std::optional<double> ParsePercent(std::string_view text) {
  ConsumeSuffix(text, "%");
  return Within(0, NumberIn(text) / 100, 1e300);
}

std::optional<StepRange> ParseSteps(std::string_view text) {
  std::string_view first = text;
  std::string_view last = text;
  for (const std::string_view separator : {":", "..", "-"}) {
    const size_t at = text.find(separator);
    if (at == std::string::npos) continue;
    first = text.substr(0, at);
    last = text.substr(at + separator.size());
    break;
  }
  const StepRange range{ParseNumber<int64_t>(first), ParseNumber<int64_t>(last)};
  const bool is_valid = (range.first || first.empty()) && (range.last || last.empty()) &&
                        range.bounded() && !(range.last && range.first > range.last);
  return is_valid ? std::optional(range) : std::nullopt;
}

}  // namespace

std::string_view NameOf(OptionType type) {
  constexpr std::array kNames{"flag", "integer", "quantity", "text", "list"};
  return kNames[static_cast<size_t>(type)];
}

Option<bool> FlagOption(std::string_view name, std::string_view meaning) {
  return MakeOption<bool>({name, "", meaning, OptionType::kFlag}, "1 or 0", ParseFlag);
}

Option<std::string> TextOption(std::string_view name, std::string_view value_name,
                               std::string_view meaning, std::vector<std::string_view> choices) {
  return MakeOption<std::string>(
      {name, value_name, meaning, OptionType::kText, choices},
      fmt::format("one of {}", fmt::join(choices, ", ")), [choices](std::string_view text) {
        const bool is_valid = choices.empty() || std::ranges::count(choices, text) > 0;
        return is_valid ? std::optional<std::string>(text) : std::nullopt;
      });
}

Option<int64_t> IntegerOption(std::string_view name, std::string_view meaning, int64_t least,
                              int64_t most) {
  return MakeOption<int64_t>({name, "N", meaning, OptionType::kInteger},
                             fmt::format("a whole number from {}{}", least,
                                         most < INT32_MAX ? fmt::format(" to {}", most) : ""),
                             [least, most](std::string_view text) {
                               const auto number = ParseNumber<int64_t>(text);
                               return number >= least && number <= most ? number : std::nullopt;
                             });
}

Option<std::string> ListOption(std::string_view name, std::string_view meaning) {
  Option<std::string> option = TextOption(name, "LIST", meaning);
  option.type = OptionType::kList;
  option.splits_at_commas = true;
  return option;
}

Option<int64_t> IndexListOption(std::string_view name, std::string_view meaning) {
  Option<int64_t> option = IntegerOption(name, meaning, 0, INT32_MAX);
  option.value_name = "LIST";
  option.type = OptionType::kList;
  option.splits_at_commas = true;
  return option;
}

Option<std::string> RepeatedOption(std::string_view name, std::string_view value_name,
                                   std::string_view meaning,
                                   std::function<void(std::string_view)> check) {
  Option<std::string> option = TextOption(name, value_name, meaning);
  option.type = OptionType::kList;
  option.check = std::move(check);
  return option;
}

Option<double> SecondsOption(std::string_view name, std::string_view meaning) {
  return MakeOption<double>({name, "TIME", meaning, OptionType::kQuantity},
                            "a time such as 500ms, 2s or 1m", ParseSeconds);
}

Option<double> MillisecondsOption(std::string_view name, std::string_view meaning) {
  const auto parse = [](std::string_view text) {
    ConsumeSuffix(text, "ms");
    const std::optional<double> ms = ParseNumber<double>(text);
    return ms >= 0.0 ? ms : std::nullopt;
  };
  return MakeOption<double>({name, "MS", meaning, OptionType::kQuantity},
                            "a time in milliseconds, such as 35.2", parse);
}

Option<double> SizeOption(std::string_view name, std::string_view meaning) {
  return MakeOption<double>({name, "SIZE", meaning, OptionType::kQuantity},
                            "a size such as 512M or 8G", ParseSize);
}

Option<double> RateOption(std::string_view name, std::string_view meaning) {
  return MakeOption<double>({name, "RATE", meaning, OptionType::kQuantity},
                            "a rate per second, such as 312T or 3.12e14", ParseRate);
}

Option<double> PercentOption(std::string_view name, std::string_view meaning) {
  return MakeOption<double>({name, "PERCENT", meaning, OptionType::kQuantity},
                            "a percentage such as 5%", ParsePercent);
}

const Option<StepRange> kStepsOption = MakeOption<StepRange>(
    {"steps", "FIRST:LAST", "Only these step numbers, both ends included: 12, 10:15, 10: or :15."},
    "a number or a range like 10:15", ParseSteps);

void Options::AddParameter(std::string name, std::string_view text,
                           const std::vector<OptionSpec>& specs) {
  std::ranges::replace(name, '_', '-');
  const auto spec = std::ranges::find(specs, name, &OptionSpec::name);
  if (!text.empty() || spec == specs.end() || spec->type == OptionType::kFlag) Add(name, text);
}

void Options::AddDefaults(const Options& others) {
  for (const auto& [name, text] : others.texts_) {
    if (!texts_.contains(name)) Add(name, text);
  }
}

void Options::Check(std::string_view command, const std::vector<OptionSpec>& specs) const {
  for (const auto& [name, text] : texts_) {
    const auto spec = std::ranges::find(specs, name, &OptionSpec::name);
    if (spec == specs.end()) throw UsageError(fmt::format("{} has no option --{}", command, name));
    spec->check(text);
  }
}

}  // namespace stepscope

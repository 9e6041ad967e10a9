#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <tuple>
#include <vector>

namespace stepscope {

// What a value is to a typed front end, such as Python. A quantity is a number, or text with a
// unit.
enum class OptionType : uint8_t { kFlag, kInteger, kQuantity, kText, kList };

std::string_view NameOf(OptionType type);

// All that a front end needs in order to offer an option and to check a value for it.
struct OptionSpec {
  std::string_view name;
  std::string_view value_name;  // As in `--top N`. Empty for a flag.
  std::string_view meaning;
  OptionType type = OptionType::kText;
  std::vector<std::string_view> choices;  // Empty if any value of the type will do.
  char letter = 0;                        // Its short form, if it has one.
  // Throws UsageError unless the text is a value of this option.
  std::function<void(std::string_view)> check;
  bool splits_at_commas = false;  // On a terminal, one value may hold several items of a list.
};

// An option whose value is a T. A command declares each as a constant, lists it among its options,
// and reads it with Options::Get.
template <typename T>
struct Option : OptionSpec {
  std::function<T(std::string_view)> parse;  // Throws UsageError.

  Option Short(char short_form) && {
    letter = short_form;
    return std::move(*this);
  }
};

// Step numbers, with both ends included.
struct StepRange {
  std::optional<int64_t> first;
  std::optional<int64_t> last;

  bool bounded() const { return first || last; }
  bool Contains(int64_t step) const {
    return step >= first.value_or(step) && step <= last.value_or(step);
  }
};

Option<bool> FlagOption(std::string_view name, std::string_view meaning);
Option<std::string> TextOption(std::string_view name, std::string_view value_name,
                               std::string_view meaning,
                               std::vector<std::string_view> choices = {});
Option<int64_t> IntegerOption(std::string_view name, std::string_view meaning, int64_t least = 1,
                              int64_t most = INT64_MAX);
// A terminal separates the items with commas, and a URL repeats the option. See Options::All.
Option<std::string> ListOption(std::string_view name, std::string_view meaning);
Option<int64_t> IndexListOption(std::string_view name, std::string_view meaning);
// A list whose items may hold commas, so a terminal repeats the option too. `check` throws
// UsageError for a wrong item.
Option<std::string> RepeatedOption(std::string_view name, std::string_view value_name,
                                   std::string_view meaning,
                                   std::function<void(std::string_view)> check);
// "500ms", "2s", "1m" or "1h", in seconds.
Option<double> SecondsOption(std::string_view name, std::string_view meaning);
// "35.2" or "35.2ms", a time of zero or more in milliseconds.
Option<double> MillisecondsOption(std::string_view name, std::string_view meaning);
// "512M" or "8GiB", in bytes.
Option<double> SizeOption(std::string_view name, std::string_view meaning);
// "312e12", "312T" or "312 TFLOP/s", per second.
Option<double> RateOption(std::string_view name, std::string_view meaning);
// "5%" or "5", as the fraction 0.05.
Option<double> PercentOption(std::string_view name, std::string_view meaning);

// --steps, for every command that selects steps.
extern const Option<StepRange> kStepsOption;

// The options that were given. They stay text, so that they can be a cache's key or go to a
// cluster.
class Options {
 public:
  using Texts = std::multimap<std::string, std::string, std::less<>>;

  Options() = default;
  Options(std::initializer_list<Texts::value_type> texts) : texts_(texts) {}

  // As a URL or a Python keyword spells it, where `_` may stand for `-`. An empty value counts as
  // absent, except that it sets a flag.
  void AddParameter(std::string name, std::string_view text, const std::vector<OptionSpec>& specs);
  void Add(std::string_view name, std::string_view text) { texts_.emplace(name, text); }
  // Adds those of the others that were not given.
  void AddDefaults(const Options& others);
  void Remove(const OptionSpec& option) { texts_.erase(std::string(option.name)); }

  bool Has(const OptionSpec& option) const { return texts_.contains(option.name); }
  // Every value of a list.
  template <typename T>
  std::vector<T> All(const Option<T>& option) const {
    std::vector<T> values;
    for (auto [entry, end] = texts_.equal_range(option.name); entry != end; ++entry)
      values.push_back(option.parse(entry->second));
    return values;
  }
  // The last value that was given.
  template <typename T>
  std::optional<T> Get(const Option<T>& option) const {
    if (!Has(option)) return std::nullopt;
    return option.parse(std::prev(texts_.upper_bound(option.name))->second);
  }
  bool Get(const Option<bool>& flag) const { return Get<bool>(flag).value_or(false); }
  std::string Text(const Option<std::string>& option, std::string_view fallback = {}) const {
    return Get(option).value_or(std::string(fallback));
  }

  // Throws UsageError for an option that the command does not have, or a value of the wrong type.
  void Check(std::string_view command, const std::vector<OptionSpec>& specs) const;

  const Texts& texts() const { return texts_; }
  auto Tie() { return std::tie(texts_); }

 private:
  Texts texts_;
};

}  // namespace stepscope

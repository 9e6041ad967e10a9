// The only file that includes CLI11, which is slow to compile.

#include "cli/arguments.h"

#include <CLI/CLI.hpp>

#include "base/error.h"

namespace stepscope {

std::optional<std::string> Arguments::Take(std::string_view name) {
  const auto found = options.find(name);
  return found == options.end() ? std::nullopt : std::optional(options.extract(found).mapped());
}

Arguments ParseArguments(std::vector<std::string> words, const std::vector<OptionSpec>& specs) {
  Arguments arguments;
  CLI::App parser;
  parser.set_help_flag();
  parser.add_option("PATH", arguments.positional);
  for (const OptionSpec& spec : specs) {
    const std::string name(spec.name);
    const std::string spellings =
        (spec.letter == 0 ? "" : std::string{'-', spec.letter, ','}) + "--" + name;
    if (spec.value_name.empty()) {
      parser.add_flag_callback(spellings, [&arguments, name] { arguments.options[name]; });
    } else {
      parser.add_option_function<std::string>(
          spellings,
          [&arguments, name](const std::string& text) { arguments.options[name] = text; });
    }
  }
  std::reverse(words.begin(), words.end());
  try {
    parser.parse(words);
  } catch (const CLI::ParseError& error) {
    throw UsageError(error.what());
  }
  CheckChoices(arguments.options, specs);
  return arguments;
}

}  // namespace stepscope

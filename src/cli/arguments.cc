// The only file that includes CLI11, which is slow to compile.

#include "cli/arguments.h"

#include <CLI/CLI.hpp>

#include "base/error.h"
#include "base/text.h"

namespace stepscope {

Request ParseArguments(std::string_view command, std::vector<std::string> words,
                       const std::vector<OptionSpec>& specs) {
  Request request;
  CLI::App parser;
  parser.set_help_flag();
  parser.add_option("PATH", request.paths);
  for (const OptionSpec& spec : specs) {
    const std::string name(spec.name);
    const std::string spellings =
        (spec.letter == 0 ? "" : std::string{'-', spec.letter, ','}) + "--" + name;
    const auto add = [&request, &spec](const std::string& text) {
      if (!spec.splits_at_commas) return request.options.Add(spec.name, text);
      if (text.empty())
        throw UsageError("--" + std::string(spec.name) + " takes at least one item");
      for (const std::string_view item : Split(text, ',')) request.options.Add(spec.name, item);
    };
    if (spec.type == OptionType::kFlag) {
      parser.add_flag_callback(spellings, [add] { add(""); });
    } else if (spec.type == OptionType::kList) {
      parser.add_option_function<std::string>(spellings, add)->trigger_on_parse();
    } else {
      parser.add_option_function<std::string>(spellings, add);
    }
  }
  std::reverse(words.begin(), words.end());
  try {
    parser.parse(words);
  } catch (const CLI::ExtrasError&) {
    throw UsageError(std::string(command) + " has no option " +
                     std::string(Before(parser.remaining().at(0), "=")));
  } catch (const CLI::ParseError& error) {
    throw UsageError(error.what());
  }
  return request;
}

}  // namespace stepscope

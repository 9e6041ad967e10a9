// The only file that includes CLI11, which is slow to compile.

#include "cli/command_line.h"

#include <fmt/format.h>

#include <CLI/CLI.hpp>
#include <filesystem>

#include "base/error.h"
#include "base/text.h"
#include "cli/help.h"

namespace stepscope {
namespace {

// Returns the command's name, and leaves its own arguments.
std::string TakeCommand(std::vector<std::string>& arguments) {
  std::string first = arguments[0];
  if (first == "demo" || FindAnalysis(first) != nullptr) {
    arguments.erase(arguments.begin());
    return first;
  }
  std::error_code error;
  const bool wordlike = first.find_first_of("/.") == std::string::npos && !first.starts_with('-');
  if (wordlike && arguments.size() > 1 && !arguments[1].starts_with('-') &&
      !std::filesystem::exists(first, error)) {
    throw UsageError(fmt::format("'{}' is neither a command nor a path", first));
  }
  return "report";
}

void CheckTable(const Command& command) {
  std::vector<std::string_view> names;
  names.reserve(command.analysis->tables.size());
  for (const TableSpec* table : command.analysis->tables) names.push_back(table->name);
  if (command.table.empty() || std::count(names.begin(), names.end(), command.table) > 0) return;
  throw UsageError(
      fmt::format("--table takes one of {}, not '{}'", fmt::join(names, ", "), command.table));
}

void ParseOptions(std::vector<std::string> arguments, Command& command) {
  CLI::App parser;
  parser.set_help_flag();
  if (!command.demo) parser.add_option("PATH", command.paths)->required();
  CLI::Option* json = parser.add_flag("--json");
  const CLI::Option* csv = parser.add_flag("--csv")->excludes(json);
  parser.add_flag("--wide", command.wide);
  parser.add_flag("--no-cache");
  parser.add_option("--table", command.table);
  for (const OptionSpec& option : command.analysis->options) {
    const std::string name(option.name);
    parser.add_option_function<std::string>("--" + name, [&command, name](const std::string& text) {
      command.request.options[name] = text;
    });
  }
  std::reverse(arguments.begin(), arguments.end());
  try {
    parser.parse(arguments);
  } catch (const CLI::ParseError& error) {
    throw UsageError(error.what());
  }
  if (json->count() > 0) command.output = Output::kJson;
  if (csv->count() > 0) command.output = Output::kCsv;
  CheckTable(command);
}

}  // namespace

Command ParseCommandLine(std::vector<std::string> arguments) {
  const auto is_help = [](const std::string& word) { return word == "--help" || word == "-h"; };
  if (arguments.empty()) throw UsageError("give a profile to read, or try `stepscope demo`");
  if (arguments[0] == "--version") return {.message = "stepscope " STEPSCOPE_VERSION "\n"};
  if (arguments[0] == "help" && arguments.size() > 1) {
    if (arguments[1] == "reference") return {.message = ReferenceMarkdown()};
    arguments = {arguments[1], "--help"};
  }
  if (arguments[0] == "help" || is_help(arguments[0])) return {.message = GeneralHelp()};

  std::string name = TakeCommand(arguments);
  Command command{.demo = name == "demo"};
  if (command.demo) {
    const bool named = !arguments.empty() && FindAnalysis(arguments[0]) != nullptr;
    name = named ? TakeCommand(arguments) : "report";
  }
  command.analysis = FindAnalysis(name);
  if (std::any_of(arguments.begin(), std::find(arguments.begin(), arguments.end(), "--"),
                  is_help)) {
    return {.message = command.demo ? GeneralHelp() : AnalysisHelp(*command.analysis)};
  }
  ParseOptions(std::move(arguments), command);
  return command;
}

}  // namespace stepscope

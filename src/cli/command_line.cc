#include "cli/command_line.h"

#include <fmt/format.h>

#include <algorithm>
#include <filesystem>

#include "base/error.h"
#include "base/text.h"
#include "cli/arguments.h"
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

void ParseOptions(std::vector<std::string> words, Command& command) {
  std::vector<OptionSpec> specs = command.analysis->options;
  specs.insert(specs.end(), OutputOptions().begin(), OutputOptions().end());
  Arguments arguments = ParseArguments(std::move(words), specs);
  command.paths = arguments.positional;
  if (command.paths.empty() != command.demo)
    throw UsageError(command.demo ? "demo takes no path" : "a PATH is required");
  const bool json = arguments.Take("json").has_value();
  const bool csv = arguments.Take("csv").has_value();
  if (json && csv) throw UsageError("--json excludes --csv");
  if (json || csv) command.output = json ? Output::kJson : Output::kCsv;
  command.wide = arguments.Take("wide").has_value();
  command.table = arguments.Take("table").value_or("");
  command.request.use_cache = !arguments.Take("no-cache");
  command.request.options = std::move(arguments.options);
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

  const auto serve = std::find(arguments.begin(), arguments.end(), "--serve");
  if (arguments[0] == "demo" && serve != arguments.end()) {
    *serve = "--demo";
    arguments[0] = "serve";
  }

  const bool wants_help =
      std::any_of(arguments.begin(), std::find(arguments.begin(), arguments.end(), "--"), is_help);
  if (const Tool* tool = FindTool(arguments[0])) {
    if (wants_help) return {.message = ToolHelp(*tool)};
    return {.tool = tool, .tool_arguments = {arguments.begin() + 1, arguments.end()}};
  }
  std::string name = TakeCommand(arguments);
  Command command{.demo = name == "demo"};
  if (command.demo) {
    const bool named = !arguments.empty() && FindAnalysis(arguments[0]) != nullptr;
    name = named ? TakeCommand(arguments) : "report";
  }
  command.analysis = FindAnalysis(name);
  if (wants_help) {
    return {.message = command.demo ? GeneralHelp() : AnalysisHelp(*command.analysis)};
  }
  ParseOptions(std::move(arguments), command);
  return command;
}

}  // namespace stepscope

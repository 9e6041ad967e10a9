#include "cli/command_line.h"

#include <fmt/format.h>

#include <algorithm>
#include <filesystem>
#include <set>

#include "base/error.h"
#include "base/text.h"
#include "cli/arguments.h"
#include "cli/help.h"
#include "cli/tools.h"
#include "runs/commands.h"
#include "store/commands.h"

namespace stepscope {

const Option<bool> kNoCacheOption = FlagOption("no-cache", "Neither read nor write the cache.");

namespace {

const auto kJson = FlagOption("json", "Print every table and caveat as JSON, at full precision.");
const auto kCsv = FlagOption("csv", "Print one table as CSV. Caveats go to standard error.");
const auto kWide = FlagOption("wide", "In the terminal, show every column and shorten nothing.");
const auto kRay = TextOption(
    "ray", "ADDRESS",
    "Read the hosts on this Ray cluster, whose nodes must see the same files or bucket.");

Option<std::string> TableOption(const Command& command) {
  std::vector<std::string_view> names;
  names.reserve(command.tables.size());
  for (const TableSpec* table : command.tables) names.push_back(table->name);
  return TextOption("table", "NAME", "Print this table instead of the main one.", names);
}

bool IsHelp(const std::string& word) { return word == "--help" || word == "-h"; }

// As in `runs --json list`, options may come before the second word of a name.
const Command& TakeSecondWord(const std::vector<const Command*>& group,
                              std::vector<std::string>& words) {
  std::vector<std::string_view> verbs;
  std::set<std::string> takes_a_value;
  for (const Command* command : group) {
    verbs.push_back(AfterLast(command->name, " "));
    for (const OptionSpec& option : AllOptions(*command)) {
      if (option.type != OptionType::kFlag)
        takes_a_value.insert({fmt::format("--{}", option.name), {'-', option.letter}});
    }
  }
  for (auto word = words.begin(); word != words.end(); ++word) {
    if (takes_a_value.contains(*word) && word + 1 != words.end()) {
      ++word;  // The value may be named like a command.
      continue;
    }
    const auto verb = std::ranges::find(verbs, *word);
    if (verb == verbs.end()) continue;
    words.erase(word);
    return *group[verb - verbs.begin()];
  }
  throw UsageError(
      fmt::format("{} takes one of {}", Before(group[0]->name, " "), fmt::join(verbs, ", ")));
}

// Removes the command's name from the words. A path alone stands for `report`.
const Command& TakeCommand(std::vector<std::string>& words) {
  const std::string first = words.empty() ? "-" : words[0];
  const Command* named = FindCommand(TerminalCommands(), first);
  const std::vector<const Command*> group = CommandsOfGroup(first);
  if (named != nullptr || !group.empty()) {
    words.erase(words.begin());
    return named != nullptr ? *named : TakeSecondWord(group, words);
  }
  std::error_code error;
  const bool wordlike = first.find_first_of("/.") == std::string::npos && !first.starts_with('-');
  if (wordlike && words.size() > 1 && !words[1].starts_with('-') &&
      !std::filesystem::exists(first, error))
    throw UsageError(fmt::format("'{}' is neither a command nor a path", first));
  return *FindCommand(TerminalCommands(), "report");
}

void CompletePaths(const Command& command, bool demo, Request& request) {
  std::vector<std::string>& paths = request.paths;
  const OptionSpec* trailing = command.trailing_option;
  if (trailing != nullptr && !request.options.Has(*trailing) && paths.size() > (demo ? 0 : 1)) {
    request.options.Add(trailing->name, paths.back());
    paths.pop_back();
  }
  if (demo) {
    if (!paths.empty() || !command.reads_capture()) throw UsageError("demo takes no path");
    paths = {"demo"};
    if (command.input == InputKind::kTwoCaptures) paths.emplace_back("demo-fixed");
  } else if (command.input == InputKind::kRunFolders) {
    if (paths.empty()) paths.push_back(runs::DefaultRoot());
  } else if (TraitsOf(command.input).names_runs || (!paths.empty() && command.reads_capture())) {
    std::ranges::transform(paths, paths.begin(), runs::RunPath);
  } else if (command.reads_capture() && paths.empty()) {
    throw UsageError("a PATH is required");
  }
}

void TakeOutputOptions(CommandLine& line) {
  const Command& command = *line.command;
  Request& request = line.request;
  const bool json = request.options.Get(kJson);
  const bool csv = request.options.Get(kCsv);
  if (json && csv) throw UsageError("--json excludes --csv");
  if (json || csv) line.output = json ? Output::kJson : Output::kCsv;
  line.wide = request.options.Get(kWide);
  line.table = request.shown_table = request.options.Text(TableOption(command));
  request.use_cache = !request.options.Get(kNoCacheOption);
  request.ray_address = request.options.Text(kRay);
  for (const OptionSpec& option : OutputOptions(command)) request.options.Remove(option);
  if (line.output == Output::kText) request.options.AddDefaults(command.screen.defaults);
  const bool shows_one =
      command.screen.layout == Screen::Layout::kTables && command.screen.tables == 1;
  if (line.table.empty() && !json && (csv || shows_one))
    request.shown_table = command.tables[0]->name;
}

}  // namespace

const std::vector<Command>& TerminalCommands() {
  static const std::vector<Command> kCommands = [] {
    std::vector<Command> all = Commands();
    all.insert(all.end(), {DeclareServe(), DeclareMcp(), DeclareExport(), DeclareTrack(),
                           DeclareRecord(), DeclareCombine(), DeclareCompletion()});
    for (Command& tool : UpkeepTools()) all.push_back(std::move(tool));
    all.push_back(DeclareSession());
    return all;
  }();
  return kCommands;
}

std::vector<OptionSpec> OutputOptions(const Command& command) {
  if (command.tables.empty()) return {};
  std::vector<OptionSpec> options{kJson, kCsv, TableOption(command), kWide};
  if (command.reads_capture()) options.insert(options.end(), {kNoCacheOption, kRay});
  return options;
}

std::vector<OptionSpec> AllOptions(const Command& command) {
  std::vector<OptionSpec> options = command.options;
  for (OptionSpec& option : OutputOptions(command)) options.push_back(std::move(option));
  return options;
}

std::vector<const Command*> CommandsOfGroup(std::string_view group) {
  std::vector<const Command*> members;
  for (const Command& command : TerminalCommands()) {
    if (command.name != group && Before(command.name, " ") == group) members.push_back(&command);
  }
  return members;
}

CommandLine ParseCommandLine(std::vector<std::string> words) {
  if (words.empty()) throw UsageError("give a profile to read, or try `stepscope demo`");
  if (words[0] == "--version") return {.message = "stepscope " STEPSCOPE_VERSION "\n"};
  if (words[0] == "help" && words.size() > 1) {
    if (words[1] == "reference") return {.message = ReferenceMarkdown()};
    words.erase(words.begin());
    words.emplace_back("--help");
  }
  const auto serve = std::ranges::find(words, "--serve");
  if (words[0] == "demo" && serve != words.end()) {
    *serve = "--demo";
    words[0] = "serve";
  }
  CommandLine line{.demo = words[0] == "demo"};
  const bool wants_help = std::any_of(words.begin(), std::ranges::find(words, "--"), IsHelp);
  if (words[0] == "help" || IsHelp(words[0]) || (line.demo && wants_help))
    return {.message = GeneralHelp()};
  if (const auto group = CommandsOfGroup(words[0]);
      wants_help && IsHelp(words.size() > 1 ? words[1] : "") && !group.empty())
    return {.message = GroupHelp(group)};

  if (line.demo) words.erase(words.begin());
  const Command& command = TakeCommand(words);
  if (wants_help) return {.message = CommandHelp(command)};
  line.command = &command;
  if (command.input == InputKind::kUnparsed && !line.demo) {
    line.request.paths = std::move(words);
    return line;
  }
  line.request = ParseArguments(command.name, std::move(words), AllOptions(command));
  CompletePaths(command, line.demo, line.request);
  if (!command.tables.empty()) TakeOutputOptions(line);
  return line;
}

CommandFailure CaughtFailure() {
  try {
    throw;
  } catch (const UsageError& error) {
    return {kWrongUsage, error.what()};
  } catch (const std::bad_alloc&) {
    return {kCouldNotAnswer,
            "this needs more memory than there is; ask for less, or use a larger machine"};
  } catch (const std::exception& error) {
    return {kCouldNotAnswer, error.what()};
  }
}

}  // namespace stepscope

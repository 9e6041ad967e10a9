// Commands about the program itself, and not about a profile.

#include <fmt/format.h>

#include "base/error.h"
#include "cli/console.h"
#include "cli/tools.h"
#include "io/cache_folder.h"
#include "store/cache_filler.h"
#include "store/cluster.h"
#include "table/data_writers.h"
#include "table/schema.h"
#include "table/text_writer.h"

namespace stepscope {
namespace {

const Schema<CacheUse> kCache{
    "cache",
    "What it holds.",
    {{"kind", Unit::kText, &CacheUse::kind, "A subfolder."},
     {"files", Unit::kInteger, &CacheUse::files, "Its files."},
     {"bytes", Unit::kBytes, [](const CacheUse& use) { return static_cast<double>(use.bytes); },
      "Their size."}}};

const auto kClear = FlagOption("clear", "Remove everything in it.");
const auto kJson = FlagOption("json", "Print JSON.");

int RunCache(const Request& request) {
  const std::string action = fmt::format("{}", fmt::join(request.paths, " "));
  if (!action.empty() && action != "show" && action != "clear")
    throw UsageError("cache takes show or clear");
  if ((request.options.Get(kClear) || action == "clear") && !ClearCache())
    throw Error(CacheRoot() + ": could not be emptied; check its permissions");
  const Result result{"cache", {kCache.Fill(CacheUses())}};
  if (request.options.Get(kJson)) {
    Print(ToJson(result));
    return 0;
  }
  Print(fmt::format(
      "{}, up to {}\n{}", Printable(CacheRoot()),
      FormatValue(static_cast<double>(CacheLimit()), Unit::kBytes),
      result.tables[0].rows() == 0 ? "It is empty.\n" : '\n' + ToText(result.tables[0], {})));
  return 0;
}

struct CommandRow {
  const Command* command;
  std::string tables;
};

const Schema<CommandRow>::Fields kCommandFields{
    {"name", Unit::kText, [](auto& r) { return r.command->name; }, "Its name."},
    {"meaning", Unit::kText, [](auto& r) { return r.command->summary; }, "What it does."}};
const Schema<CommandRow> kAnalyses{"analyses", "The commands that read a capture.", kCommandFields};
const Schema<CommandRow> kCommands{
    "commands",
    "Every command.",
    kCommandFields,
    {{"input", Unit::kText, [](auto& r) { return TraitsOf(r.command->input).name; },
      "What its paths stand for."},
     {"query", Unit::kFlag, [](auto& r) { return r.command->is_query(); },
      "Whether HTTP and Python offer it too."},
     {"writes", Unit::kFlag, [](auto& r) { return r.command->writes; },
      "Whether it changes files or calls other machines."},
     {"tables", Unit::kText, &CommandRow::tables, "Their names, separated by spaces."}}};

struct OptionRow {
  const Command* command;
  const OptionSpec* option;
  std::string choices;
};

const Schema<OptionRow> kOptions{
    "options",
    "Every option of every command.",
    {{"analysis", Unit::kText, [](auto& r) { return r.command->name; }, "The command."},
     {"name", Unit::kText, [](auto& r) { return r.option->name; }, "Its name."},
     {"value", Unit::kText, [](auto& r) { return r.option->value_name; },
      "What it takes; null for a flag."},
     {"choices", Unit::kText, &OptionRow::choices, "Separated by spaces."},
     {"meaning", Unit::kText, [](auto& r) { return r.option->meaning; }, "What it does."},
     {"type", Unit::kText, [](auto& r) { return NameOf(r.option->type); },
      "flag, integer, quantity, text or list."},
     {"positional", Unit::kFlag,
      [](auto& r) {
        return r.command->trailing_option != nullptr &&
               r.command->trailing_option->name == r.option->name;
      },
      "Whether it may stand after the paths."}}};

struct ColumnRow {
  const Command* command;
  const TableSpec* table;
  const ColumnSpec* column;
};

const Schema<ColumnRow> kColumns{
    "columns",
    "Every column of every table.",
    {{"analysis", Unit::kText, [](auto& r) { return r.command->name; }, "The command."},
     {"table", Unit::kText, [](auto& r) { return r.table->name; }, "The first is the main one."},
     {"name", Unit::kText, [](auto& r) { return r.column->name; }, "Its name."},
     {"unit", Unit::kText, [](auto& r) { return UnitName(r.column->unit); },
      "As in the reference."},
     {"meaning", Unit::kText, [](auto& r) { return r.column->meaning; }, "What it holds."}}};

int RunDescribe(const Request& request) {
  if (!request.paths.empty()) throw UsageError("describe takes no arguments");
  std::vector<CommandRow> analyses;
  std::vector<CommandRow> commands;
  std::vector<OptionRow> options;
  std::vector<ColumnRow> columns;
  for (const Command& command : TerminalCommands()) {
    std::vector<std::string_view> tables;
    for (const TableSpec* table : command.tables) {
      tables.push_back(table->name);
      for (const ColumnSpec& column : table->columns) columns.push_back({&command, table, &column});
    }
    for (const OptionSpec& option : command.options)
      options.push_back({&command, &option, fmt::format("{}", fmt::join(option.choices, " "))});
    commands.push_back({&command, fmt::format("{}", fmt::join(tables, " "))});
    if (command.reads_capture()) analyses.push_back(commands.back());
  }
  Print(ToJson({"describe",
                {kAnalyses.Fill(analyses), kOptions.Fill(options), kColumns.Fill(columns),
                 kCommands.Fill(commands)}}));
  return 0;
}

int RunClusterTask(const Request& /*request*/) {
  Print(DoClusterTask(Input::Open("/dev/stdin")->bytes()));
  return 0;
}

int RunCacheTask(const Request& /*request*/) {
  DoCacheTask();
  return 0;
}

}  // namespace

std::vector<Command> UpkeepTools() {
  return {{.name = "cache",
           .summary = "Show or clear the cache, which is always safe to remove.",
           .options = {kClear, kJson},
           .work = RunCache,
           .input = InputKind::kOther,
           .usage = "[show | clear] [options]",
           .words = {"show", "clear"},
           .writes = true},
          {.name = "describe",
           .summary = "Print every command, option and column as JSON.",
           .options = {kJson},
           .work = RunDescribe,
           .input = InputKind::kOther},
          {.name = "cluster-task",
           .summary = "What --ray runs on a worker; not for use by hand.",
           .work = RunClusterTask,
           .input = InputKind::kOther},
          {.name = "cache-task",
           .summary = "What fills the cache after a slow read; not for use by hand.",
           .work = RunCacheTask,
           .input = InputKind::kOther,
           .writes = true}};
}

}  // namespace stepscope

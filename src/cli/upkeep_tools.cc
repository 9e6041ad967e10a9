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

struct Declared {
  std::string_view analysis;
  std::string_view table;
  std::string_view name;
  std::string_view type;
  std::string_view meaning;
  std::string choices;
  std::string_view value_type;
  bool is_query = false;
  bool writes = false;
};

const Field<Declared> kOfAnalysis{"analysis", Unit::kText, &Declared::analysis, "The command."};
const Field<Declared> kName{"name", Unit::kText, &Declared::name, "Its name."};
const Field<Declared> kMeaning{"meaning", Unit::kText, &Declared::meaning, "What it is."};
const Schema<Declared> kAnalyses{"analyses", "", {kName, kMeaning}};
const Schema<Declared> kCommands{
    "commands",
    "",
    {kName,
     kMeaning,
     {"input", Unit::kText, &Declared::type, "What its paths stand for."},
     {"query", Unit::kFlag, &Declared::is_query, "Whether HTTP and Python offer it too."},
     {"writes", Unit::kFlag, &Declared::writes,
      "Whether it changes files or calls other machines."}}};
const Schema<Declared> kOptions{
    "options",
    "",
    {kOfAnalysis,
     kName,
     {"value", Unit::kText, &Declared::type, "What it takes; null for a flag."},
     {"choices", Unit::kText, &Declared::choices, "Separated by spaces."},
     kMeaning,
     {"type", Unit::kText, &Declared::value_type, "flag, integer, quantity, text or list."}}};
const Schema<Declared> kColumns{
    "columns",
    "",
    {kOfAnalysis,
     {"table", Unit::kText, &Declared::table, "The first is the main one."},
     kName,
     {"unit", Unit::kText, &Declared::type, "As in the reference."},
     kMeaning}};

int RunDescribe(const Request& request) {
  if (!request.paths.empty()) throw UsageError("describe takes no arguments");
  std::vector<Declared> analyses;
  std::vector<Declared> commands;
  std::vector<Declared> options;
  std::vector<Declared> columns;
  for (const Command& command : TerminalCommands()) {
    commands.push_back({.name = command.name,
                        .type = NameOf(command.input),
                        .meaning = command.summary,
                        .is_query = command.is_query(),
                        .writes = command.writes});
    if (command.reads_capture()) analyses.push_back(commands.back());
    for (const OptionSpec& option : command.options)
      options.push_back({command.name, "", option.name, option.value_name, option.meaning,
                         fmt::format("{}", fmt::join(option.choices, " ")), NameOf(option.type)});
    for (const TableSpec* table : command.tables) {
      for (const ColumnSpec& column : table->columns)
        columns.push_back(
            {command.name, table->name, column.name, UnitName(column.unit), column.meaning});
    }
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

// Commands about the program itself, and not about a profile.

#include <fmt/format.h>

#include "base/error.h"
#include "cli/arguments.h"
#include "cli/console.h"
#include "cli/tools.h"
#include "io/cache_folder.h"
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

int RunCache(const Tool& tool, const std::vector<std::string>& words) {
  Arguments arguments = ParseArguments(words, tool.options);
  const std::string action = fmt::format("{}", fmt::join(arguments.positional, " "));
  if (!action.empty() && action != "show" && action != "clear")
    throw UsageError("cache takes show or clear");
  if ((arguments.Take("clear") || action == "clear") && !ClearCache())
    throw Error(CacheRoot() + ": could not be emptied; check its permissions");
  const Result result{"cache", {kCache.Fill(CacheUses())}};
  if (arguments.Take("json")) {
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
};

const Field<Declared> kOfAnalysis{"analysis", Unit::kText, &Declared::analysis, "The command."};
const Field<Declared> kName{"name", Unit::kText, &Declared::name, "Its name."};
const Field<Declared> kMeaning{"meaning", Unit::kText, &Declared::meaning, "What it is."};
const Schema<Declared> kAnalyses{"analyses", "", {kName, kMeaning}};
const Schema<Declared> kOptions{
    "options",
    "",
    {kOfAnalysis,
     kName,
     {"value", Unit::kText, &Declared::type, "What it takes; null for a flag."},
     {"choices", Unit::kText, &Declared::choices, "Apart by spaces."},
     kMeaning}};
const Schema<Declared> kColumns{
    "columns",
    "",
    {kOfAnalysis,
     {"table", Unit::kText, &Declared::table, "The first is the main one."},
     kName,
     {"unit", Unit::kText, &Declared::type, "As in the reference."},
     kMeaning}};

int RunDescribe(const Tool& tool, const std::vector<std::string>& words) {
  if (!ParseArguments(words, tool.options).positional.empty())
    throw UsageError("describe takes no arguments");
  std::vector<Declared> analyses;
  std::vector<Declared> options;
  std::vector<Declared> columns;
  for (const Analysis& analysis : Analyses()) {
    analyses.push_back({.name = analysis.name, .meaning = analysis.summary});
    for (const OptionSpec& option : analysis.options)
      options.push_back({analysis.name, "", option.name, option.value_name, option.meaning,
                         fmt::format("{}", fmt::join(option.choices, " "))});
    for (const TableSpec* table : analysis.tables) {
      for (const ColumnSpec& column : table->columns)
        columns.push_back(
            {analysis.name, table->name, column.name, UnitName(column.unit), column.meaning});
    }
  }
  Print(ToJson(
      {"describe", {kAnalyses.Fill(analyses), kOptions.Fill(options), kColumns.Fill(columns)}}));
  return 0;
}

int RunClusterTask(const Tool& /*tool*/, const std::vector<std::string>& /*words*/) {
  Print(DoClusterTask(Input::Open("/dev/stdin")->bytes()));
  return 0;
}

}  // namespace

std::vector<Tool> UpkeepTools() {
  return {{"cache",
           "[show | clear] [options]",
           "Show or clear the cache, which is always safe to remove.",
           {{"clear", "", "Remove everything in it."}, {"json", "", "Print its use as JSON."}},
           RunCache,
           {"show", "clear"}},
          {"describe",
           "",
           "Print every analysis, option and column as JSON.",
           {{"json", "", "The default."}},
           RunDescribe},
          {"cluster-task",
           "",
           "What --ray runs on a worker; not for use by hand.",
           {},
           RunClusterTask}};
}

}  // namespace stepscope

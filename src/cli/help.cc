#include "cli/help.h"

#include <fmt/format.h>

#include "table/text_writer.h"

namespace stepscope {
namespace {

constexpr size_t kWidth = 100;

const std::vector<OptionSpec> kOutputOptions{
    {"json", "", "Print every table and caveat as JSON, at full precision."},
    {"csv", "", "Print one table as CSV. Caveats go to standard error."},
    {"table", "NAME", "Print this table instead of the main one."},
    {"wide", "", "In the terminal, show every column and shorten nothing."},
    {"no-cache", "", "Neither read nor write the cache."},
    {"ray", "ADDRESS", "Read the hosts on this Ray cluster, whose nodes must see the same files."},
};

std::string Entry(std::string_view term, std::string_view meaning, size_t indent) {
  return fmt::format("  {:<{}} {}\n", term, indent - 3, Wrap(meaning, kWidth, indent));
}

std::string Usage(const OptionSpec& option) {
  return fmt::format("{}--{}{}{}", option.letter == 0 ? "" : fmt::format("-{}, ", option.letter),
                     option.name, option.value_name.empty() ? "" : " ", option.value_name);
}

std::string Meaning(const OptionSpec& option) {
  if (option.choices.empty()) return std::string(option.meaning);
  return fmt::format("{} One of: {}.", option.meaning, fmt::join(option.choices, ", "));
}

std::string OptionList(const std::vector<OptionSpec>& options) {
  std::string out;
  for (const OptionSpec& option : options) out += Entry(Usage(option), Meaning(option), 22);
  return out;
}

std::string OptionTable(const std::vector<OptionSpec>& options) {
  if (options.empty()) return "It has no options of its own.\n";
  std::string out = "| Option | Meaning |\n|---|---|\n";
  for (const OptionSpec& option : options) {
    out += fmt::format("| `{}` | {} |\n", Usage(option), Meaning(option));
  }
  return out;
}

}  // namespace

const std::vector<OptionSpec>& OutputOptions() { return kOutputOptions; }

std::string ToolHelp(const Tool& tool) {
  return fmt::format("{}\n\nUsage: stepscope {} {}\n{}", tool.summary, tool.name, tool.usage,
                     tool.options.empty() ? "" : "\nOptions:\n" + OptionList(tool.options));
}

std::string GeneralHelp() {
  std::string out = R"(Stepscope reads ML profiles and tells where the step time went.

Usage:
  stepscope PATH...                      the report
  stepscope ANALYSIS PATH... [options]   one analysis
  stepscope demo [ANALYSIS] [options]    the same, on a built-in example
  stepscope serve PATH                   the viewer; or `stepscope demo --serve`
  stepscope ANALYSIS --help              its options, tables and columns
  stepscope --version

PATH is an .xplane.pb file, a PyTorch or Chrome JSON trace, or an Nsight Systems report, SQLite
export or archive; a folder with one for each host; or a log directory or a run, of which the newest
complete capture is read. It may be in a gs:// or s3:// bucket. gzip, xz and zstd are undone.

Analyses:
)";
  for (const Analysis& analysis : Analyses()) out += Entry(analysis.name, analysis.summary, 22);
  out += "\nOther commands:\n";
  for (const Tool& tool : Tools()) out += Entry(tool.name, tool.summary, 22);
  return out + "\nOutput:\n" + OptionList(kOutputOptions) + R"(
Examples:
  stepscope logs/
  stepscope ops logs/ --by scope --steps 10:15 --top 5
  stepscope steps logs/ --table device_steps --csv

Exit status: 0 answered (perhaps with caveats), 1 could not answer, 2 wrong usage, 3 a gate failed.
)";
}

std::string AnalysisHelp(const Analysis& analysis) {
  std::string out = fmt::format(
      "{}\n\nUsage: stepscope {} {} [options]\n\nOptions:\n", analysis.summary, analysis.name,
      analysis.compares ? "BEFORE AFTER"
                        : (analysis.start == nullptr ? "PATH... QUERY" : "PATH..."));
  out += OptionList(analysis.options) + OptionList(kOutputOptions);
  for (const TableSpec* table : analysis.tables) {
    out += '\n' + Wrap(fmt::format("Table {}. {}", table->name, table->meaning), kWidth, 0) + '\n';
    for (const ColumnSpec& column : table->columns) out += Entry(column.name, column.meaning, 28);
  }
  return out;
}

std::string ReferenceMarkdown() {
  std::string out =
      "# Reference\n\n"
      "Made by `stepscope help reference` from the declarations in `src/analysis/`; `make docs` "
      "rewrites it.\n\n"
      "Every command is `stepscope ANALYSIS PATH... [options]` (`diff` takes `BEFORE AFTER`), with "
      "these:\n\n" +
      OptionTable(kOutputOptions);
  for (const Analysis& analysis : Analyses()) {
    out += fmt::format("\n## {}\n\n{}\n\n{}", analysis.name, analysis.summary,
                       OptionTable(analysis.options));
    for (const TableSpec* table : analysis.tables) {
      out += fmt::format("\n### Table `{}`\n\n{}\n\n| Column | Unit | Meaning |\n|---|---|---|\n",
                         table->name, table->meaning);
      for (const ColumnSpec& column : table->columns) {
        out +=
            fmt::format("| `{}` | {} | {} |\n", column.name, UnitName(column.unit), column.meaning);
      }
    }
  }
  for (const Tool& tool : Tools()) {
    out += fmt::format("\n## {0}\n\n{1}\n\n`stepscope {0} {2}`\n\n{3}", tool.name, tool.summary,
                       tool.usage, OptionTable(tool.options));
  }
  return out;
}

}  // namespace stepscope

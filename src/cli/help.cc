#include "cli/help.h"

#include <fmt/format.h>

#include "cli/command_line.h"
#include "cli/tools.h"
#include "table/text_writer.h"

namespace stepscope {
namespace {

constexpr size_t kWidth = 100;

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

std::string Usage(const Command& command) {
  const std::string_view paths = TraitsOf(command.input).usage;
  if (command.usage.empty() && !paths.empty())
    return fmt::format("stepscope {} {} [options]", command.name, paths);
  return fmt::format("stepscope {}{}{}", command.name, command.usage.empty() ? "" : " ",
                     command.usage);
}

// The command's output options, without the names of its own tables.
std::vector<OptionSpec> CommonOptions(const Command& command = TerminalCommands()[0]) {
  std::vector<OptionSpec> options = OutputOptions(command);
  for (OptionSpec& option : options) option.choices.clear();
  return options;
}

}  // namespace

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
  std::string others;
  for (const Command& command : TerminalCommands())
    (command.reads_capture() ? out : others) += Entry(command.name, command.summary, 22);
  return out + "\nOther commands:\n" + others + "\nOutput:\n" + OptionList(CommonOptions()) + R"(
Examples:
  stepscope logs/
  stepscope ops logs/ --by scope --steps 10:15 --top 5
  stepscope steps logs/ --table device_steps --csv

Exit status: 0 answered (perhaps with caveats), 1 could not answer, 2 wrong usage, 3 a gate failed.
)";
}

std::string GroupHelp(const std::vector<const Command*>& group) {
  std::string out = "Usage:\n";
  for (const Command* command : group) out += "  " + Usage(*command) + '\n';
  for (const Command* command : group)
    out +=
        fmt::format("\n{}: {}\n{}", command->name, command->summary, OptionList(command->options));
  return out + "\nOutput:\n" + OptionList(CommonOptions(*group[0]));
}

std::string CommandHelp(const Command& command) {
  const std::string options = OptionList(AllOptions(command));
  std::string out = fmt::format("{}\n\nUsage: {}\n{}", command.summary, Usage(command),
                                options.empty() ? "" : "\nOptions:\n" + options);
  for (const TableSpec* table : command.tables) {
    out += '\n' + Wrap(fmt::format("Table {}. {}", table->name, table->meaning), kWidth, 0) + '\n';
    for (const ColumnSpec& column : table->columns) out += Entry(column.name, column.meaning, 28);
  }
  return out;
}

std::string ReferenceMarkdown() {
  std::string out =
      "# Reference\n\n"
      "`stepscope help reference` makes this page from the commands' declarations, and `make docs` "
      "rewrites it.\n\n"
      "Every command that has tables also takes these options. The last two are for those that "
      "read a capture.\n\n" +
      OptionTable(CommonOptions());
  for (const Command& command : TerminalCommands()) {
    out += fmt::format("\n## {}\n\n{}\n\n`{}`\n\n{}", command.name, command.summary, Usage(command),
                       OptionTable(command.options));
    for (const TableSpec* table : command.tables) {
      out += fmt::format("\n### Table `{}`\n\n{}\n\n| Column | Unit | Meaning |\n|---|---|---|\n",
                         table->name, table->meaning);
      for (const ColumnSpec& column : table->columns) {
        out +=
            fmt::format("| `{}` | {} | {} |\n", column.name, UnitName(column.unit), column.meaning);
      }
    }
  }
  return out;
}

}  // namespace stepscope

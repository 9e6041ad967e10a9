#include "cli/render.h"

#include <fmt/core.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "cli/console.h"
#include "cli/report_text.h"
#include "table/data_writers.h"
#include "table/text_writer.h"

namespace stepscope {
namespace {

TextStyle StyleFor(const Command& command) {
  constexpr size_t kWidthOfAPipe = 140;
  winsize terminal{};
  const bool known = ioctl(STDOUT_FILENO, TIOCGWINSZ, &terminal) == 0 && terminal.ws_col > 0;
  return {known ? terminal.ws_col : kWidthOfAPipe, command.wide};
}

// Without a choice, the first few that have rows; the rest are named.
std::string TablesText(const Result& result, const Command& command, const TextStyle& style,
                       std::string& notes) {
  std::string out;
  std::string others;
  for (size_t i = 0; i < result.tables.size(); ++i) {
    const Table& table = result.tables[i];
    const bool by_default = i < command.analysis->screen_tables && table.rows() > 0;
    if (command.table.empty() ? by_default : table.spec().name == command.table) {
      out += (out.empty() ? "" : "\n") + ToText(table, style);
    } else if (table.rows() > 0 && result.analysis != "sql") {
      others += fmt::format("{} --table {}", others.empty() ? "Also:" : ",", table.spec().name);
    }
  }
  if (!others.empty()) notes = others + '\n' + notes;
  return out.empty() ? ToText(result.tables[0], style) : out;
}

std::string DocumentText(const Table& lines) {
  std::string out;
  for (size_t row = 0; row < lines.rows(); ++row)
    out += Printable(lines.Get<std::string_view>(row, "line")) + '\n';
  return out;
}

}  // namespace

Rendered Render(Result result, const Command& command) {
  const Table& table = command.table.empty() ? result.tables[0] : *result.Find(command.table);
  if (command.output == Output::kJson) {
    if (!command.table.empty()) result.tables = {table};
    return {ToJson(result)};
  }
  if (command.output == Output::kCsv) return {ToCsv(table), CaveatsText(result.caveats)};

  for (const Table& lines : result.tables) {
    const bool chosen = command.table.empty() || &lines == &table;
    if (lines.spec().is_document && lines.rows() > 0 && chosen)
      return {DocumentText(lines), CaveatsText(result.caveats)};
  }
  const TextStyle style = StyleFor(command);
  const size_t prose_width = std::min<size_t>(style.width, 110);
  std::string notes = CaveatsText(result.caveats, prose_width);
  std::string out;
  if (result.analysis == "report" && command.table.empty()) {
    out = ReportText(result, {style.width, style.wide});
    notes += fmt::format(
        "{}Look closer: {}\n", notes.empty() ? "" : "\n",
        command.demo ? "stepscope demo --serve" : "stepscope serve " + Printable(command.paths[0]));
  } else if (result.analysis == "diagnose" && command.table.empty()) {
    out = FindingsText(result, prose_width);
  } else if (result.analysis == "diff" && command.table.empty()) {
    out = Wrap(Printable(result.Find("summary")->Get<std::string_view>(0, "verdict")), prose_width,
               0) +
          "\n\n" + TablesText(result, command, style, notes);
  } else {
    out = TablesText(result, command, style, notes);
  }
  return {notes.empty() ? out : out + '\n' + notes};
}

}  // namespace stepscope

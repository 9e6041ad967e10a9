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

std::string OtherTables(const Result& result, const Table& shown) {
  std::string out;
  for (const Table& table : result.tables) {
    if (&table == &shown || table.rows() == 0) continue;
    out += fmt::format("{} --table {}", out.empty() ? "Also:" : ",", table.spec().name);
  }
  return out.empty() ? out : out + '\n';
}

}  // namespace

Rendered Render(Result result, const Command& command) {
  const Table& table = command.table.empty() ? result.tables[0] : *result.Find(command.table);
  if (command.output == Output::kJson) {
    if (!command.table.empty()) result.tables = {table};
    return {ToJson(result)};
  }
  if (command.output == Output::kCsv) return {ToCsv(table), CaveatsText(result.caveats)};

  const TextStyle style = StyleFor(command);
  const size_t prose_width = std::min<size_t>(style.width, 110);
  std::string notes = CaveatsText(result.caveats, prose_width);
  std::string out;
  if (result.analysis == "report" && command.table.empty()) {
    out = ReportText(result, {style.width, style.wide});
    notes += fmt::format("{}Look closer: {}\n", notes.empty() ? "" : "\n",
                         command.demo ? "stepscope demo ops --by scope"
                                      : "stepscope ops --by scope " + Printable(command.paths[0]));
  } else {
    out = ToText(table, style);
    notes = OtherTables(result, table) + notes;
  }
  return {notes.empty() ? out : out + '\n' + notes};
}

}  // namespace stepscope

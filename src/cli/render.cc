#include "cli/render.h"

#include <fmt/core.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include <algorithm>
#include <cstdio>

#include "base/error.h"
#include "cli/console.h"
#include "cli/report_text.h"
#include "table/data_writers.h"
#include "table/text_writer.h"

namespace stepscope {
namespace {

using Layout = Screen::Layout;

size_t ScreenWidth(size_t of_a_pipe) {
  winsize terminal{};
  const bool known = ioctl(STDOUT_FILENO, TIOCGWINSZ, &terminal) == 0 && terminal.ws_col > 0;
  return known ? terminal.ws_col : of_a_pipe;
}

// Unless one was chosen, the first few tables that have rows. The rest are named in the notes.
std::string TablesText(const Result& result, const CommandLine& line, const TextStyle& style,
                       std::string& notes) {
  std::string out;
  std::string others;
  const Screen& screen = line.command->screen;
  const bool prefers = !screen.preferred.empty() && result.Find(screen.preferred[0])->rows() > 0;
  for (size_t i = 0; i < result.tables.size(); ++i) {
    const Table& table = result.tables[i];
    const bool by_default =
        table.rows() > 0 &&
        (prefers ? std::ranges::count(screen.preferred, table.spec().name) > 0 : i < screen.tables);
    if (line.table.empty() ? by_default : table.spec().name == line.table) {
      out += (out.empty() ? "" : "\n") + ToText(table, style);
    } else if (table.rows() > 0 && !result.tables[0].spec().verbatim) {
      others += fmt::format("{} --table {}", others.empty() ? "Also:" : ",", table.spec().name);
    }
  }
  if (!others.empty()) notes = others + '\n' + notes;
  return out.empty() ? ToText(result.tables[0], style) : out;
}

// The result for a terminal, followed by its caveats.
std::string AnalysisText(const Result& result, const CommandLine& line) {
  const TextStyle style{ScreenWidth(/*of_a_pipe=*/140), line.wide};
  const size_t prose_width = std::min<size_t>(style.width, 110);
  const Layout layout = line.table.empty() ? line.command->screen.layout : Layout::kTables;
  std::string notes = CaveatsText(result.caveats, prose_width);
  std::string out;
  if (layout == Layout::kReport) {
    out = ReportText(result, style);
    notes += fmt::format("{}Look closer: {}\n", notes.empty() ? "" : "\n",
                         line.demo ? "stepscope demo --serve"
                                   : "stepscope serve " + Printable(line.request.paths[0]));
  } else if (layout == Layout::kFindings) {
    out = FindingsText(result, prose_width);
  } else if (layout == Layout::kPrediction) {
    out = PredictionText(result, style);
  } else if (layout == Layout::kVerdict) {
    const Table& summary = *result.Find("summary");
    std::string verdict(summary.Get<std::string_view>(0, "verdict"));
    if (std::ranges::count(summary.spec().columns, "advice", &ColumnSpec::name) > 0)
      (verdict += ' ') += summary.Get<std::string_view>(0, "advice");
    out =
        Wrap(Printable(verdict), prose_width, 0) + "\n\n" + TablesText(result, line, style, notes);
  } else {
    out = TablesText(result, line, style, notes);
  }
  return notes.empty() ? out : out + '\n' + notes;
}

// The usual three digits would show a learning rate as 0.00, so numbers are made text here.
Table WithNumbersAsText(const Table& table) {
  const auto spec = std::make_shared<TableSpec>(table.spec());
  for (ColumnSpec& column : spec->columns) {
    if (column.unit == Unit::kNumber) column.unit = Unit::kText;
  }
  Table shown(spec);
  std::string number;
  for (size_t row = 0; row < table.rows(); ++row) {
    shown.AddRow([&](size_t column) -> Value {
      const Value value = table.At(row, column);
      if (table.spec().columns[column].unit != Unit::kNumber || value.index() == 0) return value;
      const int digits = spec->columns[column].name == "time" ? 13 : 6;
      number = fmt::format("{:.{}g}", std::get<double>(value), digits);
      return std::string_view(number);
    });
  }
  return shown;
}

void PrintRecords(const Result& result, const CommandLine& line) {
  const Layout layout = line.command->screen.layout;
  const Table& first = result.tables[0];
  if (layout == Layout::kPath && !line.wide && line.table.empty() &&
      !line.command->screen.folder_of(first).empty())
    return Print(Printable(line.command->screen.folder_of(first)) + '\n');
  // A pipe gets whole names and paths, and a link that is shortened cannot be followed.
  const TextStyle style{layout == Layout::kLinks ? SIZE_MAX / 2 : ScreenWidth(4096), line.wide};
  for (const Table& table : result.tables) {
    if (&table != &first && table.rows() == 0) continue;
    if (&table != &first) Print("\n");
    const LongTable shown = [&](const auto& take) {
      result.RowsOf(table)([&](const Table& piece) { take(WithNumbersAsText(piece)); });
    };
    WriteText(shown, style, Print);
  }
}

}  // namespace

void Render(Result result, const CommandLine& line) {
  const auto is_other = [&](const Table& table) {
    return !line.table.empty() && table.spec().name != line.table;
  };
  if (std::ranges::all_of(result.tables, is_other))
    throw UsageError("this answer has no table " + line.table);
  const auto document = std::ranges::find_if(result.tables, [&](const Table& table) {
    return table.spec().is_document && table.rows() > 0 && !is_other(table);
  });
  if (line.output == Output::kText && document != result.tables.end()) {
    std::string text;
    for (size_t row = 0; row < document->rows(); ++row)
      text += Printable(document->Get<std::string_view>(row, "line")) + '\n';
    Print(text);
  } else if (line.output == Output::kText && !line.command->screen.shows_records()) {
    return Print(AnalysisText(result, line));
  } else {
    std::erase_if(result.tables, is_other);
    if (line.output == Output::kJson) return WriteJson(result, Print);
    line.output == Output::kCsv ? WriteCsv(result.RowsOf(result.tables[0]), Print)
                                : PrintRecords(result, line);
  }
  std::fputs(CaveatsText(result.caveats).c_str(), stderr);
}

}  // namespace stepscope

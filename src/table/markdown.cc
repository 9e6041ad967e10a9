#include "table/markdown.h"

#include <algorithm>

#include "base/text.h"
#include "table/text_writer.h"

namespace stepscope {

std::string MarkdownText(std::string_view text) {
  std::string escaped;
  for (const char c : Printable(text)) {
    if (Contains("\\`*_[]<>|~&!#$", {&c, 1})) escaped += '\\';
    escaped += c;
    // A zero-width space keeps a mention or an address from becoming a link.
    if (c == '@' || escaped.ends_with(":/")) escaped += "&#8203;";
  }
  return escaped;
}

std::vector<std::string> ToMarkdown(const Table& table, size_t most_rows) {
  const size_t rows = std::min(table.rows(), most_rows);
  std::vector<std::string> lines(rows + 2, "|");
  for (size_t column = 0; column < table.spec().columns.size(); ++column) {
    const ColumnSpec& spec = table.spec().columns[column];
    bool any_known = false;
    for (size_t row = 0; row < rows; ++row)
      any_known = any_known || table.At(row, column).index() != 0;
    if (spec.detail || !any_known) continue;
    std::string_view heading = spec.name;
    ConsumeSuffix(heading, "_ms");
    lines[0] += ' ' + MarkdownText(heading) + " |";
    lines[1] += spec.unit == Unit::kText ? "---|" : "---:|";
    for (size_t row = 0; row < rows; ++row)
      lines[row + 2] += ' ' + MarkdownText(FormatValue(table.At(row, column), spec.unit)) + " |";
  }
  if (rows < table.rows())
    lines.insert(lines.end(), {"", "… and " + std::to_string(table.rows() - rows) + " smaller."});
  return lines;
}

}  // namespace stepscope

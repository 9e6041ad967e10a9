#include "table/text_writer.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <vector>

#include "base/text.h"

namespace stepscope {
namespace {

constexpr size_t kColumnGap = 2;
constexpr size_t kNarrowestText = 16;

bool StartsCharacter(char byte) { return (byte & 0xc0) != 0x80; }

size_t Width(std::string_view text) { return std::ranges::count_if(text, StartsCharacter); }

size_t ByteOffset(std::string_view text, size_t characters) {
  for (size_t i = 0; i < text.size(); ++i) {
    if (StartsCharacter(text[i]) && characters-- == 0) return i;
  }
  return text.size();
}

// Cuts out the middle, because a name has its library at the start and its layer at the end.
std::string Shorten(const std::string& text, size_t width) {
  const size_t length = Width(text);
  if (length <= width) return text;
  const size_t tail = (width - 1) / 2;
  return text.substr(0, ByteOffset(text, width - 1 - tail)) + "…" +
         text.substr(ByteOffset(text, length - tail));
}

// The limits here and below, such as 99.95, are where rounding would add a fourth digit.
std::string ThreeDigits(double value) {
  const double size = std::abs(value);
  const int decimals = size == 0 ? 0 : int{size < 99.95} + int{size < 9.995};
  return fmt::format("{:.{}f}", value, decimals);
}

std::string Scaled(double value, double base, Words units) {
  const auto* unit = units.begin();
  for (; std::abs(value) >= 999.5 && unit + 1 != units.end(); ++unit) value /= base;
  if (unit == units.begin()) return fmt::format("{:.0f} {}", value, *unit);
  return fmt::format("{} {}", ThreeDigits(value), *unit);
}

struct TextColumn {
  size_t index = 0;  // In the table.
  std::string heading;
  size_t width = 0;
  bool is_text = false;
  bool any_known = false;
  bool in_tree = false;
  size_t indented_width = 0;
};

std::vector<TextColumn> ChooseColumns(const TableSpec& table, bool wide) {
  const bool declared = !table.verbatim;
  const bool is_tree =
      declared && std::ranges::count(table.columns, "depth", &ColumnSpec::name) > 0;
  std::vector<TextColumn> columns;
  for (size_t i = 0; i < table.columns.size(); ++i) {
    const ColumnSpec& spec = table.columns[i];
    if (spec.detail && !wide) continue;
    std::string_view heading = spec.name;
    if (declared) ConsumeSuffix(heading, "_ms");
    columns.push_back({i, Printable(heading), Width(Printable(heading)), spec.unit == Unit::kText,
                       !declared, is_tree});
  }
  return columns;
}

std::string FormatCell(const Table& table, size_t row, size_t column) {
  const Value value = table.At(row, column);
  const double* exact = table.spec().verbatim ? std::get_if<double>(&value) : nullptr;
  return exact != nullptr ? fmt::format("{:.9g}", *exact)
                          : FormatValue(value, table.spec().columns[column].unit);
}

// A tree shows its depth by indenting the first column.
size_t IndentOf(const Table& table, size_t row) {
  return 2 * static_cast<size_t>(table.Get<int64_t>(row, "depth"));
}

void Measure(const Table& piece, TextColumn& column) {
  for (size_t row = 0; row < piece.rows(); ++row) {
    column.any_known = column.any_known || piece.At(row, column.index).index() != 0;
    const size_t width = Width(FormatCell(piece, row, column.index));
    column.width = std::max(column.width, width);
    if (column.in_tree)
      column.indented_width = std::max(column.indented_width, IndentOf(piece, row) + width);
  }
}

template <typename CellOf>
void AppendLine(std::string& out, const std::vector<TextColumn>& columns, CellOf cell_of) {
  const size_t start = out.size();
  for (const TextColumn& column : columns) {
    const std::string cell = Shorten(cell_of(column), column.width);
    const std::string padding(column.width - Width(cell), ' ');
    out += column.is_text ? cell + padding : padding + cell;
    out.append(kColumnGap, ' ');
  }
  out.erase(std::max(start, out.find_last_not_of(' ') + 1));
  out += '\n';
}

void NarrowToFit(std::vector<TextColumn>& columns, size_t limit) {
  size_t total = 0;
  for (TextColumn& column : columns) {
    column.width = std::min(column.width, std::max(limit, kNarrowestText));
    total += column.width + kColumnGap;
  }
  for (; total > limit + kColumnGap; --total) {
    TextColumn* widest = nullptr;
    for (TextColumn& column : columns) {
      if (column.is_text && column.width > (widest ? widest->width : kNarrowestText))
        widest = &column;
    }
    if (widest == nullptr) return;
    --widest->width;
  }
}

}  // namespace

std::string FormatMs(double ms) {
  const double size = std::abs(ms);
  if (size == 0) return "0";
  if (size >= 999.5 * 60e3) return ThreeDigits(ms / 3600e3) + " h";
  if (size >= 999.5e3) return ThreeDigits(ms / 60e3) + " min";
  if (size >= 999.5) return ThreeDigits(ms / 1e3) + " s";
  if (size >= 0.9995) return ThreeDigits(ms) + " ms";
  if (size >= 0.9995e-3) return ThreeDigits(ms * 1e3) + " us";
  return ThreeDigits(ms * 1e6) + " ns";
}

std::string FormatValue(const Value& value, Unit unit) {
  if (value.index() == 0) return "-";
  switch (unit) {
    case Unit::kText:
      return Printable(std::get<std::string_view>(value));
    case Unit::kFlag:
      return std::get<bool>(value) ? "yes" : "no";
    case Unit::kInteger:
      return std::to_string(std::get<int64_t>(value));
    case Unit::kMs:
      return FormatMs(std::get<double>(value));
    case Unit::kFraction:
      return fmt::format("{:.1f}%", 100 * std::get<double>(value));
    case Unit::kFlops:
      return Scaled(std::get<double>(value), 1000,
                    {"FLOP", "kFLOP", "MFLOP", "GFLOP", "TFLOP", "PFLOP", "EFLOP"});
    case Unit::kBytes:
      return Scaled(std::get<double>(value), 1024, {"B", "KiB", "MiB", "GiB", "TiB", "PiB"});
    case Unit::kNumber:
      break;
  }
  return ThreeDigits(std::get<double>(value));
}

std::string Printable(std::string_view text) {
  std::string printable;
  while (!text.empty()) {
    const size_t length = Utf8Length(text);
    const auto lead = static_cast<unsigned char>(text[0]);
    const bool c1_control =
        length == 2 && lead == 0xc2 && static_cast<unsigned char>(text[1]) < 0xa0;
    // Bidirectional controls would reorder the rest of the line, numbers included.
    const std::string_view character = text.substr(0, length);
    const bool bidi_control = (character >= "\xe2\x80\xaa" && character <= "\xe2\x80\xae") ||
                              (character >= "\xe2\x81\xa6" && character <= "\xe2\x81\xa9");
    if (lead == '\n' || lead == '\t' || lead == '\r') {
      printable += ' ';
    } else if (length == 0 || lead < 0x20 || lead == 0x7f || c1_control || bidi_control) {
      printable += kReplacementCharacter;
    } else {
      printable += character;
    }
    text.remove_prefix(std::max<size_t>(length, 1));
  }
  return printable;
}

std::string Wrap(std::string_view text, size_t width, size_t indent) {
  std::string out;
  size_t column = indent;
  for (const std::string_view word : Split(text, ' ')) {
    if (!out.empty() && column + 1 + Width(word) > width) {
      out += '\n' + std::string(indent, ' ');
      column = indent;
    } else if (!out.empty()) {
      out += ' ';
      ++column;
    }
    out += word;
    column += Width(word);
  }
  return out;
}

// The first pass finds the widths, so that no cell's text need be kept.
void WriteText(const LongTable& table, const TextStyle& style, const TextSink& write) {
  std::vector<TextColumn> columns;
  std::string name;
  size_t rows = 0;
  size_t left_out = 0;
  table([&](const Table& piece) {
    if (rows == 0) columns = ChooseColumns(piece.spec(), style.wide);
    for (TextColumn& column : columns) Measure(piece, column);
    name = piece.spec().name;
    rows += piece.rows();
    left_out += piece.rows_left_out();
  });
  if (rows == 0) return write(fmt::format("No rows in {}.\n", name));
  std::erase_if(columns, [](const TextColumn& column) { return !column.any_known; });
  if (!columns.empty()) columns[0].width = std::max(columns[0].width, columns[0].indented_width);
  if (!style.wide) NarrowToFit(columns, style.width);
  std::string out;
  AppendLine(out, columns, [](const TextColumn& column) { return column.heading; });
  table([&](const Table& piece) {
    for (size_t row = 0; row < piece.rows(); ++row) {
      AppendLine(out, columns, [&](const TextColumn& column) {
        const bool indents = column.in_tree && &column == columns.data();
        return std::string(indents ? IndentOf(piece, row) : 0, ' ') +
               FormatCell(piece, row, column.index);
      });
    }
    write(out);
    out.clear();
  });
  if (left_out > 0) write(fmt::format("… and {} more (--top N shows N rows)\n", left_out));
}

std::string ToText(const Table& table, const TextStyle& style) {
  std::string text;
  WriteText(InOnePiece(table), style, [&](std::string_view lines) { text += lines; });
  return text;
}

}  // namespace stepscope

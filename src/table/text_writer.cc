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

size_t Width(std::string_view text) {
  return std::count_if(text.begin(), text.end(), StartsCharacter);
}

size_t ByteOffset(std::string_view text, size_t characters) {
  for (size_t i = 0; i < text.size(); ++i) {
    if (StartsCharacter(text[i]) && characters-- == 0) return i;
  }
  return text.size();
}

// Both ends of a name tell: the library at the start, the layer or line at the end.
std::string Shorten(const std::string& text, size_t width) {
  const size_t length = Width(text);
  if (length <= width) return text;
  const size_t tail = (width - 1) / 2;
  return text.substr(0, ByteOffset(text, width - 1 - tail)) + "…" +
         text.substr(ByteOffset(text, length - tail));
}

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
  std::vector<std::string> cells;  // The heading is first.
  size_t width = 0;
  bool is_text = false;
};

std::vector<TextColumn> FormatColumns(const Table& table, bool wide) {
  const bool declared = !table.spec().verbatim;
  const bool is_tree =
      declared && std::any_of(table.spec().columns.begin(), table.spec().columns.end(),
                              [](const ColumnSpec& spec) { return spec.name == "depth"; });
  std::vector<TextColumn> columns;
  for (size_t i = 0; i < table.spec().columns.size(); ++i) {
    const ColumnSpec& spec = table.spec().columns[i];
    if (spec.detail && !wide) continue;
    std::string_view heading = spec.name;
    if (declared) ConsumeSuffix(heading, "_ms");
    TextColumn column{{Printable(heading)}, Width(Printable(heading)), spec.unit == Unit::kText};
    bool any_known = !declared;
    for (size_t row = 0; row < table.rows(); ++row) {
      const Value value = table.At(row, i);
      any_known = any_known || value.index() != 0;
      const int64_t depth = is_tree && columns.empty() ? table.Get<int64_t>(row, "depth") : 0;
      const double* exact = declared ? nullptr : std::get_if<double>(&value);
      column.cells.push_back(exact != nullptr
                                 ? fmt::format("{:.9g}", *exact)
                                 : std::string(2 * depth, ' ') + FormatValue(value, spec.unit));
      column.width = std::max(column.width, Width(column.cells.back()));
    }
    if (any_known) columns.push_back(std::move(column));
  }
  return columns;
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
      if (column.is_text && column.width > (widest ? widest->width : kNarrowestText)) {
        widest = &column;
      }
    }
    if (widest == nullptr) return;
    --widest->width;
  }
}

}  // namespace

std::string FormatMs(double ms) {
  const double size = std::abs(ms);
  if (size == 0) return "0";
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
    // These would reorder the rest of the line, numbers included.
    const std::string_view character = text.substr(0, length);
    const bool turns_text = (character >= "\xe2\x80\xaa" && character <= "\xe2\x80\xae") ||
                            (character >= "\xe2\x81\xa6" && character <= "\xe2\x81\xa9");
    if (lead == '\n' || lead == '\t' || lead == '\r') {
      printable += ' ';
    } else if (length == 0 || lead < 0x20 || lead == 0x7f || c1_control || turns_text) {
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

std::string ToText(const Table& table, const TextStyle& style) {
  if (table.rows() == 0) return fmt::format("No rows in {}.\n", table.spec().name);
  std::vector<TextColumn> columns = FormatColumns(table, style.wide);
  if (!style.wide) NarrowToFit(columns, style.width);
  std::string out;
  for (size_t line = 0; line <= table.rows(); ++line) {
    for (const TextColumn& column : columns) {
      const std::string cell = Shorten(column.cells[line], column.width);
      const std::string padding(column.width - Width(cell), ' ');
      out += column.is_text ? cell + padding : padding + cell;
      out.append(kColumnGap, ' ');
    }
    out.erase(out.find_last_not_of(' ') + 1);
    out += '\n';
  }
  if (table.rows_left_out() > 0) {
    out += fmt::format("… and {} more (--top N shows N rows)\n", table.rows_left_out());
  }
  return out;
}

}  // namespace stepscope

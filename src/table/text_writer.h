#pragma once

#include <string>
#include <string_view>

#include "table/table.h"

namespace stepscope {

struct TextStyle {
  size_t width = 120;
  // Shows detail columns and never shortens a cell.
  bool wide = false;
};

// An aligned table for people. Columns that are unknown in every row are left out.
std::string ToText(const Table& table, const TextStyle& style);
void WriteText(const LongTable& table, const TextStyle& style, const TextSink& write);

// Three significant digits in the unit that fits: "412 ms", "1.63 TFLOP".
std::string FormatMs(double ms);
std::string FormatValue(const Value& value, Unit unit);
// Replaces control characters and invalid bytes, so that a name cannot inject terminal escapes.
std::string Printable(std::string_view text);
// Breaks at spaces. Lines after the first are indented.
std::string Wrap(std::string_view text, size_t width, size_t indent);

}  // namespace stepscope

#include "table/table.h"

#include <array>
#include <cmath>
#include <stdexcept>

namespace stepscope {

std::string_view UnitName(Unit unit) {
  constexpr std::array kNames{"text",   "flag",  "integer", "ms",
                              "0 to 1", "FLOPs", "bytes",   "number"};
  static_assert(kNames.size() == static_cast<size_t>(Unit::kNumber) + 1);
  return kNames[static_cast<size_t>(unit)];
}

Table::Table(const TableSpec& spec) : spec_(&spec), columns_(spec.columns.size()) {}

Value Table::At(size_t row, size_t column) const {
  const Cells& cells = columns_[column];
  if (!cells.known[row]) return {};
  switch (spec_->columns[column].unit) {
    case Unit::kText: {
      const int64_t start = row == 0 ? 0 : cells.integers[row - 1];
      return std::string_view(cells.text).substr(start, cells.integers[row] - start);
    }
    case Unit::kFlag:
      return cells.integers[row] != 0;
    case Unit::kInteger:
      return cells.integers[row];
    default:
      return cells.numbers[row];
  }
}

Value Table::At(size_t row, std::string_view column) const {
  for (size_t i = 0; i < columns_.size(); ++i) {
    if (spec_->columns[i].name == column) return At(row, i);
  }
  throw std::logic_error("no column " + std::string(column));
}

void Table::AddRow(const std::function<Value(size_t)>& value_of) {
  for (size_t i = 0; i < columns_.size(); ++i) {
    Cells& cells = columns_[i];
    const Value value = value_of(i);
    bool known = value.index() != 0;
    switch (spec_->columns[i].unit) {
      case Unit::kText:
        known = known && !std::get<std::string_view>(value).empty();
        if (known) cells.text += std::get<std::string_view>(value);
        cells.integers.push_back(static_cast<int64_t>(cells.text.size()));
        break;
      case Unit::kFlag:
        cells.integers.push_back(known && std::get<bool>(value) ? 1 : 0);
        break;
      case Unit::kInteger:
        cells.integers.push_back(known ? std::get<int64_t>(value) : 0);
        break;
      default:
        known = known && std::isfinite(std::get<double>(value));
        cells.numbers.push_back(known ? std::get<double>(value) : 0);
    }
    cells.known.push_back(known);
  }
  ++rows_;
}

void Table::KeepFirst(size_t rows) {
  if (rows >= rows_) return;
  rows_left_out_ += rows_ - rows;
  rows_ = rows;
}

const Table* Result::Find(std::string_view name) const {
  for (const Table& table : tables) {
    if (table.spec().name == name) return &table;
  }
  return nullptr;
}

}  // namespace stepscope

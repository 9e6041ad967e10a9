#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "base/caveats.h"

namespace stepscope {

enum class Unit : uint8_t {
  kText,
  kFlag,
  kInteger,  // A count or an ordinal.
  kMs,
  kFraction,
  kFlops,
  kBytes,
  kNumber,
};

std::string_view UnitName(Unit unit);

// Unknown is monostate.
using Value = std::variant<std::monostate, bool, int64_t, double, std::string_view>;

struct ColumnSpec {
  std::string_view name;
  Unit unit;
  std::string_view meaning;
  // A terminal shows it only when asked for every column.
  bool detail = false;
};

struct TableSpec {
  std::string_view name;
  std::string_view meaning;
  std::vector<ColumnSpec> columns;
  // Its rows are parts of a whole, so a limit on rows does not apply.
  bool indivisible = false;
  // Its rows are the lines of a document, which a terminal shows in place of the other tables.
  bool is_document = false;
  // Its columns are a query's own, and a terminal shows them as they are.
  bool verbatim = false;
};

class Table {
 public:
  // The spec must outlive the table.
  explicit Table(const TableSpec& spec);
  // For columns that are only known at run time.
  explicit Table(std::shared_ptr<const TableSpec> spec) : Table(*spec) {
    owned_spec_ = std::move(spec);
  }

  const TableSpec& spec() const { return *spec_; }
  size_t rows() const { return rows_; }
  // Rows that a limit dropped.
  size_t rows_left_out() const { return rows_left_out_; }
  Value At(size_t row, size_t column) const;
  Value At(size_t row, std::string_view column) const;
  // Unknown is zero or empty.
  template <typename T>
  T Get(size_t row, std::string_view column) const {
    const Value value = At(row, column);
    return value.index() == 0 ? T() : std::get<T>(value);
  }

  // A value must have its column's type. Empty text and numbers that are not finite are unknown.
  void AddRow(const std::function<Value(size_t column)>& value_of);
  void KeepFirst(size_t rows);
  void NoteLeftOut(size_t rows) { rows_left_out_ += rows; }
  auto Tie() { return std::tie(columns_, rows_, rows_left_out_); }

 private:
  struct Cells {
    std::vector<bool> known;
    std::vector<int64_t> integers;  // Or, for text, where each cell ends.
    std::vector<double> numbers;
    std::string text;
  };

  const TableSpec* spec_;
  std::shared_ptr<const TableSpec> owned_spec_;
  std::vector<Cells> columns_;
  size_t rows_ = 0;
  size_t rows_left_out_ = 0;
};

// A table with too many rows to hold. Each call makes them anew and hands them over a piece at a
// time. There is at least one piece, which may be empty.
using LongTable = std::function<void(const std::function<void(const Table&)>& take)>;

// The table must outlive the result.
inline LongTable InOnePiece(const Table& table) {
  return [&table](const auto& take) { take(table); };
}

using TextSink = std::function<void(std::string_view)>;

// What every command returns and every front end shows.
struct Result {
  std::string_view analysis;
  std::vector<Table> tables;
  Caveats caveats;
  bool gate_failed = false;
  // If it is set, the first table is empty, and this makes its rows.
  LongTable long_rows;

  const Table* Find(std::string_view name) const;
  // The rows of one of its tables, whether they are held or not.
  LongTable RowsOf(const Table& table) const {
    return long_rows && &table == tables.data() ? long_rows : InOnePiece(table);
  }
};

}  // namespace stepscope

#pragma once

#include <sqlite3.h>

#include <string>
#include <variant>
#include <vector>

#include "table/table.h"

namespace stepscope::sql {

// Gathers a query's rows. In SQLite each value has a type of its own, so a column's type is known
// only after the last row.
class ResultRows {
 public:
  explicit ResultRows(sqlite3_stmt* statement);

  void AddCurrent();
  size_t size() const { return size_; }
  size_t bytes() const { return cells_.size() * sizeof(Cell) + text_.size(); }
  // A column is the widest of integer, number and text that it holds.
  Table ToTable() const;

 private:
  using Cell = std::variant<std::monostate, int64_t, double, std::pair<size_t, size_t>>;

  sqlite3_stmt* statement_;
  std::vector<size_t> widest_;
  std::vector<Cell> cells_;
  std::string text_;
  size_t size_ = 0;
};

}  // namespace stepscope::sql

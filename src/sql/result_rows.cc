#include "sql/result_rows.h"

#include <fmt/format.h>

#include <algorithm>
#include <set>

namespace stepscope::sql {
namespace {

struct OwnedSpec : TableSpec {
  std::set<std::string> names;
};

}  // namespace

ResultRows::ResultRows(sqlite3_stmt* statement)
    : statement_(statement), widest_(sqlite3_column_count(statement)) {}

void ResultRows::AddCurrent() {
  ++size_;
  for (int i = 0; i < std::ssize(widest_); ++i) {
    Cell& cell = cells_.emplace_back();
    const int type = sqlite3_column_type(statement_, i);
    if (type == SQLITE_INTEGER) cell = static_cast<int64_t>(sqlite3_column_int64(statement_, i));
    if (type == SQLITE_FLOAT) cell = sqlite3_column_double(statement_, i);
    if (type == SQLITE_TEXT || type == SQLITE_BLOB) {
      const auto* bytes = static_cast<const char*>(sqlite3_column_blob(statement_, i));
      const auto size = static_cast<size_t>(sqlite3_column_bytes(statement_, i));
      cell = std::pair(text_.size(), size);
      if (size > 0) text_.append(bytes, size);
    }
    widest_[i] = std::max(widest_[i], cell.index());
  }
}

Table ResultRows::ToTable() const {
  constexpr std::array kUnits{Unit::kText, Unit::kInteger, Unit::kNumber, Unit::kText};
  const auto spec = std::make_shared<OwnedSpec>();
  spec->name = "result";
  spec->verbatim = true;
  for (int i = 0; i < std::ssize(widest_); ++i) {
    const std::string given = sqlite3_column_name(statement_, i);
    std::string name = given;
    for (int again = 2; spec->names.contains(name); ++again)
      name = fmt::format("{}_{}", given, again);
    spec->columns.push_back({*spec->names.insert(name).first, kUnits[widest_[i]], ""});
  }
  Table table(spec);
  std::string written;
  for (size_t row = 0; row < size_; ++row) {
    table.AddRow([&](size_t column) -> Value {
      const Cell& cell = cells_[row * widest_.size() + column];
      const Unit unit = spec->columns[column].unit;
      if (const auto* text = std::get_if<std::pair<size_t, size_t>>(&cell))
        return std::string_view(text_).substr(text->first, text->second);
      if (cell.index() == 0) return {};
      const auto* integer = std::get_if<int64_t>(&cell);
      if (unit == Unit::kInteger) return *integer;
      if (unit == Unit::kNumber)
        return integer == nullptr ? std::get<double>(cell) : static_cast<double>(*integer);
      written =
          integer == nullptr ? fmt::to_string(std::get<double>(cell)) : fmt::to_string(*integer);
      return std::string_view(written);
    });
  }
  return table;
}

}  // namespace stepscope::sql

#pragma once

#include <sqlite3.h>

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string_view>

#include "base/text.h"

namespace stepscope::nsight {

class DatabaseRow {
 public:
  explicit DatabaseRow(sqlite3_value** values) : values_(values) {}
  std::optional<int64_t> Integer(int column) const {
    const int64_t value = sqlite3_value_int64(values_[column]);
    if (value == 0 && sqlite3_value_type(values_[column]) == SQLITE_NULL) return std::nullopt;
    return value;
  }
  // Valid until the next row. Null is empty.
  std::string_view Text(int column) const;

 private:
  sqlite3_value** values_;
};

// Part `index` of a table whose rows are divided into `count` consecutive parts.
struct Share {
  size_t index;
  size_t count;
};

// An SQLite file's bytes, read in place, by one thread at a time. Throws Error.
class Database {
 public:
  explicit Database(std::string_view bytes);

  // Opens a file to change it in place.
  static Database OpenToWrite(const std::string& path) { return {path.c_str(), 0}; }
  // Runs one SQL statement, and visits each row of its result.
  void Query(const std::string& sql,
             const std::function<void(const DatabaseRow&)>& visit = nullptr) const;

  bool Has(std::string_view table) const;
  bool HasRows(std::string_view table) const { return Has(table) && Exists(std::string(table)); }
  // Exports differ by version and omit empty tables, so a missing table has no rows and a missing
  // column is null.
  void ForEach(std::string_view table, Words columns,
               const std::function<void(const DatabaseRow&)>& visit, Share share = {0, 1}) const;

 private:
  Database(const char* path, int flags);
  bool Exists(const std::string& rows) const;
  std::string RowsOf(std::string_view table, Share share) const;

  std::unique_ptr<sqlite3, int (*)(sqlite3*)> handle_;
};

}  // namespace stepscope::nsight

#pragma once

#include <sqlite3.h>

#include <functional>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "base/text.h"
#include "import/nsight/table_pages.h"
#include "io/input.h"

namespace stepscope::nsight {

// An SQLite file, used by one thread at a time. Throws Error.
class Database {
 public:
  // Reads the input in place.
  explicit Database(const Input& input);
  // Opens a file to change it in place. Only Query and Has may then be used.
  static Database OpenToWrite(const std::string& path) { return {path.c_str(), 0}; }

  // Runs one SQL statement, and returns its rows as text. Null is empty.
  std::vector<std::vector<std::string>> Query(const std::string& sql) const;
  bool Has(std::string_view table) const;
  bool HasRows(std::string_view table) const;

  // Exports differ by version and omit empty tables, so a missing table has no rows and a missing
  // column is null.
  TablePages Table(std::string_view table, Words columns) const;
  void ForEach(std::string_view table, Words columns, const TablePages::Visit& visit) const;

 private:
  Database(const char* path, int flags);

  const Input* input_ = nullptr;
  std::unique_ptr<sqlite3, int (*)(sqlite3*)> handle_;
};

}  // namespace stepscope::nsight

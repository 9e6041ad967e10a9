#include "import/nsight/database.h"

#include <fmt/core.h>

#include <algorithm>

namespace stepscope::nsight {

Database::Database(const char* path, int flags) : handle_(nullptr, sqlite3_close) {
  sqlite3* handle = nullptr;
  const int opened = sqlite3_open_v2(path, &handle, SQLITE_OPEN_READWRITE | flags, nullptr);
  handle_.reset(handle);
  if (opened != SQLITE_OK) FailAsDamaged(sqlite3_errmsg(handle));
}

Database::Database(const Input& input) : Database(":memory:", SQLITE_OPEN_NOMUTEX) {
  input_ = &input;
  sqlite3* handle = handle_.get();
  const std::string_view bytes = input.bytes();
  auto* data = reinterpret_cast<unsigned char*>(const_cast<char*>(bytes.data()));
  if (sqlite3_deserialize(handle, "main", data, std::ssize(bytes), std::ssize(bytes),
                          SQLITE_DESERIALIZE_READONLY) != SQLITE_OK) {
    FailAsDamaged(sqlite3_errmsg(handle));
  }
  sqlite3_db_config(handle, SQLITE_DBCONFIG_TRUSTED_SCHEMA, 0, nullptr);
  sqlite3_db_config(handle, SQLITE_DBCONFIG_ENABLE_VIEW, 0, nullptr);
}

std::vector<std::vector<std::string>> Database::Query(const std::string& sql) const {
  using Rows = std::vector<std::vector<std::string>>;
  sqlite3_stmt* prepared = nullptr;
  if (sqlite3_prepare_v2(handle_.get(), sql.c_str(), -1, &prepared, nullptr) != SQLITE_OK)
    FailAsDamaged(sqlite3_errmsg(handle_.get()));
  const std::unique_ptr<sqlite3_stmt, int (*)(sqlite3_stmt*)> statement(prepared, sqlite3_finalize);
  Rows rows;
  int status = SQLITE_ROW;
  while ((status = sqlite3_step(prepared)) == SQLITE_ROW) {
    std::vector<std::string>& row = rows.emplace_back(sqlite3_column_count(prepared));
    for (int i = 0; i < std::ssize(row); ++i) {
      const auto* text = reinterpret_cast<const char*>(sqlite3_column_text(prepared, i));
      if (text != nullptr) row[i] = text;
    }
  }
  if (status != SQLITE_DONE) FailAsDamaged(sqlite3_errmsg(handle_.get()));
  return rows;
}

bool Database::Has(std::string_view table) const {
  return !Query(fmt::format("SELECT 1 FROM sqlite_master WHERE type = 'table' AND name = '{}'",
                            table))
              .empty();
}

bool Database::HasRows(std::string_view table) const {
  return Has(table) && !Query(fmt::format("SELECT 1 FROM {} LIMIT 1", table)).empty();
}

TablePages Database::Table(std::string_view table, Words columns) const {
  if (!Has(table)) return {};
  // A computed column that is not stored has no place in a row. A lone integer key is the row's id.
  const auto stored = Query(
      fmt::format("SELECT lower(name), pk = 1 AND upper(type) = 'INTEGER' AND max(pk) OVER () = 1 "
                  "FROM pragma_table_xinfo('{}') WHERE hidden != 2 ORDER BY cid",
                  table));
  std::vector<int> places;
  for (const std::string_view column : columns) {
    const std::string name = Lowercase(column);
    const auto found = std::ranges::find_if(stored, [&](auto& each) { return each[0] == name; });
    if (found == stored.end()) {
      places.push_back(TablePages::kAbsent);
    } else {
      places.push_back((*found)[1] == "1" ? TablePages::kRowId
                                          : static_cast<int>(found - stored.begin()));
    }
  }
  const auto root = Query(fmt::format(
      "SELECT rootpage FROM sqlite_master WHERE type = 'table' AND name = '{}'", table));
  return {*input_, ParseNumber<uint32_t>(root[0][0]).value_or(0), std::move(places)};
}

void Database::ForEach(std::string_view table, Words columns,
                       const TablePages::Visit& visit) const {
  const TablePages pages = Table(table, columns);
  for (size_t piece = 0; piece < pages.pieces(); ++piece) pages.ForEachRow(piece, visit);
}

}  // namespace stepscope::nsight

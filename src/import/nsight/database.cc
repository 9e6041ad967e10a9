#include "import/nsight/database.h"

#include <fmt/core.h>
#include <sqlite3.h>

#include <set>

#include "base/error.h"

namespace stepscope::nsight {
namespace {

[[noreturn]] void Fail(sqlite3* handle) {
  throw Error(fmt::format("is a damaged or cut SQLite file ({}); copy or export it again",
                          sqlite3_errmsg(handle)));
}

}  // namespace

std::optional<int64_t> DatabaseRow::Integer(int column) const {
  if (sqlite3_column_type(statement_, column) == SQLITE_NULL) return std::nullopt;
  return sqlite3_column_int64(statement_, column);
}

std::string_view DatabaseRow::Text(int column) const {
  const auto* text = reinterpret_cast<const char*>(sqlite3_column_text(statement_, column));
  return text == nullptr ? "" : std::string_view(text, sqlite3_column_bytes(statement_, column));
}

Database::Database() : handle_(nullptr, sqlite3_close) {}

Database Database::OpenToWrite(const std::string& path) {
  Database database;
  sqlite3* handle = nullptr;
  const int opened = sqlite3_open_v2(path.c_str(), &handle, SQLITE_OPEN_READWRITE, nullptr);
  database.handle_.reset(handle);
  if (opened != SQLITE_OK) Fail(handle);
  return database;
}

Database::Database(std::string_view bytes) : Database() {
  sqlite3* handle = nullptr;
  const int opened =
      sqlite3_open_v2(":memory:", &handle, SQLITE_OPEN_READWRITE | SQLITE_OPEN_NOMUTEX, nullptr);
  handle_.reset(handle);
  auto* data = reinterpret_cast<unsigned char*>(const_cast<char*>(bytes.data()));
  if (opened != SQLITE_OK ||
      sqlite3_deserialize(handle, "main", data, std::ssize(bytes), std::ssize(bytes),
                          SQLITE_DESERIALIZE_READONLY) != SQLITE_OK) {
    Fail(handle);
  }
  sqlite3_db_config(handle, SQLITE_DBCONFIG_TRUSTED_SCHEMA, 0, nullptr);
  sqlite3_db_config(handle, SQLITE_DBCONFIG_ENABLE_VIEW, 0, nullptr);
}

void Database::Query(const std::string& sql,
                     const std::function<void(const DatabaseRow&)>& visit) const {
  sqlite3_stmt* prepared = nullptr;
  if (sqlite3_prepare_v2(handle_.get(), sql.c_str(), -1, &prepared, nullptr) != SQLITE_OK)
    Fail(handle_.get());
  const std::unique_ptr<sqlite3_stmt, int (*)(sqlite3_stmt*)> statement(prepared, sqlite3_finalize);
  int status = SQLITE_ROW;
  while ((status = sqlite3_step(prepared)) == SQLITE_ROW) {
    if (visit) visit(DatabaseRow(prepared));
  }
  if (status != SQLITE_DONE) Fail(handle_.get());
}

bool Database::Has(std::string_view table) const {
  bool found = false;
  Query(fmt::format("SELECT 1 FROM sqlite_master WHERE type = 'table' AND name = '{}'", table),
        [&](const DatabaseRow&) { found = true; });
  return found;
}

void Database::ForEach(std::string_view table, Words columns,
                       const std::function<void(const DatabaseRow&)>& visit) const {
  if (!Has(table)) return;
  std::set<std::string> present;
  Query(fmt::format("PRAGMA table_info({})", table),
        [&](const DatabaseRow& row) { present.insert(Lowercase(row.Text(1))); });
  std::string list;
  for (const std::string_view column : columns) {
    if (!list.empty()) list += ", ";
    list += present.contains(Lowercase(column)) ? fmt::format("\"{}\"", column) : "NULL";
  }
  Query(fmt::format("SELECT {} FROM {}", list, table), visit);
}

}  // namespace stepscope::nsight

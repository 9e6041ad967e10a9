#include "import/nsight/database.h"

#include <fmt/core.h>

#include <set>
#include <vector>

#include "base/error.h"

namespace stepscope::nsight {
namespace {

[[noreturn]] void Fail(sqlite3* handle) {
  throw Error(fmt::format("is a damaged or cut SQLite file ({}); copy or export it again",
                          sqlite3_errmsg(handle)));
}

}  // namespace

std::string_view DatabaseRow::Text(int column) const {
  const auto* text = reinterpret_cast<const char*>(sqlite3_value_text(values_[column]));
  return text == nullptr ? "" : std::string_view(text, sqlite3_value_bytes(values_[column]));
}

Database::Database(const char* path, int flags) : handle_(nullptr, sqlite3_close) {
  sqlite3* handle = nullptr;
  const int opened = sqlite3_open_v2(path, &handle, SQLITE_OPEN_READWRITE | flags, nullptr);
  handle_.reset(handle);
  if (opened != SQLITE_OK) Fail(handle);
}

Database::Database(std::string_view bytes) : Database(":memory:", SQLITE_OPEN_NOMUTEX) {
  sqlite3* handle = handle_.get();
  auto* data = reinterpret_cast<unsigned char*>(const_cast<char*>(bytes.data()));
  if (sqlite3_deserialize(handle, "main", data, std::ssize(bytes), std::ssize(bytes),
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
  std::vector<sqlite3_value*> values(sqlite3_column_count(prepared));
  while ((status = sqlite3_step(prepared)) == SQLITE_ROW) {
    for (int i = 0; i < std::ssize(values); ++i) values[i] = sqlite3_column_value(prepared, i);
    if (visit) visit(DatabaseRow(values.data()));
  }
  if (status != SQLITE_DONE) Fail(handle_.get());
}

bool Database::Exists(const std::string& rows) const {
  bool found = false;
  Query("SELECT 1 FROM " + rows + " LIMIT 1", [&](const DatabaseRow&) { found = true; });
  return found;
}

bool Database::Has(std::string_view table) const {
  return Exists(fmt::format("sqlite_master WHERE type = 'table' AND name = '{}'", table));
}

std::string Database::RowsOf(std::string_view table, Share share) const {
  std::string rows(table);
  if (share.count == 1) return rows;
  int64_t stride = 0;
  Query(fmt::format("SELECT max(rowid) FROM {}", table), [&](const DatabaseRow& row) {
    stride = std::max<int64_t>(0, row.Integer(0).value_or(0)) / static_cast<int64_t>(share.count);
  });
  rows += " WHERE 1";
  if (share.index > 0) rows += fmt::format(" AND rowid > {}", stride * share.index);
  if (share.index + 1 < share.count)
    rows += fmt::format(" AND rowid <= {}", stride * (share.index + 1));
  return rows;
}

void Database::ForEach(std::string_view table, Words columns,
                       const std::function<void(const DatabaseRow&)>& visit, Share share) const {
  if (!Has(table)) return;
  std::set<std::string> present;
  Query(fmt::format("PRAGMA table_info({})", table),
        [&](const DatabaseRow& row) { present.insert(Lowercase(row.Text(1))); });
  std::string list;
  for (const std::string_view column : columns) {
    if (!list.empty()) list += ", ";
    list += present.contains(Lowercase(column)) ? fmt::format("\"{}\"", column) : "NULL";
  }
  // The rows are passed to an SQL function, which gets all of a row's values in one call. Stepping
  // through a result would take several calls for each value.
  struct Visitor {
    const std::function<void(const DatabaseRow&)>& visit;
    std::exception_ptr failure;
  } visitor{visit};
  const auto step = [](sqlite3_context* context, int /*count*/, sqlite3_value** values) {
    auto* own = static_cast<Visitor*>(sqlite3_user_data(context));
    try {
      own->visit(DatabaseRow(values));
    } catch (...) {
      own->failure = std::current_exception();
      sqlite3_result_error_code(context, SQLITE_ABORT);
    }
  };
  sqlite3_create_function(handle_.get(), "visit", -1, SQLITE_UTF8 | SQLITE_DIRECTONLY, &visitor,
                          nullptr, step, [](sqlite3_context*) {});
  try {
    Query(fmt::format("SELECT visit({}) FROM {}", list, RowsOf(table, share)));
  } catch (const Error&) {
    if (visitor.failure) std::rethrow_exception(visitor.failure);
    throw;
  }
}

}  // namespace stepscope::nsight

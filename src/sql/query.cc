#include "sql/query.h"

#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>
#include <array>

#include "analysis/common/selection.h"
#include "base/error.h"
#include "base/statistics.h"
#include "sql/result_rows.h"
#include "sql/tables.h"

namespace stepscope::sql {
namespace {

using Clock = std::chrono::steady_clock;
using Database = std::unique_ptr<sqlite3, int (*)(sqlite3*)>;
using Statement = std::unique_ptr<sqlite3_stmt, int (*)(sqlite3_stmt*)>;

constexpr size_t kResultMib = 64;  // On a shared server.

constexpr std::string_view kReadOnly = "only one SELECT statement can be run";

const auto kQuery = TextOption("query", "SQL", "The query. It may also stand after the paths.");

const TableSpec kResult{"result", "The query's rows and columns.", {}};
const TableSpec kColumns{
    "columns",
    "The result's columns, even if it has no rows.",
    {{"name", Unit::kText, "As in the query; a repeated name gets a number."},
     {"unit", Unit::kText, "integer, number or text, by the values that it holds."}},
    /*indivisible=*/true};

void AddMedian(sqlite3* database) {
  const auto add = [](sqlite3_context* context, int /*count*/, sqlite3_value** arguments) {
    auto** values =
        static_cast<std::vector<double>**>(sqlite3_aggregate_context(context, sizeof(void*)));
    if (values == nullptr || sqlite3_value_type(arguments[0]) == SQLITE_NULL) return;
    if (*values == nullptr) *values = new std::vector<double>();
    (*values)->push_back(sqlite3_value_double(arguments[0]));
  };
  const auto finish = [](sqlite3_context* context) {
    auto** slot = static_cast<std::vector<double>**>(sqlite3_aggregate_context(context, 0));
    const std::unique_ptr<std::vector<double>> values(slot == nullptr ? nullptr : *slot);
    if (values) sqlite3_result_double(context, Median(std::move(*values)).value_or(0));
  };
  sqlite3_create_function(database, "median", 1, SQLITE_UTF8 | SQLITE_DETERMINISTIC, nullptr,
                          nullptr, add, finish);
}

// A database that holds nothing, and can reach no file.
Database OpenSandbox() {
  sqlite3* opened = nullptr;
  const int status =
      sqlite3_open_v2(":memory:", &opened, SQLITE_OPEN_READWRITE | SQLITE_OPEN_NOMUTEX, nullptr);
  Database database(opened, sqlite3_close);
  if (status != SQLITE_OK ||
      sqlite3_exec(opened, "PRAGMA temp_store = MEMORY; PRAGMA query_only = ON", nullptr, nullptr,
                   nullptr) != SQLITE_OK)
    throw std::bad_alloc();
  // With the last one on, a misspelt "column" is taken for a string, and the query is silently
  // wrong.
  for (const int feature : {SQLITE_DBCONFIG_ENABLE_LOAD_EXTENSION,
                            SQLITE_DBCONFIG_ENABLE_FTS3_TOKENIZER, SQLITE_DBCONFIG_DQS_DML})
    sqlite3_db_config(opened, feature, 0, nullptr);
  sqlite3_limit(opened, SQLITE_LIMIT_ATTACHED, 0);
  // SQLite counts these statements as read-only, and some pragmas act while they are only being
  // prepared.
  const auto authorize = [](void*, int action, const char*, const char*, const char*, const char*) {
    const bool refused = action == SQLITE_ATTACH || action == SQLITE_DETACH ||
                         action == SQLITE_PRAGMA || action == SQLITE_TRANSACTION ||
                         action == SQLITE_SAVEPOINT;
    return refused ? SQLITE_DENY : SQLITE_OK;
  };
  sqlite3_set_authorizer(opened, authorize, nullptr);
  AddMedian(opened);
  return database;
}

void Limit(sqlite3* database, Clock::time_point& deadline) {
  constexpr int kInstructionsPerCheck = 100;
  sqlite3_hard_heap_limit64(sqlite3_memory_used() + (kWorkingMib << 20));
  sqlite3_limit(database, SQLITE_LIMIT_LENGTH, 4 << 20);
  sqlite3_limit(database, SQLITE_LIMIT_LIKE_PATTERN_LENGTH, 500);
  const auto is_late = [](void* limit) {
    return Clock::now() > *static_cast<Clock::time_point*>(limit) ? 1 : 0;
  };
  sqlite3_progress_handler(database, kInstructionsPerCheck, is_late, &deadline);
}

// Where a fault is, given the text before it. Columns count characters.
std::string PositionAfter(std::string_view text) {
  const auto begins_character = [](char byte) { return (byte & 0xC0) != 0x80; };
  return fmt::format(" (line {}, column {})", std::ranges::count(text, '\n') + 1,
                     std::ranges::count_if(AfterLast(text, "\n"), begins_character) + 1);
}

[[noreturn]] void Fail(sqlite3* database, const Catalog& catalog, std::string_view position = {}) {
  for (const auto& [name, table] : catalog.tables()) {
    if (table->failure) std::rethrow_exception(table->failure);
  }
  const std::string said = sqlite3_errmsg(database);
  switch (sqlite3_errcode(database)) {
    case SQLITE_INTERRUPT:
      FailForTime();
    case SQLITE_NOMEM:
      throw Error(fmt::format(
          "the query needs more memory than it may have (on a server, {} MiB); narrow it",
          kWorkingMib));
    case SQLITE_AUTH:
      throw Error(std::string(kReadOnly));
    default:
      throw Error(fmt::format(
          "the query failed: {}{}{}", said, position,
          said.starts_with("no such") ? "; `SELECT * FROM tables` lists tables and columns" : ""));
  }
}

Statement Prepare(sqlite3* database, const std::string& query, const Catalog& catalog) {
  const char* rest = query.c_str();
  const auto next = [&] {
    sqlite3_stmt* statement = nullptr;
    while (statement == nullptr && *rest != '\0') {
      const std::ptrdiff_t before = rest - query.c_str();
      if (sqlite3_prepare_v2(database, rest, -1, &statement, &rest) == SQLITE_OK) continue;
      const int offset = sqlite3_error_offset(database);
      Fail(database, catalog, offset < 0 ? "" : PositionAfter(query.substr(0, before + offset)));
    }
    return Statement(statement, sqlite3_finalize);
  };
  Statement statement = next();
  if (!statement || sqlite3_stmt_readonly(statement.get()) == 0 ||
      sqlite3_column_count(statement.get()) == 0 || next())
    throw Error(std::string(kReadOnly));
  return statement;
}

Result Answer(const Request& request, Context& context) {
  const std::string query = request.options.Text(kQuery);
  if (query.empty()) throw UsageError("sql takes a PATH and a QUERY");
  Catalog catalog(request, context);
  Clock::time_point deadline = Clock::now() + kLongestQuery;
  const Database database = OpenSandbox();
  for (const auto& [name, table] : catalog.tables()) Register(database.get(), name, *table);
  if (request.limited) Limit(database.get(), deadline);
  const Statement statement = Prepare(database.get(), query, catalog);
  const size_t top = RowsWanted(request);
  ResultRows rows(statement.get());
  size_t left_out = 0;
  for (int status = 0; (status = sqlite3_step(statement.get())) != SQLITE_DONE;) {
    if (status != SQLITE_ROW) Fail(database.get(), catalog);
    if (rows.size() < top) {
      rows.AddCurrent();
    } else {
      ++left_out;
    }
    if (request.limited && rows.bytes() > kResultMib << 20)
      throw Error(
          fmt::format("the query's result passed the limit of {} MiB; add a LIMIT, or run it with "
                      "`stepscope sql`",
                      kResultMib));
  }
  Result result{.tables = {rows.ToTable(), Table(kColumns)}, .caveats = catalog.caveats()};
  result.tables[0].NoteLeftOut(left_out);
  for (const ColumnSpec& column : result.tables[0].spec().columns)
    result.tables[1].AddRow([&](size_t i) { return i == 0 ? column.name : UnitName(column.unit); });
  return result;
}

}  // namespace

void FailForTime() {
  throw Error(fmt::format(
      "the query passed the time limit of {} s; narrow it, or run it with `stepscope sql`",
      kLongestQuery.count()));
}

int ForkBesideSqlite() {
  // In the order that SQLite takes them, with its allocator's last.
  constexpr std::array kMutexes{SQLITE_MUTEX_STATIC_OPEN, SQLITE_MUTEX_STATIC_MAIN,
                                SQLITE_MUTEX_STATIC_PRNG, SQLITE_MUTEX_STATIC_VFS1,
                                SQLITE_MUTEX_STATIC_LRU,  SQLITE_MUTEX_STATIC_PMEM,
                                SQLITE_MUTEX_STATIC_MEM};
  std::array<sqlite3_mutex*, kMutexes.size()> held{};
  std::transform(kMutexes.begin(), kMutexes.end(), held.begin(), sqlite3_mutex_alloc);
  for (sqlite3_mutex* mutex : held) sqlite3_mutex_enter(mutex);
  const int child = fork();
  for (sqlite3_mutex* mutex : held) sqlite3_mutex_leave(mutex);
  return child;
}

Command DeclareSql() {
  return {.name = "sql",
          .summary =
              "One read-only SQLite query on the events, on every analysis and on runs. `SELECT * "
              "FROM tables` lists them.",
          .options = {kQuery, kStepsOption, kKindOption, kPhaseOption, kTopOption},
          .tables = {&kResult, &kColumns},
          .work = Answer,
          .input = InputKind::kCaptureOrRuns,
          .screen = {.defaults = {{"top", "100"}}},
          .usage = "PATH... QUERY [options]",
          .trailing_option = &kQuery,
          .runs_user_code = true,
          .is_raw = true};
}

}  // namespace stepscope::sql

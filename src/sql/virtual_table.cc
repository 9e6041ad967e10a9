#include "sql/virtual_table.h"

#include <fmt/core.h>

#include <cstring>

namespace stepscope::sql {
namespace {

struct TableHandle : sqlite3_vtab {
  VirtualTable* table;
};

struct CursorHandle : sqlite3_vtab_cursor {
  std::unique_ptr<Cursor> cursor;
  bool ended = false;
};

VirtualTable& TableOf(sqlite3_vtab* handle) { return *static_cast<TableHandle*>(handle)->table; }

template <typename Work>
int Guarded(sqlite3_vtab_cursor* handle, Work work) {
  try {
    work(*static_cast<CursorHandle*>(handle));
    return SQLITE_OK;
  } catch (...) {
    TableOf(handle->pVtab).failure = std::current_exception();
    return SQLITE_ERROR;
  }
}

int Connect(sqlite3* database, void* own, int /*count*/, const char* const* /*arguments*/,
            sqlite3_vtab** out, char** /*error*/) {
  auto* table = static_cast<VirtualTable*>(own);
  std::string columns;
  for (const ColumnSpec& column : table->spec().columns) {
    const bool whole = column.unit == Unit::kInteger || column.unit == Unit::kFlag;
    columns += fmt::format("{}\"{}\" {}", columns.empty() ? "" : ", ", column.name,
                           column.unit == Unit::kText ? "TEXT" : (whole ? "INTEGER" : "REAL"));
  }
  const std::string schema = fmt::format("CREATE TABLE x({}{})", columns,
                                         table->takes_argument() ? ", options HIDDEN" : "");
  const int status = sqlite3_declare_vtab(database, schema.c_str());
  if (status == SQLITE_OK) *out = new TableHandle{{}, table};
  return status;
}

// The plan is a pair of bytes for each condition: its column and its operator.
int Plan(sqlite3_vtab* handle, sqlite3_index_info* index) {
  const VirtualTable& table = TableOf(handle);
  std::string plan;
  double rows = table.rows();
  for (int i = 0; i < index->nConstraint; ++i) {
    const auto& constraint = index->aConstraint[i];
    const bool is_argument = constraint.iColumn == std::ssize(table.spec().columns);
    if (is_argument && constraint.usable == 0) return SQLITE_CONSTRAINT;
    const double share = table.Narrows(constraint.iColumn, constraint.op);
    const bool exact = sqlite3_stricmp(sqlite3_vtab_collation(index, i), "BINARY") == 0;
    if (constraint.usable == 0 || constraint.iColumn < 0 ||
        (!is_argument && (share >= 1 || !exact)))
      continue;
    plan += {static_cast<char>(constraint.iColumn + 1), static_cast<char>(constraint.op)};
    index->aConstraintUsage[i] = {static_cast<int>(plan.size() / 2),
                                  static_cast<unsigned char>(is_argument)};
    rows *= share;
  }
  index->idxStr = sqlite3_mprintf("%s", plan.c_str());
  index->needToFreeIdxStr = 1;
  index->estimatedCost = rows + 1;
  index->estimatedRows = static_cast<int64_t>(rows) + 1;
  return index->idxStr == nullptr ? SQLITE_NOMEM : SQLITE_OK;
}

int Filter(sqlite3_vtab_cursor* handle, int /*number*/, const char* plan, int count,
           sqlite3_value** values) {
  return Guarded(handle, [&](CursorHandle& own) {
    std::vector<Condition> conditions(count);
    for (size_t i = 0; i < conditions.size(); ++i)
      conditions[i] = {plan[2 * i] - 1, static_cast<uint8_t>(plan[2 * i + 1]), values[i]};
    own.cursor->Start(conditions);
    own.ended = !own.cursor->Next();
  });
}

int GiveColumn(sqlite3_vtab_cursor* handle, sqlite3_context* out, int column) {
  if (column >= std::ssize(TableOf(handle->pVtab).spec().columns)) return SQLITE_OK;
  return Guarded(handle, [&](CursorHandle& own) {
    const Value value = own.cursor->Get(column);
    if (const auto* flag = std::get_if<bool>(&value)) sqlite3_result_int(out, *flag ? 1 : 0);
    if (const auto* integer = std::get_if<int64_t>(&value)) sqlite3_result_int64(out, *integer);
    if (const auto* number = std::get_if<double>(&value)) sqlite3_result_double(out, *number);
    if (const auto* text = std::get_if<std::string_view>(&value); text != nullptr && !text->empty())
      // NOLINTNEXTLINE(performance-no-int-to-ptr)
      sqlite3_result_text64(out, text->data(), text->size(), SQLITE_TRANSIENT, SQLITE_UTF8);
  });
}

// Without xCreate, the table exists under the module's name alone.
const sqlite3_module kModule{
    .xConnect = Connect,
    .xBestIndex = Plan,
    .xDisconnect =
        [](sqlite3_vtab* handle) {
          delete static_cast<TableHandle*>(handle);
          return SQLITE_OK;
        },
    .xOpen =
        [](sqlite3_vtab* handle, sqlite3_vtab_cursor** out) {
          *out = new CursorHandle{{}, TableOf(handle).Open()};
          return SQLITE_OK;
        },
    .xClose =
        [](sqlite3_vtab_cursor* handle) {
          delete static_cast<CursorHandle*>(handle);
          return SQLITE_OK;
        },
    .xFilter = Filter,
    .xNext =
        [](sqlite3_vtab_cursor* handle) {
          return Guarded(handle, [](CursorHandle& own) { own.ended = !own.cursor->Next(); });
        },
    .xEof =
        [](sqlite3_vtab_cursor* handle) {
          return static_cast<CursorHandle*>(handle)->ended ? 1 : 0;
        },
    .xColumn = GiveColumn,
    .xRowid =
        [](sqlite3_vtab_cursor* handle, sqlite3_int64* out) {
          *out = static_cast<CursorHandle*>(handle)->cursor->RowId();
          return SQLITE_OK;
        }};

}  // namespace

void Register(sqlite3* database, const std::string& name, VirtualTable& table) {
  sqlite3_create_module(database, name.c_str(), &kModule, &table);
}

std::string_view TextOf(sqlite3_value* value) {
  const auto* text = reinterpret_cast<const char*>(sqlite3_value_text(value));
  return text == nullptr ? std::string_view() : std::string_view(text, sqlite3_value_bytes(value));
}

}  // namespace stepscope::sql

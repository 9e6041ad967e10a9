#pragma once

#include <sqlite3.h>

#include <exception>
#include <memory>
#include <span>
#include <string>

#include "table/table.h"

namespace stepscope::sql {

// A part of a WHERE clause. SQLite checks it again, so a table may use it loosely or not at all.
struct Condition {
  int column;
  int op;  // SQLITE_INDEX_CONSTRAINT_*.
  sqlite3_value* value;
};

class Cursor {
 public:
  virtual ~Cursor() = default;
  // Goes to before the first row.
  virtual void Start(std::span<const Condition> conditions) = 0;
  virtual bool Next() = 0;
  // Text need last only until the next call.
  virtual Value Get(int column) = 0;
  virtual int64_t RowId() const = 0;
};

class VirtualTable {
 public:
  virtual ~VirtualTable() = default;
  virtual const TableSpec& spec() const = 0;
  // Whether it can be called with one argument, which is then a condition on a column after the
  // last.
  virtual bool takes_argument() const { return false; }
  // The share of the rows that it would visit under the condition.
  virtual double Narrows(int column, int op) const = 0;
  virtual double rows() const = 0;
  virtual std::unique_ptr<Cursor> Open() = 0;

  std::exception_ptr failure;  // What a cursor threw, which cannot pass through SQLite.
};

// The table must outlive the database.
void Register(sqlite3* database, const std::string& name, VirtualTable& table);

std::string_view TextOf(sqlite3_value* value);

}  // namespace stepscope::sql

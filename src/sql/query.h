#pragma once

#include <chrono>

#include "command/command.h"

namespace stepscope::sql {

// For a query on a shared server. The limit on memory is the whole process's.
constexpr std::chrono::seconds kLongestQuery(10);
constexpr int64_t kWorkingMib = 1024;

// The command `sql`. It computes only the tables that the query reads.
Command DeclareSql();

[[noreturn]] void FailForTime();

// As fork, but the child can use SQLite whatever the parent's other threads were doing with it.
int ForkBesideSqlite();

}  // namespace stepscope::sql

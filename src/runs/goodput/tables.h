#pragma once

#include <vector>

#include "command/command.h"

namespace stepscope::runs {

// The tables that sum a run up: goodput, slow_processes and pauses.
std::vector<const TableSpec*> AccountSpecs();
std::vector<Table> AccountTables(const RunAccount& account);

// The share of the run's wall time that went to productive steps. Empty if it has no steps.
std::optional<double> GoodputOf(const RunAccount& account);

extern const Option<int64_t> kProcessOption;

Command DeclareGoodput();
Command DeclareEvents();

}  // namespace stepscope::runs

#pragma once

#include <vector>

#include "command/command.h"
#include "runs/run_folder.h"

namespace stepscope::runs {

extern const Option<std::string> kShowOption;
extern const Option<std::string> kWhereOption;
extern const Option<std::string> kSortOption;
extern const Option<bool> kDescendingOption;

// Takes a table with a row for each run. Adds a column for each metric or setting that the options
// name, and filters and sorts the rows. Throws Error for a name that no run has.
Table Rank(Table listed, const std::vector<Run>& runs, const Options& options,
           const Context& context, Caveats& caveats);

}  // namespace stepscope::runs

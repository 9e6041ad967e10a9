#pragma once

#include <vector>

#include "runs/attempts.h"
#include "runs/captures.h"
#include "runs/run_folder.h"
#include "table/table.h"

namespace stepscope {

// `captures` holds one list for each run.
Table RunsTable(const std::vector<runs::Run>& runs,
                const std::vector<std::vector<runs::CaptureRecord>>& captures);
// The same for one run, under the name `run`.
Table RunTable(const runs::Run& run, const std::vector<runs::CaptureRecord>& captures);
Table ProcessesTable(const runs::Run& run);
Table AttemptsTable(const std::vector<runs::Attempt>& attempts);
// The settings of earlier attempts that differ from the run's present ones.
Table EarlierConfigTable(const runs::Run& run, const std::vector<runs::Attempt>& attempts);
Table ProblemsTable(const runs::Run& run);
const TableSpec* CapturesSpec();
Table CapturesTable(const std::vector<runs::CaptureRecord>& captures);
// Keys on which all runs agree are left out unless `with_equal` is set.
Table ConfigTable(const std::vector<runs::Run>& runs, bool with_equal);

const TableSpec* RunsSpec();
const TableSpec* ConfigSpec();
// The tables of one run: run, processes, captures, problems, config, attempts and earlier_config.
std::vector<const TableSpec*> RunSpecs();

}  // namespace stepscope

#pragma once

#include <map>
#include <vector>

#include "runs/attempts.h"
#include "runs/captures.h"
#include "runs/run_folder.h"
#include "table/table.h"

namespace stepscope {

const TableSpec* RunsSpec();
// `captures` holds one list for each run.
Table RunsTable(const std::vector<runs::Run>& runs,
                const std::vector<std::vector<runs::CaptureRecord>>& captures);

const TableSpec* CapturesSpec();
Table CapturesTable(const std::vector<runs::CaptureRecord>& captures);

// A section of run.json, with nested keys joined by dots.
using Settings = std::map<std::string, runs::JsonValue>;
void Flatten(const runs::JsonValue& object, const std::string& prefix, Settings& settings);

const TableSpec* ConfigSpec();
// Keys on which all runs agree are left out unless `with_equal` is set.
Table ConfigTable(const std::vector<runs::Run>& runs, bool with_equal);

// The tables of one run: run, processes, captures, problems, config, attempts and earlier_config.
std::vector<const TableSpec*> RunSpecs();
std::vector<Table> RunTables(const runs::Run& run, const std::vector<runs::CaptureRecord>& captures,
                             const std::vector<runs::Attempt>& attempts);

}  // namespace stepscope

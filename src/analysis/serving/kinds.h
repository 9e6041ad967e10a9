#pragma once

#include <functional>
#include <map>

#include "analysis/ops/op_totals.h"

// A server's steps, by kind and by size. Both `report` and `inference` show the kinds.
namespace stepscope {

struct StepSums {
  std::vector<double> durations;
  std::vector<double> gaps;
  std::vector<double> first_tokens;
  std::vector<double> intervals;
  std::vector<double> requests;
  std::vector<double> tokens;
  std::vector<double> kv_tokens;
  double hosts = 0;
  double idle = 0;
  double in_graphs = 0;
  // Of the steps whose graph's size is known.
  double graph_rows = 0;
  double padded_rows = 0;
};

struct ServerSteps {
  std::map<std::string, StepSums> by_kind;
  std::map<std::pair<std::string, int>, StepSums> by_size;  // See SizeClassOf.
};

// The result is empty unless the trace is a server's.
ServerSteps SumServerSteps(const Trace& trace, const StepFilter& filter);

const TableSpec* KindsSpec();
const TableSpec* SizesSpec();
// `ops_of` gives the ops of one kind of step, or null.
Table KindsTable(const ServerSteps& steps,
                 const std::function<const OpTotals*(const std::string&)>& ops_of);
Table SizesTable(const ServerSteps& steps);

}  // namespace stepscope

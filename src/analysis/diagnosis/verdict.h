#pragma once

#include "analysis/diagnosis/facts.h"
#include "analysis/op_totals.h"

namespace stepscope::diagnosis {

struct Verdict {
  std::string_view word;  // healthy, slow or unknown.
  Table findings;
  Table checks;
};

const TableSpec* FindingsSpec();
const TableSpec* ChecksSpec();

Verdict Judge(std::vector<HostFacts> hosts, const OpTotals& ops);

}  // namespace stepscope::diagnosis

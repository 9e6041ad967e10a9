#pragma once

#include "analysis/diagnosis/facts.h"
#include "analysis/op_totals.h"

namespace stepscope::diagnosis {

constexpr std::string_view kVerdictMeaning =
    "slow if a finding is high; unknown without steady steps, or if a large cost varies too much "
    "to be sure of; else healthy.";

struct Verdict {
  std::string_view word;
  Table findings;
  Table checks;
};

const TableSpec* FindingsSpec();
const TableSpec* ChecksSpec();

Verdict Judge(std::vector<HostFacts> hosts, const OpTotals& ops);

}  // namespace stepscope::diagnosis

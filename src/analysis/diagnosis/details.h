#pragma once

#include "analysis/diagnosis/evidence.h"

namespace stepscope::diagnosis {

// One part of a report's breakdown.
struct PartRow {
  std::string_view part;
  std::optional<double> step;
  std::optional<double> gap;
  std::optional<double> capture;
};

const TableSpec* DetailsSpec();

// Divides the breakdown's compute by kind of work, and its other time by why the devices are idle.
Table DetailsOf(const std::vector<PartRow>& parts, const Evidence& evidence, std::string_view kind);

}  // namespace stepscope::diagnosis

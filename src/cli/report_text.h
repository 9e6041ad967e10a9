#pragma once

#include <string>

#include "table/table.h"
#include "table/text_writer.h"

namespace stepscope {

// The tables `findings` and `checks` as prose.
std::string FindingsText(const Result& result, size_t width);
// The prediction of `what-if` as sentences, and its levers.
std::string PredictionText(const Result& result, const TextStyle& style);
// The tables of `report` as one screen.
std::string ReportText(const Result& report, const TextStyle& style);

}  // namespace stepscope

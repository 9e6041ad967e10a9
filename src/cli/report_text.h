#pragma once

#include <string>

#include "table/table.h"
#include "table/text_writer.h"

namespace stepscope {

// The tables `findings` and `checks` as prose.
std::string FindingsText(const Result& result, size_t width);
// The tables of `report` as one screen.
std::string ReportText(const Result& report, const TextStyle& style);

}  // namespace stepscope

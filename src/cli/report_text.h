#pragma once

#include <string>

#include "table/table.h"
#include "table/text_writer.h"

namespace stepscope {

// The tables of `report` as one screen.
std::string ReportText(const Result& report, const TextStyle& style);

}  // namespace stepscope

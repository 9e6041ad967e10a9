#pragma once

#include <string>

#include "analysis/analysis.h"

// All three are made from the declarations of the analyses.
namespace stepscope {

std::string GeneralHelp();
std::string AnalysisHelp(const Analysis& analysis);
std::string ReferenceMarkdown();

}  // namespace stepscope

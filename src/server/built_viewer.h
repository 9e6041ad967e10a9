#pragma once

#include <string_view>

// The files of ui/dist, which are built into the program.
namespace stepscope::server {

// The whole viewer, with its script, style and font inline.
std::string_view ViewerPage();
// Graphviz as a web worker, which only the HLO graph loads.
std::string_view GraphWorker();

}  // namespace stepscope::server

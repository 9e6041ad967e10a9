#pragma once

#include <string_view>

#include "import/common/source.h"
#include "trace/trace.h"

// An .nsys-rep file. The format is closed, so the user's own nsys exports it, and the export is
// kept in the cache.
namespace stepscope::nsight {

bool RecognizesReport(std::string_view head);
// Leaves a log beside the output. Throws Error.
void RunExport(const std::string& nsys, const std::string& report, const std::string& output);
Trace ImportReport(const Source& source);
// The same source, with the export as its input.
Source Exported(const Source& source);

}  // namespace stepscope::nsight

#pragma once

#include <string_view>

#include "import/common/source.h"
#include "import/nsight/ranges.h"
#include "trace/trace.h"

// What `nsys export --type sqlite` writes. The captured environment often holds tokens, so its
// tables are never read, and only strings that an event refers to reach the trace.
namespace stepscope::nsight {

bool RecognizesExport(std::string_view head);
Trace ImportExport(const Source& source);
Trace ImportExportWithHlo(const Source& source, const RangeLabels::FindHlo& find_hlo);

}  // namespace stepscope::nsight

#pragma once

#include "trace/builder.h"

namespace stepscope {

// The last call of every importer. It classifies the names, runs the builder's passes, and finds
// a model server's requests.
Trace FinishImport(TraceBuilder& builder);

}  // namespace stepscope

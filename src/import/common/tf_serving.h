#pragma once

#include <vector>

#include "trace/trace.h"

namespace stepscope {

// The requests and batches of TensorFlow Serving. They are described by their events' arguments, so
// a trace that was read without arguments has none.
std::vector<Served> FindServed(const Trace& trace);

}  // namespace stepscope

#pragma once

#include "timeline/row.h"

// Spans that no recorder logs, on the trace's own clock and in order of start.
namespace stepscope::timeline {

Derived DeriveSteps(const Trace& trace);
Derived DeriveExecutions(const Trace& trace, const Device& device);
// From an execution's first kernel to its last.
Derived DeriveOps(const Trace& trace, const Device& device);
// Neighbouring work that shares a scope, at each depth, or a source line.
Derived DeriveScopes(const Trace& trace, const Device& device);
Derived DeriveSources(const Trace& trace, const Device& device);

}  // namespace stepscope::timeline

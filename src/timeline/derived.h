#pragma once

#include "timeline/row.h"

// Computes spans that the recorder did not log. They are on the trace's own clock, in order of
// start.
namespace stepscope::timeline {

Derived DeriveSteps(const Trace& trace);
Derived DeriveExecutions(const Trace& trace, const Device& device);
// A span for each execution of an op, from its first kernel to its last.
Derived DeriveOps(const Trace& trace, const Device& device);
// Spans over consecutive work that shares a scope (at each depth) or a source line.
Derived DeriveScopes(const Trace& trace, const Device& device);
Derived DeriveSources(const Trace& trace, const Device& device);

}  // namespace stepscope::timeline

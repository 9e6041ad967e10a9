#pragma once

#include "trace/builder.h"

// Turns the names that frameworks and libraries use into fields of the model, so that no pass or
// analysis has to know those names. The work is done once for each name, and never for an event.
namespace stepscope {

// Sets the traits of labels, the flags of ops, the function of programs, and the trace's framework
// and engine. It also makes a server's ranges step markers. Call it after the last label was added,
// and before the builder's passes.
void ClassifyNames(TraceBuilder& builder);

// Sets Label::collective_kind, work and part. Call it after the passes, which decide what
// communicates and give kernels their ops.
void ClassifyWork(Trace& trace);

}  // namespace stepscope

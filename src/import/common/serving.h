#pragma once

#include "trace/builder.h"

// The passes for a language model's server, which FinishImport gives to the builder.
namespace stepscope {

// These two return whether they found steps.
bool StepsFromServerMarkers(Draft& draft);
// Takes each forward pass of an unmarked loop, such as Hugging Face's `generate`, as a step.
bool InferGenerationSteps(Draft& draft);

// Once steps are timed, finds their graphs and the server's idle time, and costs their attention.
void DescribeBatches(Draft& draft);

}  // namespace stepscope

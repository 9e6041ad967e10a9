#pragma once

#include <functional>

#include "import/common/source.h"
#include "trace/builder.h"

// The kernels of a replayed CUDA or HIP graph all have one launch, and so no operator. These passes
// say what they are. XLA's graphs are in cuda_graph_ops.h.
namespace stepscope {

// Gives them the operators that recorded them, in this trace or in one of the files. Only the files
// that a replay may need are read, with `import`, which throws Error.
void AttributeReplays(Draft& draft, const std::vector<GraphFile>& files,
                      const std::function<Trace(const std::string& path)>& import);

// Gives those that still have no operator a category, and those that lie in no layer's scope the
// scope "layer_N/PART". It needs the steps and ClassifyWork.
void DescribeReplayedKernels(Draft& draft);

}  // namespace stepscope

#include "import/common/finish.h"

#include "import/common/cuda_graph_ops.h"
#include "import/common/graph_replays.h"
#include "import/common/serving.h"
#include "import/common/tf_serving.h"
#include "import/names/classify.h"
#include "trace/passes/draft.h"

namespace stepscope {

Trace FinishImport(TraceBuilder& builder) {
  ClassifyNames(builder);
  Conventions& conventions = builder.conventions();
  conventions.refine_ops.emplace_back(AttributeGraphKernels);
  conventions.find_steps = [](Draft& draft) {
    return StepsFromServerMarkers(draft) || InferGenerationSteps(draft);
  };
  conventions.last_pass = [](Draft& draft) {
    ClassifyWork(draft.trace);
    DescribeReplayedKernels(draft);
    DescribeBatches(draft);
  };
  Trace trace = std::move(builder).Finish();
  trace.served = FindServed(trace);
  return trace;
}

}  // namespace stepscope

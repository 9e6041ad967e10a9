#include "import/common/finish.h"

#include "import/common/cuda_graph_ops.h"
#include "import/common/tf_serving.h"
#include "import/names/classify.h"

namespace stepscope {

Trace FinishImport(TraceBuilder& builder) {
  ClassifyNames(builder);
  builder.conventions().refine_ops = AttributeGraphKernels;
  Trace trace = std::move(builder).Finish();
  ClassifyWork(trace);
  trace.served = FindServed(trace);
  return trace;
}

}  // namespace stepscope

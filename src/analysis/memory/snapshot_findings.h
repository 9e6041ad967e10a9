#pragma once

#include "analysis/common/failure.h"
#include "trace/trace.h"

namespace stepscope {

struct SnapshotFindings {
  std::vector<Failure> list;
  int64_t snapshots = 0;
  int64_t with_iterations = 0;  // The devices whose history is long enough to show a leak.
};

// Looks for out-of-memory, fragmentation and memory-leak. It is empty for any other trace.
SnapshotFindings JudgeSnapshot(const Trace& trace);

}  // namespace stepscope

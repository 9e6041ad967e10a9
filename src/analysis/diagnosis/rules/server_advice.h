#pragma once

#include "analysis/diagnosis/facts.h"

// Advice in the terms of the engine that serves a language model.
namespace stepscope::diagnosis {

enum class ServerFault : uint8_t {
  kScheduler,
  kOutsideGraphs,
  kPadding,
  kPrefillStall,
  kAllReduce,
  kUnevenExperts,
  kSlowKernels,
};

std::string AdviceFor(const HostFacts& host, ServerFault fault);

// A server's user does not write its loop, so advice about a loop does not help them.
bool ServesOnGpu(const HostFacts& host);
size_t CountOutsideGraphs(const HostFacts& host);
std::string AdviseOnScheduler(const HostFacts& host);

}  // namespace stepscope::diagnosis

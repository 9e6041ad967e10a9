#pragma once

#include <cstddef>
#include <functional>
#include <initializer_list>

namespace stepscope {

// Calls task(0) to task(count - 1) on all cores. Calls may nest. If tasks throw, the exception of
// the lowest index is rethrown, so that a message does not depend on timing.
void ParallelFor(size_t count, const std::function<void(size_t)>& task);
// The same, for different tasks.
void RunInParallel(std::initializer_list<std::function<void()>> tasks);

size_t CoreCount();

}  // namespace stepscope

#pragma once

#include <cstddef>
#include <functional>
#include <initializer_list>

namespace stepscope {

// Calls task(0) to task(count - 1) on all cores. Calls may nest. If tasks throw, the exception of
// the lowest index is rethrown, so that a message does not depend on timing.
void ParallelFor(size_t count, const std::function<void(size_t)>& task);
// The same, for tasks of about a microsecond, which a thread takes many at a time.
void ParallelForEach(size_t count, const std::function<void(size_t)>& task);
// The same, for a task that takes the indexes [first, end), at most `batch` of them at a time.
void ParallelForBatches(size_t count, size_t batch,
                        const std::function<void(size_t first, size_t end)>& task);
// Like ParallelFor, for work that other threads may be blocked on. Those cannot help, so it starts
// threads of its own.
void ParallelForOnNewThreads(size_t count, const std::function<void(size_t)>& task);
// Like ParallelFor, for different tasks.
void RunInParallel(std::initializer_list<std::function<void()>> tasks);

size_t CoreCount();

}  // namespace stepscope

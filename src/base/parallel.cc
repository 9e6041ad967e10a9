#include "base/parallel.h"

#include <tbb/parallel_for.h>
#include <tbb/task_arena.h>

#include <exception>
#include <mutex>

namespace stepscope {

void ParallelFor(size_t count, const std::function<void(size_t)>& task) {
  if (count <= 1) {
    if (count == 1) task(0);
    return;
  }
  std::mutex mutex;
  std::exception_ptr failure;
  size_t failed_index = count;
  const auto guarded = [&](size_t index) {
    try {
      task(index);
    } catch (...) {
      const std::lock_guard lock(mutex);
      if (index < failed_index) {
        failed_index = index;
        failure = std::current_exception();
      }
    }
  };
  // Isolated, or a thread that waits here could take on a whole other host and its memory.
  tbb::this_task_arena::isolate(
      [&] { tbb::parallel_for(size_t{0}, count, guarded, tbb::simple_partitioner()); });
  if (failure) std::rethrow_exception(failure);
}

size_t CoreCount() { return static_cast<size_t>(tbb::this_task_arena::max_concurrency()); }

}  // namespace stepscope

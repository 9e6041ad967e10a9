#include "base/parallel.h"

#include <tbb/parallel_for.h>
#include <tbb/task_arena.h>

#include <exception>
#include <mutex>

#ifdef __SANITIZE_THREAD__
#include <atomic>
#include <thread>
#include <vector>
#endif

namespace stepscope {
namespace {

#ifdef __SANITIZE_THREAD__
// ThreadSanitizer cannot see how a prebuilt oneTBB hands work over, and would report all of it.
template <typename Task>
void Spread(size_t count, const Task& task) {
  std::atomic<size_t> next = 0;
  std::vector<std::jthread> threads(std::min<size_t>(count, 4));
  for (std::jthread& thread : threads) {
    thread = std::jthread([&] {
      for (size_t index = 0; (index = next.fetch_add(1, std::memory_order_relaxed)) < count;)
        task(index);
    });
  }
}
#else
template <typename Task>
void Spread(size_t count, const Task& task) {
  // Isolated, or a thread that waits here could take on a whole other host and its memory.
  tbb::this_task_arena::isolate(
      [&] { tbb::parallel_for(size_t{0}, count, task, tbb::simple_partitioner()); });
}
#endif

}  // namespace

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
  Spread(count, guarded);
  if (failure) std::rethrow_exception(failure);
}

size_t CoreCount() { return static_cast<size_t>(tbb::this_task_arena::max_concurrency()); }

}  // namespace stepscope

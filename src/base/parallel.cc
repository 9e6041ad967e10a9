#include "base/parallel.h"

#include <pthread.h>
#include <tbb/parallel_for.h>
#include <tbb/task_arena.h>

#include <algorithm>
#include <atomic>
#include <exception>
#include <mutex>
#include <thread>
#include <vector>

#include "base/cancellation.h"

namespace stepscope {
namespace {

// ThreadSanitizer cannot see how a prebuilt oneTBB hands work over, and would report all of it.
#ifdef __SANITIZE_THREAD__
bool has_pool = false;
#else
bool has_pool = true;
#endif

// A forked child has none of oneTBB's threads, and may find its locks held for ever.
[[maybe_unused]] const int kWatchesForks =
    pthread_atfork([] { CoreCount(); }, nullptr, [] { has_pool = false; });

template <typename Task>
void SpreadOverNewThreads(size_t count, const Task& task) {
  static std::atomic<size_t> extra_threads;
  std::atomic<size_t> next = 0;
  const auto work = [&] {
    for (size_t index = 0; (index = next.fetch_add(1, std::memory_order_relaxed)) < count;)
      task(index);
  };
  std::vector<std::jthread> threads;
  while (threads.size() + 1 < std::min(count, CoreCount()) && extra_threads < CoreCount()) {
    ++extra_threads;
    threads.emplace_back([&] {
      work();
      --extra_threads;
    });
  }
  work();
}

template <typename Task>
void Spread(size_t count, const Task& task, bool uses_pool) {
  if (!uses_pool) return SpreadOverNewThreads(count, task);
  // Without isolation, a thread that waits here could start loading another host, which would raise
  // peak memory.
  tbb::this_task_arena::isolate(
      [&] { tbb::parallel_for(size_t{0}, count, task, tbb::simple_partitioner()); });
}

void RunAll(size_t count, const std::function<void(size_t)>& task, bool uses_pool) {
  ThrowIfCancelled();
  if (count <= 1) {
    if (count == 1) task(0);
    return;
  }
  std::mutex mutex;
  std::exception_ptr failure;
  size_t failed_index = count;
  const IsCancelled* is_cancelled = CancellationScope::Current();
  const auto guarded = [&](size_t index) {
    try {
      const CancellationScope scope(is_cancelled);
      ThrowIfCancelled();
      task(index);
    } catch (...) {
      const std::lock_guard lock(mutex);
      if (index < failed_index) {
        failed_index = index;
        failure = std::current_exception();
      }
    }
  };
  Spread(count, guarded, uses_pool);
  if (failure) std::rethrow_exception(failure);
}

}  // namespace

void ParallelFor(size_t count, const std::function<void(size_t)>& task) {
  RunAll(count, task, has_pool);
}

void ParallelForEach(size_t count, const std::function<void(size_t)>& task) {
  constexpr size_t kBatch = 512;
  ParallelForBatches(count, kBatch, [&](size_t first, size_t end) {
    for (size_t i = first; i < end; ++i) task(i);
  });
}

void ParallelForBatches(size_t count, size_t batch,
                        const std::function<void(size_t, size_t)>& task) {
  ParallelFor((count + batch - 1) / batch,
              [&](size_t i) { task(i * batch, std::min(count, (i + 1) * batch)); });
}

void ParallelForOnNewThreads(size_t count, const std::function<void(size_t)>& task) {
  RunAll(count, task, /*uses_pool=*/false);
}

void RunInParallel(std::initializer_list<std::function<void()>> tasks) {
  ParallelFor(tasks.size(), [&](size_t i) { tasks.begin()[i](); });
}

size_t CoreCount() {
  static const auto kCores = static_cast<size_t>(tbb::this_task_arena::max_concurrency());
  return kCores;
}

}  // namespace stepscope

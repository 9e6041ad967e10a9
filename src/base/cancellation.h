#pragma once

#include <functional>

// Long work asks now and then whether anyone still wants its result. ParallelFor asks before each
// task and hands the question on to its threads, so most code needs to do nothing.
namespace stepscope {

// It is not a std::exception, so that code which survives a bad file does not swallow it.
struct Cancelled {};

// Must be safe to call from any thread.
using IsCancelled = std::function<bool()>;

// While it lives, the work of this thread ends with Cancelled once the function returns true. With
// null, the work cannot be cancelled.
class CancellationScope {
 public:
  explicit CancellationScope(const IsCancelled* is_cancelled);
  CancellationScope(const CancellationScope&) = delete;
  CancellationScope& operator=(const CancellationScope&) = delete;
  ~CancellationScope();

  static const IsCancelled* Current();

 private:
  const IsCancelled* outer_;
};

void ThrowIfCancelled();

}  // namespace stepscope

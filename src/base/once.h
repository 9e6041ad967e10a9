#pragma once

#include <atomic>
#include <mutex>

namespace stepscope {

// Like std::call_once. That one passes an exception through the C library, which aborts the wheel's
// program, because its unwinder is linked statically.
class Once {
 public:
  // If the work throws, the next call tries again.
  template <typename Work>
  void Do(Work work) {
    if (done_.load(std::memory_order_acquire)) return;
    const std::lock_guard lock(mutex_);
    if (!done_) work();
    done_ = true;
  }

 private:
  std::mutex mutex_;
  std::atomic<bool> done_ = false;
};

}  // namespace stepscope

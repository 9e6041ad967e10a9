#pragma once

#include <atomic>

namespace stepscope {

// Like std::call_once. That one passes an exception through the C library, which aborts the wheel's
// program, because its unwinder is linked statically.
class Once {
 public:
  // If the work throws, the next call tries again. So does a child that was forked during the work.
  template <typename Work>
  void Do(Work work) {
    if (state_.load(std::memory_order_acquire) == kDone || !Begin()) return;
    try {
      work();
    } catch (...) {
      End(kNotBegun);
      throw;
    }
    End(kDone);
  }

 private:
  static constexpr int kDone = -1;
  static constexpr int kNotBegun = 0;

  // Waits while another thread is at work. Returns whether the work is then still to be done.
  bool Begin();
  void End(int state);

  std::atomic<int> state_ = kNotBegun;  // Or else the generation of the process that is at work.
};

}  // namespace stepscope

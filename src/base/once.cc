#include "base/once.h"

#include <pthread.h>

namespace stepscope {
namespace {

// A forked child has none of its parent's other threads, so it must not wait for their work.
int generation = 1;
[[maybe_unused]] const int kWatchesForks = pthread_atfork(nullptr, nullptr, [] { ++generation; });

}  // namespace

bool Once::Begin() {
  for (int seen = state_; seen != kDone; seen = state_) {
    if (seen == generation) {
      state_.wait(seen);
    } else if (state_.compare_exchange_strong(seen, generation)) {
      return true;
    }
  }
  return false;
}

void Once::End(int state) {
  state_ = state;
  state_.notify_all();
}

}  // namespace stepscope

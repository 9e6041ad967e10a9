#include "base/cancellation.h"

#include <utility>

namespace stepscope {
namespace {

thread_local const IsCancelled* current = nullptr;

}  // namespace

CancellationScope::CancellationScope(const IsCancelled* is_cancelled)
    : outer_(std::exchange(current, is_cancelled)) {}

CancellationScope::~CancellationScope() { current = outer_; }

const IsCancelled* CancellationScope::Current() { return current; }

void ThrowIfCancelled() {
  if (current != nullptr && (*current)()) throw Cancelled();
}

}  // namespace stepscope

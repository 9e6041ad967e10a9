#pragma once

#include <map>
#include <memory>
#include <mutex>
#include <typeindex>

#include "base/once.h"

namespace stepscope {

// Keeps one value of each type, made when it is first asked for. Safe from any thread.
class Memo {
 public:
  template <typename Value, typename Make>
  const Value& Get(Make make) const {
    std::unique_lock lock(state_->mutex);
    Slot& slot = state_->slots[typeid(Value)];
    lock.unlock();
    slot.made.Do([&] { slot.value = std::make_shared<const Value>(make()); });
    return *static_cast<const Value*>(slot.value.get());
  }

 private:
  struct Slot {
    Once made;
    std::shared_ptr<const void> value;
  };
  struct State {
    std::mutex mutex;
    std::map<std::type_index, Slot> slots;
  };

  std::unique_ptr<State> state_ = std::make_unique<State>();
};

}  // namespace stepscope

#pragma once

#include <memory>
#include <vector>

#include "base/once.h"

namespace stepscope {

// Keeps one value for each place in the code that asks for one, made when it is first asked for.
// Safe from any thread, and in a forked child.
class Memo {
 public:
  // `make` must be a lambda, because its type stands for the place.
  template <typename Make>
  const auto& Get(Make make) const {
    using Value = decltype(make());
    Slot& slot = slots_[kSlotOf<Make>];
    slot.made.Do([&] { slot.value = std::make_shared<const Value>(make()); });
    return *static_cast<const Value*>(slot.value.get());
  }

 private:
  struct Slot {
    Once made;
    std::shared_ptr<const void> value;
  };

  // The places are counted as the program starts, so that finding a slot needs no lock.
  static inline size_t places = 0;
  template <typename Make>
  static inline const size_t kSlotOf = places++;

  mutable std::vector<Slot> slots_ = std::vector<Slot>(places);
};

}  // namespace stepscope

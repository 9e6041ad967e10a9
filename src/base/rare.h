#pragma once

#include <tuple>
#include <vector>

namespace stepscope {

// Like std::optional, for a large value that is mostly absent. It takes room only when it is there.
template <typename T>
class Rare {
 public:
  Rare() = default;
  Rare(const T& value) : value_{value} {}

  explicit operator bool() const { return !value_.empty(); }
  const T& operator*() const { return value_[0]; }
  const T* operator->() const { return value_.data(); }
  T* operator->() { return value_.data(); }
  T value_or(const T& other) const { return *this ? **this : other; }

  auto Tie() { return std::tie(value_); }

 private:
  std::vector<T> value_;
};

}  // namespace stepscope

#pragma once

#include <algorithm>
#include <atomic>
#include <cstddef>
#include <new>
#include <span>
#include <type_traits>
#include <utility>

namespace stepscope {

// Growable raw memory. Large blocks use huge pages and grow without copying, because page
// faults are otherwise a large part of loading a profile.
class Block {
 public:
  Block() = default;
  Block(Block&& other) noexcept
      : data_(std::exchange(other.data_, nullptr)), size_(std::exchange(other.size_, 0)) {}
  Block& operator=(Block&& other) noexcept {
    std::swap(data_, other.data_);
    std::swap(size_, other.size_);
    return *this;
  }
  ~Block();

  // Memory that is another's, and must not be written or grown.
  static Block Borrow(const void* data) {
    Block block;
    block.data_ = const_cast<void*>(data);
    return block;
  }

  void* data() const { return data_; }
  size_t size() const { return size_; }
  // With `zeroed`, the new bytes are zeros.
  void Grow(size_t size, bool zeroed);
  // Gives back the memory of the first bytes, where it can. They must not be read again.
  void Discard(size_t size);
  // Gives back the memory after the first bytes, where it can. That memory then reads as zeros.
  void ReleaseAfter(size_t size);

 private:
  void* data_ = nullptr;
  size_t size_ = 0;
};

// A vector of plain values whose new elements are left unset, so that threads can fill them.
template <typename T>
class Column {
  static_assert(std::is_trivially_copyable_v<T>);

 public:
  Column() = default;
  explicit Column(size_t size) { Resize(size); }
  Column(size_t size, T value) : Column(size) { std::fill(begin(), end(), value); }
  Column(Column&& other) noexcept
      : block_(std::move(other.block_)), size_(std::exchange(other.size_, 0)) {}
  Column& operator=(Column&& other) noexcept {
    std::swap(block_, other.block_);
    std::swap(size_, other.size_);
    return *this;
  }

  // For reading only.
  static Column Borrow(const T* values, size_t size) {
    Column column;
    column.block_ = Block::Borrow(values);
    column.size_ = size;
    return column;
  }

  size_t size() const { return size_; }
  bool empty() const { return size_ == 0; }
  T* begin() { return static_cast<T*>(block_.data()); }
  T* end() { return begin() + size_; }
  const T* begin() const { return static_cast<const T*>(block_.data()); }
  const T* end() const { return begin() + size_; }
  T& operator[](size_t index) { return begin()[index]; }
  const T& operator[](size_t index) const { return begin()[index]; }
  T& back() { return begin()[size_ - 1]; }
  const T& back() const { return begin()[size_ - 1]; }

  void Reserve(size_t size, bool zeroed = false) {
    if (size * sizeof(T) > block_.size()) {
      block_.Grow(std::max(size * sizeof(T), block_.size() * 2), zeroed);
    }
  }
  // For a column that grows in no other way. Its new elements are zeros, and in a large column they
  // take no memory until they, or their neighbours, are written.
  void GrowZeroed(size_t size) {
    Reserve(size, /*zeroed=*/true);
    size_ = size;
  }
  // The first elements must not be read again.
  void Discard(size_t count) { block_.Discard(count * sizeof(T)); }
  // The room stays reserved, and the elements stay where they are.
  void ReleaseSpareRoom() { block_.ReleaseAfter(size_ * sizeof(T)); }
  void Resize(size_t size) {
    Reserve(size);
    size_ = size;
  }
  void Append(T value) {
    Reserve(size_ + 1);
    begin()[size_++] = value;
  }
  void Append(std::span<const T> values) {
    Resize(size_ + values.size());
    std::copy(values.begin(), values.end(), end() - values.size());
  }
  // Safe from any thread, since it uses only room that was reserved. Returns the first new index.
  size_t GrowInReserve(size_t count) {
    const size_t first = std::atomic_ref(size_).fetch_add(count, std::memory_order_relaxed);
    if ((first + count) * sizeof(T) > block_.size()) throw std::bad_alloc();
    return first;
  }

 private:
  Block block_;
  size_t size_ = 0;
};

}  // namespace stepscope

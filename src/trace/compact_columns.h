#pragma once

#include <bit>
#include <cstdint>
#include <memory>
#include <stdexcept>
#include <tuple>
#include <vector>

#include "base/column.h"
#include "base/once.h"
#include "base/picos.h"

// Columns that hold any value, but take less memory for the values that profiles mostly have. Fresh
// memory is slow to touch, so fewer bytes for each event also make reading faster.
namespace stepscope {

constexpr uint32_t kNone = UINT32_MAX;

// Durations under 2 ms take four bytes. A longer one is kept in a second list, and its four bytes
// say where.
class Durations {
 public:
  // Sets many new elements from one thread. All threads share the second list, so the long
  // durations are only added to it by Flush.
  class Writer {
   public:
    explicit Writer(Durations& durations)
        : durations_(durations), cells_(durations.cells_.begin()) {}

    void Set(size_t index, Picos duration) {
      if (duration >= 0 && duration < kLong) [[likely]] {
        cells_[index] = static_cast<uint32_t>(duration);
      } else {
        pending_.emplace_back(index, duration);
      }
    }
    void Flush() {
      size_t place = durations_.long_.GrowInReserve(pending_.size());
      for (const auto& [index, duration] : pending_) durations_.SetLong(index, place++, duration);
      pending_.clear();
    }

   private:
    Durations& durations_;
    uint32_t* cells_;
    std::vector<std::pair<size_t, Picos>> pending_;
  };

  Picos operator[](size_t index) const {
    const uint32_t cell = cells_[index];
    return cell < kLong ? cell : long_[cell - kLong];
  }
  void Grow(size_t size) {
    cells_.GrowZeroed(size);
    long_.Reserve(size);
  }
  // Threads may set different elements at once.
  void Set(size_t index, Picos duration) {
    uint32_t& cell = cells_[index];
    if (duration >= 0 && duration < kLong) [[likely]] {
      cell = static_cast<uint32_t>(duration);
    } else if (cell >= kLong) {
      long_[cell - kLong] = duration;
    } else {
      SetLong(index, long_.GrowInReserve(1), duration);
    }
  }
  void Append(Picos duration) {
    Grow(cells_.size() + 1);
    Set(cells_.size() - 1, duration);
  }
  // To reorder the elements, reorder these.
  Column<uint32_t>& cells() { return cells_; }

  auto Tie() { return std::tie(cells_, long_); }

 private:
  static constexpr uint32_t kLong = uint32_t{1} << 31;

  void SetLong(size_t index, size_t place, Picos duration) {
    if (place >= kLong) throw std::bad_alloc();
    long_[place] = duration;
    cells_[index] = static_cast<uint32_t>(kLong + place);
  }

  Column<uint32_t> cells_;
  Column<Picos> long_;
};

// Numbers that start as zero, and take two bytes if they are below 65,535. A larger one is kept in
// a second column, which is made when it is first needed.
class SmallNumbers {
 public:
  size_t size() const { return cells_.size(); }
  uint32_t operator[](size_t index) const {
    const uint16_t cell = cells_[index];
    return cell != kLarge ? cell : large_[index];
  }
  void Grow(size_t size) {
    cells_.GrowZeroed(size);
    if (!large_.empty()) large_.GrowZeroed(size);
  }
  // Threads may set different elements at once.
  void Set(size_t index, uint32_t number) {
    cells_[index] = static_cast<uint16_t>(std::min<uint32_t>(number, kLarge));
    if (number < kLarge) [[likely]]
      return;
    large_made_->Do([this] { large_.GrowZeroed(size()); });
    large_[index] = number;
  }

  auto Tie() { return std::tie(cells_, large_); }

 private:
  static constexpr uint16_t kLarge = UINT16_MAX;

  Column<uint16_t> cells_;
  Column<uint32_t> large_;
  std::unique_ptr<Once> large_made_ = std::make_unique<Once>();
};

// Ids that start as kNone. The coding turns the usual ones into small numbers, and kNone into zero.
template <typename Coding>
class CodedIds {
 public:
  uint32_t operator[](size_t index) const { return Coding::IdOf(codes_[index], index); }
  void Grow(size_t size) { codes_.Grow(size); }
  // Threads may set different elements at once.
  void Set(size_t index, uint32_t id) { codes_.Set(index, Coding::CodeOf(id, index)); }
  void Append(uint32_t id) {
    Grow(codes_.size() + 1);
    Set(codes_.size() - 1, id);
  }

  auto Tie() { return std::tie(codes_); }

 private:
  SmallNumbers codes_;
};

struct FromZero {
  static uint32_t CodeOf(uint32_t id, size_t /*index*/) { return id + 1; }
  static uint32_t IdOf(uint32_t code, size_t /*index*/) { return code - 1; }
};

struct BackFromIndex {
  static uint32_t CodeOf(uint32_t id, uint32_t index) { return id == kNone ? 0 : index - id; }
  static uint32_t IdOf(uint32_t code, uint32_t index) { return code == 0 ? kNone : index - code; }
};

// For ids that are mostly small.
using SmallIds = CodedIds<FromZero>;
// For the indexes of earlier elements, which are mostly close by.
using BackLinks = CodedIds<BackFromIndex>;

// Ids that start as kNone. They are stored inverted, so that a long stretch in which none is set is
// memory that was never touched.
class Links {
 public:
  uint32_t operator[](size_t index) const { return ~cells_[index]; }
  void Grow(size_t size) { cells_.GrowZeroed(size); }
  // Threads may set different elements at once.
  void Set(size_t index, uint32_t id) { cells_[index] = ~id; }
  // Threads may call this for the same element, and their order makes no difference.
  void SetIfLower(size_t index, uint32_t id) {
    const std::atomic_ref cell(cells_[index]);
    for (uint32_t old = 0; old < ~id && !cell.compare_exchange_weak(old, ~id);) {
    }
  }

  auto Tie() { return std::tie(cells_); }

 private:
  Column<uint32_t> cells_;
};

// Links that few elements have. The others take two bits each. Call Expect for each element that
// may get a link, then MakeRoom, and then set the links.
class SparseLinks {
 public:
  uint32_t operator[](size_t index) const {
    return IsExpected(index) ? links_[PlaceOf(index)] : kNone;
  }
  void Grow(size_t size) { blocks_.GrowZeroed((size + kBlock - 1) / kBlock); }
  // Safe from any thread.
  void Expect(size_t index) {
    std::atomic_ref(blocks_[index / kBlock].expected).fetch_or(BitOf(index));
  }
  void MakeRoom() {
    uint32_t count = 0;
    for (Head& head : blocks_) {
      if (head.expected != 0)
        head.first = std::exchange(count, count + std::popcount(head.expected));
    }
    links_.Grow(count);
  }
  void SetIfLower(size_t index, uint32_t id) {
    // Its place would be that of the next element that has one.
    if (!IsExpected(index)) throw std::logic_error("a link was set that has no room");
    links_.SetIfLower(PlaceOf(index), id);
  }

  auto Tie() { return std::tie(blocks_, links_); }

 private:
  static constexpr size_t kBlock = 32;
  struct Head {
    uint32_t expected;  // One bit for each element of the block.
    uint32_t first;     // The place in links_ of the first of those.
  };

  static uint32_t BitOf(size_t index) { return uint32_t{1} << index % kBlock; }
  bool IsExpected(size_t index) const {
    return (blocks_[index / kBlock].expected & BitOf(index)) != 0;
  }
  size_t PlaceOf(size_t index) const {
    const Head head = blocks_[index / kBlock];
    if (head.expected == UINT32_MAX) return head.first + index % kBlock;  // As on a GPU's stream.
    return head.first + std::popcount(head.expected & (BitOf(index) - 1));
  }

  Column<Head> blocks_;
  Links links_;
};

// A list of ids that takes no memory for as long as they are consecutive.
class IdList {
 public:
  struct Iterator {
    using value_type = uint32_t;
    using difference_type = ptrdiff_t;

    const IdList* list;
    size_t index;

    uint32_t operator*() const { return (*list)[index]; }
    Iterator& operator++() { return *this = {list, index + 1}; }
    Iterator operator++(int) { return {list, index++}; }
    bool operator==(const Iterator&) const = default;
  };

  size_t size() const { return size_; }
  uint32_t operator[](size_t index) const {
    return listed_.empty() ? static_cast<uint32_t>(first_ + index) : listed_[index];
  }
  Iterator begin() const { return {this, 0}; }
  Iterator end() const { return {this, size_}; }

  void Append(uint32_t id) {
    if (size_ == 0) first_ = id;
    if (!listed_.empty() || id != first_ + size_) Listed().Append(id);
    ++size_;
  }
  // To reorder the ids, reorder these.
  Column<uint32_t>& Listed() {
    while (listed_.size() < size_) listed_.Append(static_cast<uint32_t>(first_ + listed_.size()));
    return listed_;
  }
  // The first index in [from, to) whose id fails the test. Those that pass must come first.
  template <typename Test>
  size_t PartitionPoint(size_t from, size_t to, Test test) const {
    while (from < to) {
      const size_t middle = from + (to - from) / 2;
      std::tie(from, to) =
          test((*this)[middle]) ? std::pair(middle + 1, to) : std::pair(from, middle);
    }
    return from;
  }

  auto Tie() { return std::tie(first_, size_, listed_); }

 private:
  uint32_t first_ = 0;
  size_t size_ = 0;
  Column<uint32_t> listed_;
};

// Ids that start as kNone and come in long runs, as the steps of a device's work do. A block in
// which all are equal is stored as one id, provided that it was set in order.
class IdRuns {
 public:
  IdRuns() = default;
  explicit IdRuns(size_t size) : size_(size), blocks_((size + kBlock - 1) / kBlock, {}) {}

  uint32_t operator[](size_t index) const {
    const Head head = blocks_[index / kBlock];
    return head.listed == kNone ? head.id : listed_[head.listed * kBlock + index % kBlock];
  }
  void Set(size_t index, uint32_t id) {
    Head& head = blocks_[index / kBlock];
    if (head.listed == kNone) {
      if (head.id == id) return;
      head.listed = listed_blocks_++;
      listed_.Grow(listed_blocks_ * kBlock);
      for (size_t i = 0; i < kBlock; ++i) listed_.Set(head.listed * kBlock + i, head.id);
    }
    const size_t first = head.listed * kBlock;
    listed_.Set(first + index % kBlock, id);
    if (index % kBlock != kBlock - 1 || head.listed + 1 != listed_blocks_) return;
    for (size_t i = 0; i < kBlock; ++i) {
      if (listed_[first + i] != id) return;
    }
    head = {id};
    --listed_blocks_;
  }
  // Replaces every id by change(id).
  template <typename Change>
  void ChangeAll(Change change) {
    for (size_t first = 0; first < size_; first += kBlock) {
      Head& head = blocks_[first / kBlock];
      if (head.listed == kNone) {
        head.id = change(head.id);
        continue;
      }
      const size_t from = head.listed * kBlock;
      for (size_t i = from; i < from + std::min(kBlock, size_ - first); ++i)
        listed_.Set(i, change(listed_[i]));
    }
  }

  auto Tie() { return std::tie(size_, blocks_, listed_, listed_blocks_); }

 private:
  static constexpr size_t kBlock = 64;
  struct Head {
    uint32_t id = kNone;
    uint32_t listed = kNone;  // The number of its block in listed_, if its ids differ.
  };

  size_t size_ = 0;
  Column<Head> blocks_;
  SmallIds listed_;
  uint32_t listed_blocks_ = 0;
};

}  // namespace stepscope

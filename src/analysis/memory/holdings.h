#pragma once

#include <map>
#include <string>
#include <vector>

#include "analysis/common/rows.h"
#include "trace/snapshot.h"

// What is alive at one moment of a memory snapshot.
namespace stepscope {

std::string_view NameOf(MemoryKind kind);

struct Held {
  int64_t bytes = 0;
  int64_t count = 0;
};

// It starts before the first change, and moves only forward.
class Holdings {
 public:
  explicit Holdings(const DeviceMemory& memory);
  static Holdings At(const DeviceMemory& memory, size_t change);

  void MoveTo(size_t change);
  int64_t total() const { return total_; }
  const std::vector<Held>& by_holder() const { return by_holder_; }

  // Adds up the holders by a key, the most bytes first. Keys that hold nothing are left out.
  template <typename KeyOf>
  auto By(KeyOf key_of) const {
    std::map<std::decay_t<decltype(key_of(Holder()))>, Held> sums;
    for (size_t i = 0; i < by_holder_.size(); ++i) {
      if (by_holder_[i].bytes == 0) continue;
      Held& sum = sums[key_of(memory_->holders[i])];
      sum = {sum.bytes + by_holder_[i].bytes, sum.count + by_holder_[i].count};
    }
    auto rows = KeyedRows(sums);
    SortLargestFirst(rows, &Held::bytes);
    return rows;
  }

 private:
  const DeviceMemory* memory_;
  std::vector<Held> by_holder_;
  int64_t total_ = 0;
  size_t next_ = 0;
};

// The first moment at which the most is in use, among those before the changes `first` to `last`.
Moment PeakOf(const DeviceMemory& memory, size_t first = 0, size_t last = SIZE_MAX);
// The total size of the allocator's segments.
int64_t ReservedAt(const DeviceMemory& memory, size_t change);

// The blocks of one line that keep mostly empty segments from being given back.
struct Pin {
  const CallStack* stack = nullptr;
  int64_t blocks = 0;
  int64_t bytes = 0;
  double free_bytes = 0;  // A segment's are shared among its blocks.
};
std::vector<Pin> FindPins(const MemorySnapshot& snapshot, const DeviceMemory& memory);

}  // namespace stepscope

#include "analysis/memory/holdings.h"

#include <array>

namespace stepscope {

std::string_view NameOf(MemoryKind kind) {
  constexpr std::array<std::string_view, 6> kNames{"unknown",         "parameters",  "gradients",
                                                   "optimizer state", "activations", "temporaries"};
  return kNames[static_cast<size_t>(kind)];
}

Holdings::Holdings(const DeviceMemory& memory) : memory_(&memory) {
  for (const Holder& holder : memory.holders) {
    by_holder_.push_back({holder.bytes_before, holder.count_before});
    total_ += holder.bytes_before;
  }
}

Holdings Holdings::At(const DeviceMemory& memory, size_t change) {
  Holdings holdings(memory);
  holdings.MoveTo(change);
  return holdings;
}

void Holdings::MoveTo(size_t change) {
  for (const size_t end = std::min(change, memory_->changes.size()); next_ < end; ++next_) {
    const auto [time, bytes, holder] = memory_->changes[next_];
    by_holder_[holder].bytes += bytes;
    by_holder_[holder].count += (bytes > 0 ? 1 : 0) - (bytes < 0 ? 1 : 0);
    total_ += bytes;
  }
}

Moment PeakOf(const DeviceMemory& memory, size_t first, size_t last) {
  size_t peak = first;
  int64_t most = 0;
  int64_t added = 0;
  for (size_t i = first; i < std::min(last, memory.changes.size()); ++i) {
    added += memory.changes[i].bytes;
    if (added > most) std::tie(most, peak) = std::pair(added, i + 1);
  }
  return {peak, peak == 0 ? 0 : memory.changes[peak - 1].time};
}

int64_t ReservedAt(const DeviceMemory& memory, size_t change) {
  int64_t reserved = 0;
  for (const Segment& segment : memory.segments) reserved += segment.bytes;
  for (const auto& [next, bytes] : memory.reservations) reserved -= next > change ? bytes : 0;
  return reserved;
}

std::vector<Pin> FindPins(const MemorySnapshot& snapshot, const DeviceMemory& memory) {
  std::map<std::string_view, Pin> by_source;
  for (const Segment& segment : memory.segments) {
    // An expandable segment gives back its free pages by itself.
    if (segment.expandable || 2 * segment.free_bytes < segment.bytes) continue;
    for (const auto& [holder, bytes] : segment.blocks) {
      const CallStack& stack = snapshot.stacks[memory.holders[holder].stack];
      Pin& pin = by_source[stack.source];
      pin = {&stack, pin.blocks + 1, pin.bytes + bytes,
             pin.free_bytes + static_cast<double>(segment.free_bytes) /
                                  static_cast<double>(segment.blocks.size())};
    }
  }
  std::vector<Pin> pins = ValuesOf(by_source);
  SortLargestFirst(pins, &Pin::free_bytes);
  return pins;
}

}  // namespace stepscope

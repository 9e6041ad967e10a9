#pragma once

#include <optional>
#include <string>
#include <vector>

#include "base/column.h"

// The history and the last state of PyTorch's GPU allocator. All sizes are in bytes as they were
// requested, and times are in microseconds from the snapshot's first entry.
namespace stepscope {

enum class MemoryKind : uint8_t {
  kUnknown,
  kParameters,
  kGradients,
  kOptimizerState,
  kActivations,
  kTemporaries
};

struct CallStack {
  std::string frames;  // Outermost first, separated by semicolons.
  // The innermost line of the user's own code or, in brackets, why there is none.
  std::string source;
  std::string function;
};

// Allocations that are alike in everything that is known of them.
struct Holder {
  uint32_t stack = 0;
  uint32_t annotation = 0;
  MemoryKind kind = MemoryKind::kUnknown;
  // What it held before the first entry.
  int64_t bytes_before = 0;
  int64_t count_before = 0;
};

// An allocation or, if its bytes are negative, a release.
struct MemoryChange {
  int64_t time;
  int64_t bytes;
  uint32_t holder;
};

// A point in the history. It comes before the change with this index.
struct Moment {
  size_t change = 0;
  int64_t time = 0;
};

struct OutOfMemory {
  Moment at;
  std::optional<int64_t> requested;
  std::optional<int64_t> device_free;
  uint32_t stack = 0;
};

// Memory that the allocator has taken from the device, at the end. Only a segment without a live
// block can be given back.
struct Segment {
  int64_t bytes = 0;
  int64_t free_bytes = 0;
  int64_t largest_free = 0;
  bool expandable = false;
  std::vector<std::pair<uint32_t, int64_t>> blocks;  // The holder and size of each live one.
};

struct DeviceMemory {
  std::string name;
  std::vector<Holder> holders;
  Column<MemoryChange> changes;
  std::vector<Segment> segments;
  // Each change in the segments' total size, with the index of the change that follows it.
  std::vector<std::pair<size_t, int64_t>> reservations;
  std::vector<Moment> iterations;      // The same point in each pass of the job's loop.
  std::optional<OutOfMemory> failure;  // The last.
};

struct MemorySnapshot {
  std::vector<CallStack> stacks;
  std::vector<std::string> annotations;  // The first is empty.
  std::vector<DeviceMemory> devices;
};

}  // namespace stepscope

#pragma once

#include <array>
#include <cstdint>
#include <string_view>

namespace stepscope::chrome {

// The arguments that the importer acts on.
enum class Arg : uint8_t {
  // These repeat from event to event, and go into its label.
  kDevice,
  kGrid,
  kBlock,
  kRegisters,
  kSharedMemory,
  kOccupancy,
  kInputDims,
  kInputTypes,
  kInputStrides,
  kCallStack,
  kModuleHierarchy,
  kCollective,
  kInElements,
  kOutElements,
  kElementType,
  kGroupSize,
  kGroupName,
  kGroupRanks,
  kPeerRank,
  kAwaitedStream,
  kKernel,
  kGraphNode,
  kConcreteInputs,
  // These differ from event to event.
  kCorrelation,
  kExternalId,
  kAwaitedRecord,
  kSequence,
  kName,
  kAddress,
  kBytes,
  kTotalAllocated,
  kTotalReserved,
  kDeviceType,
  kDeviceId,
  kCount,
};
constexpr size_t kLabelArgs = static_cast<size_t>(Arg::kCorrelation);

// One event's fields, each as its JSON text, or empty.
struct RawEvent {
  std::string_view phase;
  std::string_view category;
  std::string_view name;
  std::string_view process;
  std::string_view thread;
  std::string_view start;
  std::string_view duration;
  std::string_view id;
  std::string_view binding;
  std::string_view args;
  std::array<std::string_view, static_cast<size_t>(Arg::kCount)> known_args;

  bool has_fields = false;

  std::string_view operator[](Arg arg) const { return known_args[static_cast<size_t>(arg)]; }
};

// Advances past one event. False if it is not strict JSON, or if it gives a field twice, which
// is how two events look when the braces between them are lost.
bool ReadEvent(const char*& at, RawEvent& event);

}  // namespace stepscope::chrome

#pragma once

#include <array>
#include <cstdint>
#include <string_view>
#include <vector>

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
  bool has_fields = false;
  uint64_t present =
      0;  // A bit for each Arg that it has. The other entries of known_args are stale.
  std::array<std::string_view, static_cast<size_t>(Arg::kCount)> known_args;

  static constexpr uint64_t Bit(Arg arg) { return uint64_t{1} << static_cast<size_t>(arg); }
  void Set(Arg arg, std::string_view value) {
    known_args[static_cast<size_t>(arg)] = value;
    present |= Bit(arg);
  }
  std::string_view operator[](Arg arg) const {
    return (present & Bit(arg)) != 0 ? known_args[static_cast<size_t>(arg)] : std::string_view();
  }
};

// Reads events one after another.
//
// A recorder writes the same keys and punctuation in event after event, and only the values differ.
// So the reader remembers the text between the values of the events that it has parsed. An event
// that has the same text there is known to be valid, and only its values need to be scanned.
class EventReader {
 public:
  EventReader() = default;
  EventReader(const EventReader&) = delete;
  EventReader& operator=(const EventReader&) = delete;

  // Advances past one event. False if it is not strict JSON, or if it gives a field twice, which
  // is how two events look when the braces between them are lost.
  bool Read(const char*& at) { return ReadAsBefore(at) || Parse(at); }
  const RawEvent& event() const { return event_; }

 private:
  enum class Next : uint8_t { kText, kValue, kArgsBegin, kArgsEnd, kEnd };
  // A place in a parsed event, and what comes there.
  struct Mark {
    const char* at;
    Next what;
    size_t size = 0;  // Of a value.
    std::string_view* field = nullptr;
    uint64_t arg_bit = 0;
  };
  // Up to 16 bytes of the text between values. The layouts form a tree of these.
  struct Node {
    std::array<uint64_t, 2> text{};
    std::array<uint64_t, 2> mask{};
    std::string_view* field = nullptr;
    uint64_t arg_bit = 0;
    uint32_t child = 0;  // Zero is none.
    uint32_t sibling = 0;
    uint8_t size = 0;
    Next next = Next::kText;
  };

  void Clear();
  bool ReadAsBefore(const char*& position);
  bool Parse(const char*& at);
  bool ParseValue(const char*& at, std::string_view& field, uint64_t arg_bit = 0);
  bool ParseArgs(const char*& at);
  void Remember(const char* start);

  RawEvent event_;
  std::string_view ignored_;
  std::vector<Mark> marks_;
  std::vector<Node> nodes_{1};  // The first is the root, which has no text.
};

}  // namespace stepscope::chrome

#include "import/chrome/parse/raw_event.h"

#include <algorithm>
#include <tuple>
#include <vector>

#include "import/chrome/parse/json.h"

namespace stepscope::chrome {
namespace {

// These bound the work for a file whose events have ever new keys.
constexpr size_t kMostMarks = 256;
constexpr size_t kMostSiblings = 16;
constexpr size_t kMostNodes = 4096;

using NamedArg = std::pair<std::string_view, Arg>;

const auto kArgsByLength = [] {
  const std::vector<NamedArg> args{{"device", Arg::kDevice},
                                   {"grid", Arg::kGrid},
                                   {"block", Arg::kBlock},
                                   {"registers per thread", Arg::kRegisters},
                                   {"shared memory", Arg::kSharedMemory},
                                   {"est. achieved occupancy %", Arg::kOccupancy},
                                   {"Input Dims", Arg::kInputDims},
                                   {"Input dims", Arg::kInputDims},
                                   {"Input type", Arg::kInputTypes},
                                   {"Input Strides", Arg::kInputStrides},
                                   {"Call stack", Arg::kCallStack},
                                   {"Module Hierarchy", Arg::kModuleHierarchy},
                                   {"Collective name", Arg::kCollective},
                                   {"In msg nelems", Arg::kInElements},
                                   {"Out msg nelems", Arg::kOutElements},
                                   {"dtype", Arg::kElementType},
                                   {"Group size", Arg::kGroupSize},
                                   {"Process Group Name", Arg::kGroupName},
                                   {"Process Group Ranks", Arg::kGroupRanks},
                                   {"Src Rank", Arg::kPeerRank},
                                   {"Dst Rank", Arg::kPeerRank},
                                   {"wait_on_stream", Arg::kAwaitedStream},
                                   {"wait_on_cuda_event_record_corr_id", Arg::kAwaitedRecord},
                                   {"kernel", Arg::kKernel},
                                   {"graph node id", Arg::kGraphNode},
                                   {"Seq", Arg::kSequence},
                                   {"correlation", Arg::kCorrelation},
                                   {"External id", Arg::kExternalId},
                                   {"external id", Arg::kExternalId},
                                   {"Concrete Inputs", Arg::kConcreteInputs},
                                   {"Addr", Arg::kAddress},
                                   {"Bytes", Arg::kBytes},
                                   {"Total Allocated", Arg::kTotalAllocated},
                                   {"Total Reserved", Arg::kTotalReserved},
                                   {"Device Type", Arg::kDeviceType},
                                   {"Device Id", Arg::kDeviceId},
                                   {"name", Arg::kName}};
  std::array<std::vector<NamedArg>, 34> by_length;
  for (const NamedArg& arg : args) by_length[arg.first.size()].push_back(arg);
  return by_length;
}();

// Finds a key among the few of its length.
Arg ArgNamed(std::string_view key) {
  if (key.size() >= kArgsByLength.size()) return Arg::kCount;
  for (const auto& [name, arg] : kArgsByLength[key.size()]) {
    if (name[0] == key[0] && name == key) return arg;
  }
  return Arg::kCount;
}

std::string_view* FieldOf(std::string_view key, RawEvent& event) {
  if (key == "ph") return &event.phase;
  if (key == "ts") return &event.start;
  if (key == "cat") return &event.category;
  if (key == "pid") return &event.process;
  if (key == "tid") return &event.thread;
  if (key == "dur") return &event.duration;
  if (key == "name") return &event.name;
  if (key == "args") return &event.args;
  if (key == "id" || key == "id2") return &event.id;
  return key == "bp" ? &event.binding : nullptr;
}

}  // namespace

void EventReader::Clear() {
  RawEvent& e = event_;
  e.phase = e.category = e.name = e.process = e.thread = e.start = e.duration = e.id = e.binding =
      e.args = {};
  e.has_fields = false;
  e.present = 0;
}

bool EventReader::ReadAsBefore(const char*& position) {
  static_assert(sizeof(Node::text) <= kJsonPadding);
  Clear();
  const char* at = position;
  const char* args = nullptr;
  uint64_t present = 0;
  const Node* const nodes = nodes_.data();
  for (uint32_t index = nodes[0].child; index != 0;) {
    const Node& node = nodes[index];
    std::array<uint64_t, 2> text;
    std::memcpy(text.data(), at, sizeof text);
    if ((((text[0] ^ node.text[0]) & node.mask[0]) | ((text[1] ^ node.text[1]) & node.mask[1])) !=
        0) {
      index = node.sibling;
      continue;
    }
    at += node.size;
    index = node.child;
    if (node.next == Next::kValue) [[likely]] {
      if (!ReadValue(at, *node.field)) return false;
      present |= node.arg_bit;
    } else if (node.next == Next::kArgsBegin) {
      args = at;
    } else if (node.next == Next::kArgsEnd) {
      event_.args = {args, at};
    } else if (node.next == Next::kEnd) {
      event_.has_fields = true;
      event_.present = present;
      position = at;
      return true;
    }
  }
  return false;
}

bool EventReader::ParseValue(const char*& at, std::string_view& field, uint64_t arg_bit) {
  if (!ReadValue(at, field)) return false;
  event_.present |= arg_bit;
  if (marks_.size() < kMostMarks)
    marks_.push_back({field.data(), Next::kValue, field.size(), &field, arg_bit});
  return true;
}

bool EventReader::ParseArgs(const char*& at) {
  const char* start = at;
  marks_.push_back({at, Next::kArgsBegin});
  const bool valid = ReadObject(at, [&](std::string_view key, const char*& value) {
    const Arg arg = ArgNamed(key);
    if (arg == Arg::kCount) return ParseValue(value, ignored_);
    return ParseValue(value, event_.known_args[static_cast<size_t>(arg)], RawEvent::Bit(arg));
  });
  marks_.push_back({at, Next::kArgsEnd});
  event_.args = {start, at};
  return valid;
}

bool EventReader::Parse(const char*& at) {
  Clear();
  marks_.clear();
  const char* start = at;
  bool usual = true;
  const bool valid = ReadObject(at, [&](std::string_view key, const char*& value) {
    event_.has_fields = true;
    std::string_view* field = FieldOf(key, event_);
    if (field == nullptr) return ParseValue(value, ignored_);
    if (!field->empty() && field != &event_.id) return false;
    if (field != &event_.args) return ParseValue(value, *field);
    if (*value == '{') return ParseArgs(value);
    usual = false;
    return SkipValue(value);
  });
  marks_.push_back({at, Next::kEnd});
  if (valid && usual && event_.has_fields && marks_.size() < kMostMarks) Remember(start);
  return valid;
}

void EventReader::Remember(const char* start) {
  uint32_t parent = 0;
  for (const Mark& mark : marks_) {
    for (bool reached = false; !reached;) {
      Node node;
      const size_t size = std::min<size_t>(mark.at - start, sizeof node.text);
      std::memcpy(node.text.data(), start, size);
      std::memset(node.mask.data(), 0xff, size);
      node.size = static_cast<uint8_t>(size);
      start += size;
      reached = start == mark.at;
      if (reached)
        std::tie(node.next, node.field, node.arg_bit) =
            std::tie(mark.what, mark.field, mark.arg_bit);

      uint32_t* link = &nodes_[parent].child;
      for (size_t tried = 0;
           *link != 0 && (nodes_[*link].text != node.text || nodes_[*link].next != node.next);
           ++tried) {
        if (tried == kMostSiblings) return;
        link = &nodes_[*link].sibling;
      }
      if (*link != 0) {
        parent = *link;
        continue;
      }
      if (nodes_.size() == kMostNodes) return;
      parent = *link = static_cast<uint32_t>(nodes_.size());
      nodes_.push_back(node);
    }
    start += mark.size;
  }
}

}  // namespace stepscope::chrome

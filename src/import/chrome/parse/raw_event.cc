#include "import/chrome/parse/raw_event.h"

#include <vector>

#include "import/chrome/parse/json.h"

namespace stepscope::chrome {
namespace {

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

bool ReadArgs(const char*& at, RawEvent& event) {
  const char* start = at;
  const bool valid = ReadObject(at, [&](std::string_view key, const char*& value) {
    const Arg arg = ArgNamed(key);
    std::string_view ignored;
    return ReadValue(value,
                     arg == Arg::kCount ? ignored : event.known_args[static_cast<size_t>(arg)]);
  });
  event.args = {start, at};
  return valid;
}

}  // namespace

bool ReadEvent(const char*& at, RawEvent& event) {
  event = {};
  return ReadObject(at, [&](std::string_view key, const char*& value) {
    event.has_fields = true;
    std::string_view* field = FieldOf(key, event);
    if (field == nullptr) return SkipValue(value);
    if (!field->empty() && field != &event.id) return false;
    if (field != &event.args) return ReadValue(value, *field);
    return *value == '{' ? ReadArgs(value, event) : SkipValue(value);
  });
}

}  // namespace stepscope::chrome

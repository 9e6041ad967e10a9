#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "trace/snapshot.h"

// What one rank was doing when its job stopped: the end of PyTorch's flight recorder and, if the
// SDK stored it, its threads' stacks.
namespace stepscope {

struct RecordedCall {
  // Gloo marks a call that failed as it marks one that succeeded, so it may only be kRetired.
  enum class State : uint8_t { kPending, kRetired, kCompleted };

  std::string group;
  int64_t group_id = -1;  // This rank's own number for the group.
  int64_t sequence = 0;
  std::string name;       // Such as all_reduce, send or recv.
  std::string arguments;  // Its size and type, if all members must give the same.
  bool is_p2p = false;
  std::optional<int64_t> peer;  // Its place in the group.
  State state = State::kPending;
  bool synchronizes = false;  // It ends on no member before all have entered it.
  bool is_habit = false;      // The rank has made its latest calls in this order before.
  uint32_t stack = 0;
};

struct ProcessGroup {
  std::string description;
  std::string ranks;  // Such as "[0, 1]". It is empty if the dump does not say.
};

struct FlightRecord {
  int64_t rank = 0;
  int64_t world_size = 0;  // Zero if unknown.
  std::map<std::string, ProcessGroup> groups;
  std::vector<RecordedCall> calls;  // The unfinished ones and the latest others, oldest first.
  std::map<std::string, int64_t> last_entered;  // The last collective's number, by group.
  // For a dump of only unfinished calls, the last number that finished, by group_id.
  std::map<int64_t, int64_t> last_completed;
  std::vector<CallStack> stacks;

  // Only the SDK records the rest.
  std::optional<double> stalled_seconds;
  std::optional<int64_t> step;
  std::string error;
  std::string excuse;  // What it is doing that may rightly take long.
  std::vector<std::pair<std::string, uint32_t>>
      threads;  // With their stacks. The main one is first.
};

}  // namespace stepscope

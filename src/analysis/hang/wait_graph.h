#pragma once

#include <map>
#include <set>

#include "analysis/common/failure.h"
#include "trace/flight_record.h"

// Works out who waits for whom in a job that has stopped, and who is at the root of it.
namespace stepscope::hang {

// The dumps of a job's ranks. Groups and stacks, which ranks share, are kept once.
class Dumps {
 public:
  void Add(const FlightRecord& record);
  void Add(const Dumps& more);
  auto Tie() { return std::tie(ranks, groups, stacks, repeated, stack_ids_); }

  std::map<int64_t, FlightRecord> ranks;  // Their stacks index the list below.
  std::map<std::string, ProcessGroup> groups;
  std::vector<CallStack> stacks;
  uint64_t repeated = 0;  // Files for a rank that already had one.

 private:
  void AddRank(FlightRecord record, const std::vector<CallStack>& own_stacks);

  std::map<std::string, uint32_t> stack_ids_;
};

// A collective, or one rank's send or receive, in which some ranks are stopped.
struct Wait {
  const RecordedCall* call;  // As most of its members made it.
  std::vector<int64_t> waiting;
  std::vector<int64_t> awaited;    // The members that have not got to it.
  std::vector<int64_t> deviating;  // The members that made another call under its number.
  bool deviation_is_unclear = false;
  bool finished_elsewhere = false;
  int64_t depth = 0;  // How many waits lie between it and a root.
};

struct Suspect {
  int64_t rank;
  std::string_view reason;
  const RecordedCall* call;  // Null if no collective is involved.
  std::string evidence;
  const CallStack* stack = nullptr;  // Where the rank is, if that is known.
};

// It points into the dumps.
struct Hang {
  std::vector<Wait> waits;  // Those nearest to a root come first.
  std::vector<Suspect> suspects;
  std::vector<int64_t> without_dump;
  std::string excuse;    // Set if the job only waits for something that may rightly take long.
  bool stalled = false;  // The SDK saw that steps had stopped.
};

Hang FindHang(const Dumps& dumps);

// Such as "0-7, 12".
std::string RanksText(std::vector<int64_t> ranks);
// Such as "all_reduce 12 of group 3 (TENSOR_PARALLEL)".
std::string CallText(const Dumps& dumps, const RecordedCall& call);
// Its evidence says in words what was found. Its code is empty if nothing hangs.
Failure DescribeHang(const Dumps& dumps, const Hang& hang);

}  // namespace stepscope::hang

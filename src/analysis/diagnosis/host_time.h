#pragma once

#include <span>
#include <string>

#include "analysis/diagnosis/facts.h"

// Where the host was while the devices waited for it.
namespace stepscope::diagnosis {

// Adds to the host's names and each cycle's host shares. `idle` is the time in the part.
void FindHostShares(const Trace& trace, const std::vector<TimeRange>& windows,
                    const IntervalSet& idle, Part part, HostFacts& facts);

struct HostTime {
  const HostName* subject = nullptr;  // The range or call to blame, if there is one.
  bool mostly = false;                // It has a clear majority of the time.
  double unnamed_share = 1;           // Of the time, that which is in no range and no call.
  // To follow a clause, as in ", mostly in save" or "; 3 ms of it is in a, and 2 ms in b".
  std::string where;
  // Whether a range or call with much of the time is one of these.
  bool updates = false;
  bool collects_garbage = false;
  bool saves = false;
};

// Describes the cycles' time in one part or, for kParts, in both.
HostTime DescribeHostTime(const HostFacts& host, std::span<const Cycle> cycles, Part part);

}  // namespace stepscope::diagnosis

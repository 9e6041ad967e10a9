#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "trace/trace.h"

namespace stepscope {

// The times at which one host's collectives ended. All members of a collective finish at about the
// same time, however long each waited, so these times show how the hosts' clocks differ.
struct CollectiveEnds {
  // By step and kind of collective, in order, in nanoseconds on the host's clock.
  std::map<std::string, std::vector<int64_t>> ends;
  bool on_wall_clock = false;
};

CollectiveEnds FindCollectiveEnds(const Trace& trace);

struct ClockOffset {
  double ms;
  double uncertainty_ms;
};

// How far each host's clock is ahead of their mean. Empty for a host that cannot be compared.
std::vector<std::optional<ClockOffset>> AlignClocks(const std::vector<CollectiveEnds>& hosts);

}  // namespace stepscope

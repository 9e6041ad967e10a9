#pragma once

#include "analysis/hang/wait_graph.h"
#include "base/hash_map.h"

namespace stepscope::hang {

// The call at which each rank is stopped, and whom that waits for.
struct Waits {
  std::vector<Wait> list;
  std::map<int64_t, std::pair<size_t, const RecordedCall*>> by_rank;  // Its wait, and its own call.
  std::set<int64_t> all_ranks;
  // Dumps that are older than another rank's, which has finished a collective with them since.
  std::set<int64_t> outdated;
};

Waits FindWaits(const Dumps& dumps);

// The rank's own entry for a collective, or null.
const RecordedCall* FindCall(const FlightRecord& record, const RecordedCall& like);

}  // namespace stepscope::hang

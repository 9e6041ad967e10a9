#pragma once

#include "graph/matching.h"

namespace stepscope::graph {

// A part of MatchCollectives. All members of a collective finish at about the same time, however
// long each waited, so their ends show how the hosts' clocks differ.
std::vector<std::optional<ClockOffset>> AlignClocks(JobArrivals hosts,
                                                    const std::vector<Rendezvous>& collectives);

}  // namespace stepscope::graph

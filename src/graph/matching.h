#pragma once

#include <optional>
#include <span>
#include <vector>

#include "graph/arrivals.h"

namespace stepscope::graph {

// One arrival of one host.
struct Member {
  uint32_t host = 0;
  uint32_t arrival = 0;
};

// One collective, or one send with its receive. It has two or more members.
struct Rendezvous {
  std::vector<Member> members;
  bool inferred = false;  // Only timing or order says that these belong together.
};

// What matching tells about one arrival.
struct Match {
  uint32_t rendezvous = kNone;
  // How long it waited for the last member. All members end together, so this is its time beyond
  // the quickest one's, and the hosts' clocks need not agree. A send or receive whose peer is not
  // in the capture is compared with the device's quickest of the same size.
  Picos wait = 0;
};

struct ClockOffset {
  double ms;
  double uncertainty_ms;
};

using JobArrivals = std::span<const HostArrivals>;

struct Matching {
  std::vector<Rendezvous> rendezvous;
  std::vector<std::vector<Match>> matches;  // By host and arrival.
  // How far each host's clock is ahead of their mean. Empty for a host that cannot be compared.
  std::vector<std::optional<ClockOffset>> clocks;
};

// Finds which arrivals are the same collective: by their group's sequence number, else by their
// place in a marked step, else by their place in the capture, and else by when they end.
Matching MatchCollectives(JobArrivals hosts);

}  // namespace stepscope::graph

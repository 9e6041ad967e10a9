#pragma once

#include "trace/trace.h"

namespace stepscope::timeline {

using Hosts = std::vector<std::shared_ptr<const Trace>>;

struct HostClock {
  Picos shift = 0;  // Added to the host's times. The capture's first event comes to zero.
  // How far its wall clock was found to be ahead, if that was corrected.
  std::optional<double> correction_ms;
};

// Aligns the hosts by their wall clocks, corrected by the ends of the collectives that they share.
// It adds a caveat if it corrects or guesses.
std::vector<HostClock> ShareClock(const Hosts& hosts, Caveats& caveats);

}  // namespace stepscope::timeline

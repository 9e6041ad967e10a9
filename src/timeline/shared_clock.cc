#include "timeline/shared_clock.h"

#include <fmt/core.h>

#include <cmath>

#include "base/parallel.h"
#include "graph/matching.h"

namespace stepscope::timeline {
namespace {

using graph::ClockOffset;

// Hosts that began further apart did not record the same window.
constexpr Picos kFurthestApart = 3600 * kSecond;

std::vector<std::optional<ClockOffset>> Corrections(const Hosts& hosts) {
  if (hosts.size() < 2) return {hosts.size(), std::nullopt};
  std::vector<graph::HostArrivals> arrivals(hosts.size());
  ParallelFor(hosts.size(), [&](size_t i) { arrivals[i] = graph::FindArrivals(*hosts[i]); });
  std::vector<std::optional<ClockOffset>> offsets = graph::MatchCollectives(arrivals).clocks;
  // A correction is used only if some offset is over twice its uncertainty. Otherwise the wall
  // clocks are as good.
  constexpr double kRoundingMs = 1e-5;
  for (size_t i = 0; i < hosts.size(); ++i) {
    const auto& offset = offsets[i];
    if (offset && (!hosts[i]->origin_unix_ns ||
                   std::abs(offset->ms) > 2 * offset->uncertainty_ms + kRoundingMs))
      return offsets;
  }
  return {hosts.size(), std::nullopt};
}

}  // namespace

std::vector<HostClock> ShareClock(const Hosts& hosts, Caveats& caveats) {
  const std::vector<std::optional<ClockOffset>> offsets = Corrections(hosts);
  const bool any_wall_clock = std::ranges::any_of(
      hosts, [](const auto& host) { return host->origin_unix_ns && host->extent.exists(); });
  std::vector<HostClock> clocks(hosts.size());
  std::vector<std::optional<PicoSum>> starts(hosts.size());
  std::vector<PicoSum> known;
  for (size_t i = 0; i < hosts.size(); ++i) {
    const Trace& trace = *hosts[i];
    if (!trace.extent.exists()) continue;
    if (any_wall_clock ? !trace.origin_unix_ns : !offsets[i]) continue;
    starts[i] = PicoSum{trace.origin_unix_ns.value_or(0)} * kNanosecond + trace.extent.start -
                (offsets[i] ? static_cast<PicoSum>(offsets[i]->ms * 1e9) : 0);
    known.push_back(*starts[i]);
    if (offsets[i] && any_wall_clock) clocks[i].correction_ms = offsets[i]->ms;
  }
  std::sort(known.begin(), known.end());
  const PicoSum middle = known.empty() ? 0 : known[known.size() / 2];
  const PicoSum zero =
      known.empty() ? 0 : *std::lower_bound(known.begin(), known.end(), middle - kFurthestApart);
  size_t guessed = 0;
  double largest_correction = 0;
  for (size_t i = 0; i < hosts.size(); ++i) {
    if (!hosts[i]->extent.exists()) continue;
    const bool placed = starts[i] && *starts[i] >= zero && *starts[i] <= middle + kFurthestApart;
    clocks[i].shift = (placed ? static_cast<Picos>(*starts[i] - zero) : 0) - hosts[i]->extent.start;
    guessed += placed ? 0 : 1;
    largest_correction =
        std::max(largest_correction, std::abs(clocks[i].correction_ms.value_or(0)));
  }
  caveats.Add(
      "clocks-unaligned",
      "Some hosts have no wall clock, or one that is hours from the others'. They are drawn "
      "from time zero, so do not compare instants across hosts.",
      hosts.size() > 1 ? guessed : 0);
  caveats.Add(
      "clocks-corrected",
      fmt::format("Hosts were moved by up to {:.3g} ms so that their shared collectives end "
                  "together.",
                  largest_correction),
      largest_correction > 0 ? 1 : 0);
  return clocks;
}

}  // namespace stepscope::timeline

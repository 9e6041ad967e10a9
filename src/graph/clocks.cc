#include "graph/clocks.h"

#include <algorithm>
#include <cmath>
#include <map>

#include "base/statistics.h"
#include "base/text.h"

namespace stepscope::graph {
namespace {

// When one collective ended on each of its hosts, in milliseconds after it did on the first.
using Ends = std::vector<std::pair<uint32_t, double>>;

// Empty unless every member needs every other's data, since only then must they finish together.
Ends EndsOf(JobArrivals hosts, const Rendezvous& collective, bool on_wall_clock) {
  Ends ends;
  int64_t first = 0;
  for (const Member member : collective.members) {
    const HostArrivals& host = hosts[member.host];
    const Arrival& arrival = host.arrivals[member.arrival];
    if (ends.empty() && !IsAnyOf(host.channels[arrival.channel].kind,
                                 {"all-reduce", "all-gather", "reduce-scatter", "all-to-all"}))
      break;
    // An offset between a wall clock and one that counts from the start of its capture would mean
    // nothing.
    if (host.origin_unix_ns.has_value() != on_wall_clock) continue;
    if (!ends.empty() && ends.back().first == member.host) continue;
    const int64_t end = host.origin_unix_ns.value_or(0) + arrival.time.end / kNanosecond;
    if (ends.empty()) first = end;
    ends.emplace_back(member.host, static_cast<double>(end - first) / 1e6);
  }
  return ends.size() < 2 ? Ends() : ends;
}

// Prefers collectives that reach all hosts, and those that are known to be a single group's.
std::vector<Ends> MostTelling(JobArrivals hosts, const std::vector<Rendezvous>& collectives) {
  const bool on_wall_clock = std::ranges::any_of(hosts, [](const HostArrivals& host) {
    return host.origin_unix_ns && !host.arrivals.empty();
  });
  std::map<uint32_t, std::vector<Ends>> by_width;
  std::vector<bool> reached(hosts.size());
  for (const Rendezvous& collective : collectives) {
    Ends ends = EndsOf(hosts, collective, on_wall_clock);
    if (ends.empty()) continue;
    for (const auto& [host, end] : ends) reached[host] = true;
    const Member first = collective.members[0];
    const HostArrivals& host = hosts[first.host];
    const uint32_t size =
        host.channels[host.arrivals[first.arrival].channel].group_size.value_or(kNone);
    by_width[size < collective.members.size() ? size : kNone].push_back(std::move(ends));
  }
  if (by_width.empty()) return {};
  std::vector<Ends> best = std::move(by_width.rbegin()->second);
  const auto misses_a_host = [all = std::ranges::count(reached, true)](const Ends& ends) {
    return std::ssize(ends) < all;
  };
  if (!std::ranges::all_of(best, misses_a_host)) std::erase_if(best, misses_a_host);
  return best;
}

// Rough offsets from the first host, found by going from group to group. Hosts that no chain of
// groups reaches have none.
std::vector<std::optional<double>> ChainOffsets(size_t hosts, const std::vector<Ends>& all) {
  std::vector<std::map<uint32_t, std::vector<double>>> ahead(hosts);
  for (const Ends& ends : all) {
    for (const auto& [host, end] : std::span(ends).subspan(1)) {
      ahead[ends[0].first][host].push_back(end);
      ahead[host][ends[0].first].push_back(-end);
    }
  }
  std::vector<std::optional<double>> offsets(hosts);
  std::vector<uint32_t> queue{all[0][0].first};
  offsets[queue[0]] = 0;
  for (size_t next = 0; next < queue.size(); ++next) {
    for (auto& [host, samples] : ahead[queue[next]]) {
      if (offsets[host]) continue;
      offsets[host] = offsets[queue[next]].value_or(0) + MedianInPlace(samples);
      queue.push_back(host);
    }
  }
  double mean = 0;
  for (const uint32_t host : queue)
    mean += offsets[host].value_or(0) / static_cast<double>(queue.size());
  for (const uint32_t host : queue) offsets[host] = offsets[host].value_or(0) - mean;
  return offsets;
}

}  // namespace

std::vector<std::optional<ClockOffset>> AlignClocks(JobArrivals hosts,
                                                    const std::vector<Rendezvous>& collectives) {
  std::vector<std::optional<ClockOffset>> offsets(hosts.size());
  if (hosts.size() < 2) return offsets;
  const std::vector<Ends> all = MostTelling(hosts, collectives);
  if (all.empty()) return offsets;
  const std::vector<std::optional<double>> rough = ChainOffsets(hosts.size(), all);
  std::vector<std::vector<double>> skews(hosts.size());
  for (const Ends& ends : all) {
    if (!rough[ends[0].first]) continue;
    double mean = 0;
    for (const auto& [host, end] : ends)
      mean += (end - rough[host].value_or(0)) / static_cast<double>(ends.size());
    for (const auto& [host, end] : ends) skews[host].push_back(end - mean);
  }
  for (size_t host = 0; host < hosts.size(); ++host) {
    if (skews[host].empty()) continue;
    const double offset = MedianInPlace(skews[host]);
    for (double& skew : skews[host]) skew = std::abs(skew - offset);
    offsets[host] = {offset, skews[host].size() > 1 ? MedianInPlace(skews[host]) : NAN};
  }
  return offsets;
}

}  // namespace stepscope::graph

#include <fmt/core.h>

#include <algorithm>

#include "analysis/analysis.h"
#include "analysis/common/breakdown.h"
#include "analysis/common/rows.h"
#include "graph/matching.h"

namespace stepscope {
namespace {

struct Message {
  std::string kind;
  std::optional<double> bytes;
  std::optional<uint32_t> group_size;
  auto operator<=>(const Message&) const = default;
};

struct Totals {
  int64_t count = 0;
  PicoSum exposed = 0;
  PicoSum hidden = 0;
  std::optional<PicoSum> waiting;
  double rate_sum = 0;  // The sum of 1 / seconds over the quickest device's executions.
  int64_t timed = 0;
};
using CollectiveRow = Keyed<Message, Totals>;

// How nccl-tests measures each kind of collective. For any other kind, such as a broadcast, a
// reduce or a send, both bandwidths are the message over the time.
struct Traffic {
  std::string_view kind;
  bool message_is_a_share;  // The whole buffer holds one message for each member.
  double crossings;         // How often the other members' part of that buffer crosses a link.
};
constexpr std::array<Traffic, 6> kTraffic{{{"all-reduce", false, 2},
                                           {"all-to-all", false, 1},
                                           {"all-gather", true, 1},
                                           {"reduce-scatter", true, 1},
                                           {"gather", true, 1},
                                           {"scatter", true, 1}}};

const Traffic* TrafficOf(std::string_view kind) {
  const auto* found = std::ranges::find(kTraffic, kind, &Traffic::kind);
  return found == kTraffic.end() ? nullptr : found;
}

std::optional<double> AlgorithmBandwidth(const CollectiveRow& row) {
  const auto& [kind, bytes, group_size] = row.key;
  const Traffic* traffic = TrafficOf(kind);
  const bool shared = traffic != nullptr && traffic->message_is_a_share;
  if (!bytes || (shared && !group_size) || row.timed == 0) return std::nullopt;
  return *bytes * (shared ? *group_size : 1) * row.rate_sum / static_cast<double>(row.timed) / 1e9;
}

// NCCL's measure, which can be compared with a link's speed whatever the kind and group.
std::optional<double> BusBandwidth(const CollectiveRow& row) {
  const std::optional<double> algorithm = AlgorithmBandwidth(row);
  const Traffic* traffic = TrafficOf(row.key.kind);
  if (!algorithm || traffic == nullptr) return algorithm;
  if (!row.key.group_size) return std::nullopt;
  const double size = *row.key.group_size;
  return Known(*algorithm * traffic->crossings * (size - 1) / size);
}

using Row = const CollectiveRow&;
const Schema<CollectiveRow> kCollectives{
    "collectives",
    "One row for each kind, message size and group size, most exposed time first. Only steady "
    "executions and steps count. Times and counts are summed over devices.",
    {{"kind", Unit::kText, [](Row r) { return std::string_view(r.key.kind); },
      "all-reduce, all-gather, reduce-scatter, all-to-all and so on."},
     {"message_bytes", Unit::kBytes, [](Row r) { return r.key.bytes; },
      "One device's share of the data, from the HLO or from NCCL's arguments."},
     {"group_size", Unit::kInteger, [](Row r) { return r.key.group_size; },
      "The number of devices in a group."},
     {"count", Unit::kInteger, &Totals::count, "The number of executions."},
     {"exposed_ms", Unit::kMs, &Totals::exposed, "Time that no compute overlaps."},
     {"hidden_ms", Unit::kMs, &Totals::hidden, "Time that compute overlaps."},
     {"wait_ms", Unit::kMs, &Totals::waiting,
      "The part of exposed_ms and hidden_ms beyond the time of the group's quickest member, which "
      "is spent waiting for the last to arrive. Null with only one member in the capture."},
     {"algorithm_gb_per_s", Unit::kNumber, AlgorithmBandwidth,
      "The size of the whole buffer divided by the quickest device's time, averaged over "
      "executions."},
     {"bus_gb_per_s", Unit::kNumber, BusBandwidth,
      "The bandwidth that each link carries, as nccl-tests defines it. It can be compared with a "
      "link's speed."}}};

struct Exchanges {
  // These two lists have an item for each host. The second says which arrivals are steady.
  std::vector<graph::HostArrivals> hosts;
  std::vector<std::vector<bool>> steady;
  int64_t devices = 0;
};

class Collectives : public SummingAnalysis<Exchanges> {
 public:
  using SummingAnalysis::SummingAnalysis;

  Summary Summarize(const Trace& trace) const {
    const SelectedSteps selected(trace, steps_);
    graph::HostArrivals host = graph::FindArrivals(trace, ComputeOfDevices(trace));
    std::erase_if(host.arrivals, [&](const graph::Arrival& arrival) {
      const bool kept =
          selected.HasEvent(trace.tracks[trace.TrackOf(arrival.event)], arrival.event);
      host.channels[arrival.channel].count -= kept ? 0 : 1;
      return !kept;
    });
    Summary summary{.devices = std::ranges::count_if(trace.devices, &Device::times_steps)};
    summary.steady.push_back(Collect(host.arrivals, [&](const graph::Arrival& arrival) {
      const Device& device = trace.devices[host.channels[arrival.channel].device];
      return IsSteady(trace, device, arrival.event, arrival.step);
    }));
    summary.hosts.push_back(std::move(host));
    return summary;
  }

  void Finish(Result& result) {
    const bool any_steady = std::ranges::any_of(
        merged_.steady, [](auto& steady) { return std::ranges::count(steady, true) > 0; });
    const graph::Matching matching = graph::MatchCollectives(merged_.hosts);
    std::map<Message, Totals> by_message;
    std::vector<const Totals*> timed(matching.rendezvous.size());
    uint32_t widest = 0;
    for (size_t host = 0; host < merged_.hosts.size(); ++host) {
      const graph::HostArrivals& own = merged_.hosts[host];
      for (size_t i = 0; i < own.arrivals.size(); ++i) {
        const graph::Channel& channel = own.channels[own.arrivals[i].channel];
        widest = std::max(widest, channel.group_size.value_or(0));
        if (merged_.steady[host][i] != any_steady) continue;
        Add(own.arrivals[i], matching.matches[host][i], timed,
            by_message[{channel.kind, channel.bytes, channel.group_size}]);
      }
    }
    uint64_t unsized = 0;
    for (const auto& [message, row] : by_message)
      unsized += (message.bytes && message.group_size) || message.kind == "barrier" ? 0 : row.count;
    std::vector<CollectiveRow> rows = KeyedRows(by_message);
    SortLargestFirst(rows, &Totals::exposed);
    result.tables.push_back(kCollectives.Fill(rows));
    result.caveats.Add(
        "ranks-missing",
        fmt::format("Collectives span {} devices and the capture has {}. Waiting for the others "
                    "looks like slow transfer, so bandwidths may be too low.",
                    widest, merged_.devices),
        widest > merged_.devices ? 1 : 0);
    result.caveats.Add("no-collectives", steps_.Absence("No device communicated in the capture."),
                       rows.empty() ? 1 : 0);
    result.caveats.Add("no-steady-runs",
                       "No collective is in a steady run or step, so all are counted.",
                       rows.empty() || any_steady ? 0 : 1);
    result.caveats.Add("collective-sizes-missing",
                       "Some collectives have no recorded size or group, and so no bandwidth. "
                       "Those come from the HLO, or from the NCCL arguments of a recent PyTorch.",
                       unsized);
  }

 private:
  // A collective's transfer is timed once in a row, however many of its members the capture has.
  static void Add(const graph::Arrival& arrival, const graph::Match& match,
                  std::vector<const Totals*>& timed_in, Totals& row) {
    ++row.count;
    row.exposed += arrival.exposed;
    row.hidden += arrival.busy - arrival.exposed;
    Picos transfer = arrival.busy;
    if (match.rendezvous != kNone) {
      row.waiting = row.waiting.value_or(0) + match.wait;
      transfer -= match.wait;
      if (std::exchange(timed_in[match.rendezvous], &row) == &row) return;
    }
    if (transfer == 0) return;
    row.rate_sum += static_cast<double>(kSecond) / static_cast<double>(transfer);
    ++row.timed;
  }
};

}  // namespace

Command DeclareCollectives() {
  return {"collectives",
          "Communication by kind and size: exposed and hidden time, waiting, and bandwidth.",
          {},
          {kCollectives.spec()},
          Start<Collectives>};
}

}  // namespace stepscope

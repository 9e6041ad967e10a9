// Joins the hosts' facts and graphs, kind by kind.

#include <algorithm>
#include <map>

#include "analysis/common/rows.h"
#include "analysis/diagnosis/judge.h"

namespace stepscope::diagnosis {
namespace {

// Without steps, the whole capture stands for one.
std::vector<OpRow> OpsOfWholeCapture(std::vector<OpRow> ops, const std::vector<HostFacts>& hosts) {
  double devices = 0;
  for (const HostFacts& host : hosts) devices += static_cast<double>(host.devices.size());
  for (OpRow& op : ops) {
    op.per_step = ToMs(op.total.self) / devices;
    op.total.in_typical_steps = op.total.self;
    op.total.typical_cost = op.total.cost;
  }
  return ops;
}

// Moves the exposed time in which a device waits for other members out of its communication.
void MoveWait(const graph::Arrival& arrival, Picos wait, std::span<Cycle> cycles, size_t device) {
  const TimeRange waiting{arrival.time.start, arrival.time.start + wait};
  const double exposed = ToMs(std::min(arrival.exposed, wait));
  for (Cycle& cycle : cycles) {
    DeviceCycle& own = cycle.devices[device];
    if (own.window.start >= waiting.end) break;
    const double share = ToMs(waiting.ClippedTo(own.window).duration()) / ToMs(wait);
    const double moved = std::min(exposed * share, own.parts[kCommunication]);
    own.parts[kCommunication] -= moved;
    own.parts[kWaiting] += moved;
    const double of_mean = moved / static_cast<double>(cycle.devices.size());
    cycle.parts[kCommunication] = std::max(0.0, cycle.parts[kCommunication] - of_mean);
    cycle.parts[kWaiting] += of_mean;
  }
}

void PlaceArrivals(JobFacts& job, uint32_t index) {
  HostFacts& host = job.hosts[index];
  const graph::HostArrivals& own = job.all_arrivals[job.graph.hosts()[index].source];
  for (uint32_t i = 0; i < own.arrivals.size(); ++i) {
    const graph::Arrival& arrival = own.arrivals[i];
    const auto device = static_cast<uint32_t>(
        std::ranges::find(host.device_ids, own.channels[arrival.channel].device) -
        host.device_ids.begin());
    if (device == host.device_ids.size()) continue;
    const auto first = std::ranges::partition_point(host.cycles, [&](const Cycle& cycle) {
      return cycle.devices[device].window.end <= arrival.time.start;
    });
    if (first == host.cycles.end() || first->devices[device].window.start >= arrival.time.end)
      continue;
    const CycleArrival& at = job.arrivals.emplace_back(
        CycleArrival{index, i, static_cast<uint32_t>(first - host.cycles.begin()), device});
    if (const Picos wait = job.MatchOf(at).wait; wait > 0)
      MoveWait(arrival, wait, {first, host.cycles.end()}, device);
  }
}

void JoinGraphs(JobFacts& job) {
  std::vector<graph::HostGraph> graphs;
  graphs.reserve(job.hosts.size());
  for (HostFacts& host : job.hosts) graphs.push_back(std::move(host.graph));
  job.graph = {std::move(graphs), job.all_arrivals, *job.matching};
  for (uint32_t index = 0; index < job.hosts.size(); ++index) {
    PlaceArrivals(job, index);
    std::vector<PartTimes>& unclaimed = job.unclaimed.emplace_back();
    for (size_t i = 0; i < job.graph.hosts()[index].cycles.size(); ++i) {
      for (const DeviceCycle& device : job.hosts[index].cycles[i].devices)
        unclaimed.push_back(device.parts);
    }
  }
}

}  // namespace

Jobs::Jobs(Evidence& evidence, bool steady_only)
    : matching_(std::make_unique<graph::Matching>(graph::MatchCollectives(evidence.arrivals))) {
  std::map<std::string, std::vector<HostFacts>> by_kind;
  // A host without steps is one window only if no other host has any.
  const bool any_steps = std::ranges::any_of(evidence.facts, &HostFacts::has_steps);
  for (HostFacts& host : evidence.facts) {
    if (host.has_steps == any_steps) by_kind[host.kind].push_back(std::move(host));
  }
  std::map<std::string, double> time_by_kind;
  for (auto& [kind, hosts] : by_kind) {
    if (steady_only || std::ranges::any_of(hosts, &HostFacts::steady))
      std::erase_if(hosts, [](const HostFacts& host) { return !host.steady; });
    double count = 0;
    for (const HostFacts& host : hosts) {
      for (const Cycle& cycle : host.cycles) time_by_kind[kind] += cycle.parts.Total();
      count += static_cast<double>(host.cycles.size());
    }
    if (hosts.empty()) continue;
    const OpTotals* other = Find(evidence.ops_of_other_kinds, kind);
    std::vector<OpRow> ops = (other == nullptr ? evidence.ops : *other).Rows();
    if (!any_steps) ops = OpsOfWholeCapture(std::move(ops), hosts);
    JoinGraphs(list.emplace_back(JobFacts{.kind = kind,
                                          .hosts = std::move(hosts),
                                          .ops = std::move(ops),
                                          .peaks = evidence.ops.peaks(),
                                          .mean_cycle = time_by_kind[kind] / count,
                                          .all_arrivals = evidence.arrivals,
                                          .matching = matching_.get()}));
  }
  SortLargestFirst(list, [&](const JobFacts& job) { return time_by_kind[job.kind]; });
}

}  // namespace stepscope::diagnosis

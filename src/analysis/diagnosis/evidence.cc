#include "analysis/diagnosis/evidence.h"

#include <algorithm>

#include "analysis/common/add_up.h"
#include "analysis/memory/allocators.h"
#include "base/parallel.h"

namespace stepscope::diagnosis {
namespace {

constexpr size_t kMostKinds = 8;
// A device's later collectives are not matched, so that a long capture of many hosts fits in
// memory.
constexpr size_t kMostArrivals = 20'000;

std::vector<AllocatorFacts> DescribeAllocators(const Trace& trace) {
  std::vector<AllocatorFacts> all;
  for (const Allocator& allocator : FindAllocators(trace)) {
    const Allocation& peak = allocator.at_peak();
    all.push_back({trace.host, allocator.name, static_cast<double>(peak.in_use),
                   static_cast<double>(peak.capacity),
                   ToMs(trace.events.start[peak.event] - trace.extent.start),
                   GrowthPerStep(trace, UseByStep(trace, allocator)).value_or(0)});
  }
  return all;
}

}  // namespace

const Needs& NeedsOfVerdict() {
  static const Needs kNeeds{.detail = {.events = 100'000}, .job_nodes = 2'000'000};
  return kNeeds;
}

Evidence::Evidence(const Trace& trace, const StepFilter& filter, const PeakFinder& peaks,
                   const Needs& needs)
    : arrivals(trace.is_dump() ? 0 : 1),
      snapshots(JudgeSnapshot(trace)),
      most_nodes_(needs.job_nodes) {
  if (trace.flight) dumps.Add(*trace.flight);
  if (trace.is_dump()) return;
  const std::vector<TypicalSteps> kinds = ChooseKinds(trace, filter, needs.rules ? kMostKinds : 1);
  const std::vector<const IntervalSet*> compute = ComputeOfDevices(trace);
  const auto gather_facts = [&] {
    std::optional<graph::HostActivity> host;
    RunInParallel({[&] { arrivals[0] = graph::FindArrivals(trace, compute, kMostArrivals); },
                   [&] { host.emplace(trace); }});
    for (const TypicalSteps& kind : kinds)
      facts.push_back(GatherFacts({trace, *host, arrivals[0], needs.detail}, kind));
    std::erase_if(facts, [](const HostFacts& each) { return each.cycles.empty(); });
  };
  const auto gather_ops = [&] {
    ops = OpTotals(trace, filter, {.peaks = peaks});
    for (size_t i = 1; i < kinds.size(); ++i)
      ops_of_other_kinds[kinds[i].kind] = {trace, filter.OfKind(kinds[i].kind), {.peaks = peaks}};
  };
  if (!needs.rules) {
    gather_facts();
    return;
  }
  RunInParallel({gather_facts, gather_ops, [&] { allocators = DescribeAllocators(trace); }});
}

void Evidence::Add(Evidence host) {
  AddUp(snapshots, std::move(host.snapshots));
  dumps.Add(host.dumps);
  if (host.arrivals.empty()) return;
  for (HostFacts& each : host.facts) {
    each.graph.source = static_cast<uint32_t>(arrivals.size());
    Shrink(each.graph);
    facts.push_back(std::move(each));
  }
  arrivals.push_back(std::move(host.arrivals[0]));
  allocators.insert(allocators.end(), host.allocators.begin(), host.allocators.end());
  ops.Add(std::move(host.ops));
  AddUp(ops_of_other_kinds, std::move(host.ops_of_other_kinds));
  // One cycle is the least that can be replayed. If that is still too much, its ops are joined,
  // unless they are to be told apart by name.
  while (arrivals.size() > 1 && nodes_ > host.most_nodes_ && !joins_ops_) {
    size_t longest = 1;
    for (const HostFacts& each : facts) longest = std::max(longest, each.graph.cycles.size());
    cycles_kept_ = (longest + 1) / 2;
    joins_ops_ = longest == 1;
    nodes_ = 0;
    for (HostFacts& each : facts) Shrink(each.graph);
  }
}

void Evidence::Shrink(graph::HostGraph& graph) {
  graph.Shorten(cycles_kept_);
  if (joins_ops_ && !graph.has_names()) graph.JoinOps();
  nodes_ += graph.nodes.size();
}

}  // namespace stepscope::diagnosis

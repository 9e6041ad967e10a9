#include <map>

#include "analysis/diagnosis/rule.h"
#include "analysis/diagnosis/rules/server_advice.h"
#include "base/statistics.h"

namespace stepscope::diagnosis {
namespace {

// Engines choose their graphs' sizes so that batches are usually padded by less than these.
constexpr double kMuchPaddedShare = 0.25;
constexpr double kFewestPaddedRows = 4;

struct Rows {
  double used = 0;
  double all = 0;  // Zero if the graph's size is unknown.
};

Rows RowsOf(const Cycle& cycle) {
  const Batch batch = cycle.batch.value_or(Batch());
  if (!batch.graph_size || !batch.tokens) return {};
  return {static_cast<double>(*batch.tokens), static_cast<double>(*batch.graph_size)};
}

// The compute time of the graph of each size.
std::map<double, double> TimesBySize(const HostFacts& host) {
  std::map<double, std::vector<double>> all;
  for (const Cycle& cycle : host.cycles) {
    if (const Rows rows = RowsOf(cycle); rows.all > 0)
      all[rows.all].push_back(cycle.parts[kCompute]);
  }
  std::map<double, double> times;
  for (auto& [size, values] : all) times[size] = MedianInPlace(values);
  return times;
}

// A graph that fits would take a time between this one's and the next smaller one's. Without a
// smaller one, only the FLOPs of the padded rows are sure to be saved.
double SavedByFit(const Cycle& cycle, const std::map<double, double>& times, const Peaks& peaks) {
  const auto [used, all] = RowsOf(cycle);
  if (used >= all) return 0;
  const auto own = times.find(all);
  if (own == times.begin()) {
    const double peak = peaks.flops_16_bit();
    return peak == 0 ? 0 : cycle.devices[0].work.flops * (1 - used / all) / peak * 1e3;
  }
  const auto [size, time] = *std::prev(own);
  return std::max(0.0, own->second - time) * std::min(1.0, (all - used) / (all - size));
}

}  // namespace

Doubt FindGraphPadding(JobFacts& job) {
  const HostFacts& host = job.hosts[0];
  Rows sum;
  double steps = 0;
  for (const Cycle& cycle : host.cycles) {
    const auto [used, all] = RowsOf(cycle);
    sum = {sum.used + used, sum.all + all};
    steps += all > 0 ? 1 : 0;
  }
  const double padded = sum.all - sum.used;
  const bool is_much = padded >= kMuchPaddedShare * sum.all && padded >= kFewestPaddedRows * steps;
  if (steps == 0 || (!is_much && job.notable_share > 0)) {
    const bool unknown =
        steps == 0 && ServesOnGpu(host) && CountOutsideGraphs(host) < host.cycles.size();
    return {unknown ? "the graphs' sizes are unknown" : ""};
  }
  const Cycle& worst = *std::ranges::max_element(
      host.cycles, {}, [](const Cycle& cycle) { return RowsOf(cycle).all - RowsOf(cycle).used; });
  const auto [used, all] = RowsOf(worst);
  Finding& finding = job.Add(0, host, worst,
                             {fmt::format("graph of size {:.0f}", all),
                              fmt::format("{:.0f}% of the rows in the CUDA graphs are padding. At "
                                          "worst, a batch of {:.0f} replays a graph for {:.0f}.",
                                          100 * padded / sum.all, used, all),
                              AdviceFor(host, ServerFault::kPadding),
                              {{"padded_share", padded / sum.all, Unit::kFraction}}});
  if (TimesBySize(host).begin()->first == all)
    finding.evidence +=
        " No smaller graph is in the capture, so the gain counts only the FLOPs of the padding, "
        "and may be larger.";
  for (size_t i = 0; i < job.hosts.size(); ++i) {
    const std::map<double, double> times = TimesBySize(job.hosts[i]);
    for (Cycle& cycle : job.hosts[i].cycles) {
      const double taken = job.Take(i, cycle, kCompute, SavedByFit(cycle, times, job.peaks));
      if (i == 0) finding.measured += taken / static_cast<double>(host.cycles.size());
    }
  }
  finding.certain = finding.measured;
  return {};
}

}  // namespace stepscope::diagnosis

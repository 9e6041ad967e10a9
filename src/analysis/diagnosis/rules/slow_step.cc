#include <algorithm>
#include <map>

#include "analysis/common/rows.h"
#include "analysis/diagnosis/rule.h"
#include "base/statistics.h"

namespace stepscope::diagnosis {
namespace {

constexpr size_t kFewestCycles = 3;  // With fewer, the median does not say which is the odd one.
constexpr double kSlowExcess = 0.3;  // A cycle is slow if it is this much longer than the median.
// With no known cause, a slow cycle must also be this many median deviations from the median.
constexpr double kOutlierDeviations = 6;
// A cause must account for this share of a slow cycle's excess time.
constexpr double kCauseShare = 0.5;
// A slow cycle is a stall if the devices wait for the host in this share of its excess time.
constexpr double kStallShare = 0.7;
// A range blocks the devices if they are idle for this share of it.
constexpr double kBlockingShare = 0.8;
// A range idles a cycle if the devices are idle in it for this share of the median cycle.
constexpr double kIdlingShare = 0.1;

struct Outlier {
  const HostFacts* host;
  const Cycle* cycle;
  double excess;
  std::string cause;  // Empty if it ran the same work as the others.
  bool idle;          // Whether it is a stall.
};

template <typename Value>
double MedianOver(const HostFacts& host, Value value_of) {
  return *Median(Collect(host.cycles, value_of));
}

// Names the outermost range that most cycles lack, because that one is the user's own. Failing
// that, names the innermost range that blocks the devices in this cycle but not in most others.
std::string WhatRanIn(const Cycle& cycle, double excess,
                      const std::map<std::string_view, size_t>& idling_cycles, size_t cycles) {
  for (const NamedTime& named : cycle.named_times) {
    if (named.rare && named.time > excess * kCauseShare) return named.name;
  }
  const NamedTime* innermost = nullptr;
  for (const NamedTime& named : cycle.named_times) {
    const bool stalls = named.idle > excess * kCauseShare &&
                        named.idle > kBlockingShare * named.time &&
                        idling_cycles.at(named.name) * 2 < cycles;
    if (stalls && (innermost == nullptr || named.time < innermost->time)) innermost = &named;
  }
  return innermost ? innermost->name : "";
}

std::vector<Outlier> OutliersOf(const HostFacts& host) {
  const double usual = MedianOver(host, [](const Cycle& c) { return c.parts.Total(); });
  const double spread =
      MedianOver(host, [&](const Cycle& c) { return std::abs(c.parts.Total() - usual); });
  const double usual_flops = MedianOver(host, [](const Cycle& c) { return c.flops; });
  const PartTimes usual_parts = MedianParts(host);
  std::map<std::string_view, size_t> idling_cycles;
  for (const Cycle& cycle : host.cycles) {
    for (const NamedTime& named : cycle.named_times)
      idling_cycles[named.name] += named.idle > usual * kIdlingShare ? 1 : 0;
  }
  std::vector<Outlier> outliers;
  for (const Cycle& cycle : host.cycles) {
    double excess = cycle.parts.Total() - usual;
    if (excess < usual * kSlowExcess) continue;
    std::string cause = WhatRanIn(cycle, excess, idling_cycles, host.cycles.size());
    if (cause.empty() && usual_flops > 0 &&
        cycle.flops / usual_flops - 1 > excess / usual * kCauseShare)
      cause = fmt::format("{:.1f} times the FLOPs", cycle.flops / usual_flops);
    if (cause.empty() && excess < kOutlierDeviations * spread) continue;

    const double stalled =
        cycle.parts[kHostGap] + cycle.parts[kSync] - usual_parts[kHostGap] - usual_parts[kSync];
    // Only the stall itself would be saved, since the rest of the excess may be noise. If hosts
    // usually wait for each other, that wait absorbs a part of the stall.
    const bool is_stall = stalled > kStallShare * excess;
    if (is_stall) excess = usual_parts[kCommunication] > 0 ? std::min(stalled, excess) : stalled;
    outliers.push_back({&host, &cycle, excess, cause, is_stall});
  }
  return outliers;
}

// Unnamed stalls that recur are a habit of the host's code, so host-gap and host-sync report them.
void DropRecurringStalls(std::map<int64_t, Outlier>& by_step) {
  const auto is_bare_stall = [](const Outlier& o) { return o.cause.empty() && o.idle; };
  std::map<const HostFacts*, int> stalls;
  for (const auto& [number, outlier] : by_step)
    stalls[outlier.host] += is_bare_stall(outlier) ? 1 : 0;
  std::erase_if(by_step, [&](const auto& entry) {
    return is_bare_stall(entry.second) && stalls[entry.second.host] > 1;
  });
}

void ClaimSteps(HostFacts& host, const std::map<int64_t, Outlier>& by_step) {
  const PartTimes usual = MedianParts(host);
  for (Cycle& cycle : host.cycles) {
    for (size_t part = 0; by_step.contains(cycle.number) && part < kParts; ++part)
      cycle.parts[part] = std::min(cycle.parts[part], usual[part]);
  }
}

void AddFinding(JobFacts& job, const std::vector<Outlier>& outliers, double cost) {
  const Outlier& worst = *std::ranges::max_element(outliers, {}, &Outlier::excess);
  const std::string others =
      outliers.size() > 1
          ? fmt::format(" {} of {} steps are like it.", outliers.size(), worst.host->cycles.size())
          : "";
  const std::string lead =
      fmt::format("Step {} on {} took {} longer than usual, which is {} a step",
                  worst.cycle->number, worst.host->host, FormatMs(worst.excess), FormatMs(cost));
  Finding& finding = job.Add(cost, *worst.host, *worst.cycle, {.subject = worst.cause});
  if (worst.cause.empty()) {
    finding.high = false;
    finding.subject = fmt::format("step {}", worst.cycle->number);
    finding.evidence =
        fmt::format("{}. It ran the same work as the others{}.{}", lead,
                    worst.idle ? ", and the devices were idle for that time" : "", others);
    finding.advice =
        worst.idle
            ? "It may be the machine. If the job saves or collects garbage then, annotate that "
              "code to confirm it."
            : "That is the machine's noise. If it recurs, look for other jobs or throttling.";
  } else {
    finding.evidence =
        fmt::format("{}: unlike the others, it ran {}.{}", lead, worst.cause, others);
    finding.advice =
        !worst.idle
            ? "Run that less often, or even out the steps' work."
            : ByFramework(*worst.host, {"Run it less often or in the background; for a checkpoint, "
                                        "use Orbax's AsyncCheckpointer.",
                                        "Run it less often or in the background; for a checkpoint, "
                                        "use torch.distributed.checkpoint.async_save.",
                                        "Run it less often or in the background; for a checkpoint, "
                                        "set enable_async in CheckpointOptions.",
                                        "Run it less often, or in the background."});
    if (worst.cause == kEvaluation) {
      finding.advice = worst.idle ? "Devices mostly wait for its loader: give that one workers "
                                    "too, or evaluate less often."
                                  : "Evaluate less often, or on fewer batches.";
    }
    finding.advice += " The cost holds if it is as frequent outside this capture.";
  }
}

}  // namespace

Unchecked FindSlowStep(JobFacts& job) {
  // A step that is slow on one host is slow on those that wait for it, and counts once.
  std::map<int64_t, Outlier> by_step;
  size_t cycles = 0;
  for (HostFacts& host : job.hosts) {
    if (host.cycles.size() < kFewestCycles) continue;
    cycles = std::max(cycles, host.cycles.size());
    for (const Outlier& outlier : OutliersOf(host)) {
      const auto rank = [](const Outlier& o) {
        return std::tuple(!o.cause.empty(), o.idle, o.excess);
      };
      Outlier& kept = by_step.try_emplace(outlier.cycle->number, outlier).first->second;
      if (rank(outlier) > rank(kept)) kept = outlier;
    }
  }
  if (cycles == 0) return "it takes three steady steps";
  DropRecurringStalls(by_step);
  for (HostFacts& host : job.hosts) ClaimSteps(host, by_step);
  std::map<std::string, std::vector<Outlier>> by_cause;
  for (const auto& [number, outlier] : by_step)
    by_cause[outlier.cause.ends_with(" FLOPs") ? "FLOPs" : outlier.cause].push_back(outlier);
  for (const auto& [cause, outliers] : by_cause) {
    double cost = 0;
    for (const Outlier& outlier : outliers) cost += outlier.excess / static_cast<double>(cycles);
    if (cause.empty() ? job.IsNotable(cost) : cost >= job.mean_cycle * kRareEventShare)
      AddFinding(job, outliers, cost);
  }
  return {};
}

}  // namespace stepscope::diagnosis

#include <algorithm>
#include <map>

#include "analysis/diagnosis/rule.h"
#include "base/statistics.h"

namespace stepscope::diagnosis {
namespace {

constexpr size_t kFewestCycles = 3;

struct Outlier {
  const HostFacts* host;
  const Cycle* cycle;
  double excess;
  std::string cause;  // Empty if it ran the same work as the others.
  bool idle;
};

template <typename Value>
double MedianOver(const HostFacts& host, Value value_of) {
  std::vector<double> values(host.cycles.size());
  std::transform(host.cycles.begin(), host.cycles.end(), values.begin(), value_of);
  return *Median(std::move(values));
}

// A range that most steps lack, or else one that held the devices up in this step alone. The first
// is named by its outermost, which is the user's own.
std::string WhatRanIn(const Cycle& cycle, double excess,
                      const std::map<std::string_view, size_t>& idling_cycles, size_t cycles) {
  for (const Occupant& occupant : cycle.occupants) {
    if (occupant.rare && occupant.time > excess / 2) return occupant.name;
  }
  const Occupant* innermost = nullptr;
  for (const Occupant& occupant : cycle.occupants) {
    const bool stalls = occupant.idle > excess / 2 && occupant.idle > 0.8 * occupant.time &&
                        idling_cycles.at(occupant.name) * 2 < cycles;
    if (stalls && (innermost == nullptr || occupant.time < innermost->time)) innermost = &occupant;
  }
  return innermost ? innermost->name : "";
}

Ledger UsualParts(const HostFacts& host) {
  Ledger usual{};
  for (size_t part = 0; part < kParts; ++part)
    usual[part] = MedianOver(host, [&](const Cycle& c) { return c.parts[part]; });
  return usual;
}

std::vector<Outlier> OutliersOf(const HostFacts& host) {
  constexpr double kDeviationsOfTheMedian = 6;
  const double usual = MedianOver(host, [](const Cycle& c) { return c.parts.Total(); });
  const double spread =
      MedianOver(host, [&](const Cycle& c) { return std::abs(c.parts.Total() - usual); });
  const double usual_flops = MedianOver(host, [](const Cycle& c) { return c.flops; });
  const Ledger usual_parts = UsualParts(host);
  std::map<std::string_view, size_t> idling_cycles;
  for (const Cycle& cycle : host.cycles) {
    for (const Occupant& occupant : cycle.occupants)
      idling_cycles[occupant.name] += occupant.idle > usual / 10 ? 1 : 0;
  }
  std::vector<Outlier> outliers;
  for (const Cycle& cycle : host.cycles) {
    double excess = cycle.parts.Total() - usual;
    if (excess < usual * 0.3) continue;
    std::string cause = WhatRanIn(cycle, excess, idling_cycles, host.cycles.size());
    if (cause.empty() && usual_flops > 0 && cycle.flops / usual_flops - 1 > excess / usual / 2)
      cause = fmt::format("{:.1f} times the FLOPs", cycle.flops / usual_flops);
    if (cause.empty() && excess < kDeviationsOfTheMedian * spread) continue;

    const double stalled =
        cycle.parts[kGap] + cycle.parts[kSync] - usual_parts[kGap] - usual_parts[kSync];
    // The stall is what would be saved; the rest of the excess may be the machine's.
    // Among hosts, time usually spent waiting for the others absorbs a part of it.
    if (stalled > 0.7 * excess)
      excess = usual_parts[kCommunication] > 0 ? std::min(stalled, excess) : stalled;
    outliers.push_back({&host, &cycle, excess, cause, stalled > 0.7 * excess});
  }
  return outliers;
}

// Stalls that recur are the host's own doing, and are left to the rules for that.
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
  const Ledger usual = UsualParts(host);
  for (Cycle& cycle : host.cycles) {
    for (size_t part = 0; by_step.contains(cycle.number) && part < kParts; ++part)
      cycle.parts[part] = std::min(cycle.parts[part], usual[part]);
  }
}

Finding Report(const Case& in, const std::vector<Outlier>& outliers, double cost) {
  const Outlier& worst = *std::max_element(outliers.begin(), outliers.end(),
                                           [](auto& a, auto& b) { return a.excess < b.excess; });
  const std::string others =
      outliers.size() > 1
          ? fmt::format(" {} of {} steps are like it.", outliers.size(), worst.host->cycles.size())
          : "";
  const std::string lead =
      fmt::format("Step {} on {} took {} longer than usual, which is {} a step",
                  worst.cycle->number, worst.host->host, FormatMs(worst.excess), FormatMs(cost));
  Finding finding{.high = in.IsHigh(cost), .cost = cost, .subject = worst.cause};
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
  finding.PointAt(*worst.host, *worst.cycle);
  return finding;
}

}  // namespace

Unchecked FindSlowStep(Case& in) {
  // A step that is slow on one host is slow on those that wait for it, and counts once.
  std::map<int64_t, Outlier> by_step;
  size_t cycles = 0;
  for (HostFacts& host : in.hosts) {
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
  for (HostFacts& host : in.hosts) ClaimSteps(host, by_step);
  std::map<std::string, std::vector<Outlier>> by_cause;
  for (const auto& [number, outlier] : by_step)
    by_cause[outlier.cause.ends_with(" FLOPs") ? "FLOPs" : outlier.cause].push_back(outlier);
  for (const auto& [cause, outliers] : by_cause) {
    double cost = 0;
    for (const Outlier& outlier : outliers) cost += outlier.excess / static_cast<double>(cycles);
    if (cause.empty() ? in.IsNotable(cost) : cost >= in.cycle / 100)
      in.findings.push_back(Report(in, outliers, cost));
  }
  return {};
}

}  // namespace stepscope::diagnosis

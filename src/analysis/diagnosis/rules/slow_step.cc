#include <algorithm>
#include <map>

#include "analysis/common/rows.h"
#include "analysis/diagnosis/rule.h"
#include "analysis/diagnosis/rules/host_advice.h"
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
  bool idle;  // Whether it is a stall.
  // What to blame, and what to say of it. Both are empty if it ran the same work as the others.
  std::string cause;
  std::string story;
};

using Peers = std::vector<const Cycle*>;

// A server's step is compared only with those that had about as much to do.
uint64_t PeerKey(const Cycle& cycle) {
  if (!cycle.batch) return 0;
  const auto size = [](std::optional<int64_t> count) {
    constexpr double kClassesInDoubling = 4;
    return std::lround(kClassesInDoubling * std::log2(1 + static_cast<double>(count.value_or(0))));
  };
  const Batch& batch = *cycle.batch;
  return HashOf(size(batch.requests), size(batch.tokens), size(batch.kv_tokens),
                size(batch.graph_size),
                size(std::llround(std::sqrt(std::max(0.0, batch.scores.value_or(0))))),
                batch.replays_graph ? 1 : 0);
}

std::map<uint64_t, Peers> PeersOf(const HostFacts& host) {
  std::map<uint64_t, Peers> peers;
  for (const Cycle& cycle : host.cycles) peers[PeerKey(cycle)].push_back(&cycle);
  return peers;
}

template <typename Value>
double MedianOver(const Peers& cycles, Value value_of) {
  return *Median(Collect(cycles, [&](const Cycle* cycle) { return value_of(*cycle); }));
}

// The time that a host waits for others is their doing, and is judged on them.
double OwnTime(const Cycle& cycle) { return cycle.parts.Total() - cycle.parts[kWaiting]; }

double FlopsOf(const Cycle& cycle) { return cycle.devices[0].work.flops; }

// Names the outermost range that most cycles lack, because that one is the user's own. Failing
// that, names the innermost range that blocks the devices in this cycle but not in most others.
void NameRange(const std::map<std::string_view, size_t>& idling_cycles, Outlier& outlier) {
  const size_t cycles = outlier.host->cycles.size();
  const NamedTime* innermost = nullptr;
  for (const NamedTime& named : outlier.cycle->named_times) {
    if (named.cycles * 2 <= cycles && named.time > outlier.excess * kCauseShare) {
      outlier.cause = named.name;
      outlier.story =
          fmt::format("It spent {} in {}, which {} of {} steps run{}.", FormatMs(named.time),
                      named.name, named.cycles, cycles, named.cycles == 1 ? "s" : "");
      return;
    }
    const bool stalls = named.idle > outlier.excess * kCauseShare &&
                        named.idle > kBlockingShare * named.time &&
                        idling_cycles.at(named.name) * 2 < cycles;
    if (stalls && (innermost == nullptr || named.time < innermost->time)) innermost = &named;
  }
  if (innermost == nullptr) return;
  outlier.cause = innermost->name;
  outlier.story = fmt::format("Its devices waited {} for {}, which most steps get through quickly.",
                              FormatMs(innermost->idle), innermost->name);
}

void AddOutliers(const HostFacts& host, const Peers& peers, std::vector<Outlier>& outliers) {
  const double whole = MedianOver(peers, [](const Cycle& c) { return c.parts.Total(); });
  const double usual = MedianOver(peers, OwnTime);
  const double spread =
      MedianOver(peers, [&](const Cycle& c) { return std::abs(OwnTime(c) - usual); });
  const double usual_flops = MedianOver(peers, FlopsOf);
  const PartTimes usual_parts = MedianParts(peers);
  std::map<std::string_view, size_t> idling_cycles;
  for (const Cycle* cycle : peers) {
    for (const NamedTime& named : cycle->named_times)
      idling_cycles[named.name] += named.idle > usual * kIdlingShare ? 1 : 0;
  }
  for (const Cycle* peer : peers) {
    const Cycle& cycle = *peer;
    Outlier outlier{&host, &cycle, OwnTime(cycle) - usual};
    if (outlier.excess < whole * kSlowExcess) continue;
    const double stalled =
        cycle.parts[kHostGap] + cycle.parts[kSync] - usual_parts[kHostGap] - usual_parts[kSync];
    outlier.idle = stalled > kStallShare * outlier.excess;
    // Its requests may just have been longer.
    if (cycle.batch && !cycle.batch->kv_tokens && !outlier.idle) continue;
    // Where batches vary, so do the ranges that a step runs.
    if (!cycle.batch || outlier.idle) NameRange(idling_cycles, outlier);
    if (outlier.cause.empty() && usual_flops > 0 &&
        FlopsOf(cycle) / usual_flops - 1 > outlier.excess / usual * kCauseShare) {
      outlier.cause = fmt::format("{:.1f} times the FLOPs", FlopsOf(cycle) / usual_flops);
      outlier.story = fmt::format("It ran {} of the others.", outlier.cause);
    }
    if (outlier.cause.empty() && outlier.excess < kOutlierDeviations * spread) continue;
    // Only the stall itself would be saved, since the rest of the excess may be noise.
    if (outlier.idle) outlier.excess = stalled;
    outliers.push_back(outlier);
  }
}

std::vector<Outlier> OutliersOf(const HostFacts& host) {
  std::vector<Outlier> outliers;
  for (const auto& [key, peers] : PeersOf(host)) {
    if (peers.size() >= kFewestCycles) AddOutliers(host, peers, outliers);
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

// Makes the steps like the usual one, on every host.
void ClaimSteps(JobFacts& job, const std::vector<std::map<uint64_t, PartTimes>>& usual,
                const std::vector<Outlier>& outliers) {
  std::map<int64_t, bool> stalls;
  for (const Outlier& outlier : outliers) stalls[outlier.cycle->number] = outlier.idle;
  for (size_t host = 0; host < job.hosts.size(); ++host) {
    for (Cycle& cycle : job.hosts[host].cycles) {
      const bool* is_stall = Find(stalls, cycle.number);
      for (size_t i = 0; is_stall != nullptr && i < kParts; ++i) {
        const auto part = static_cast<Part>(i);
        if (!*is_stall || part != kCompute)
          job.Take(host, cycle, part, cycle.parts[part] - usual[host].at(PeerKey(cycle))[part]);
      }
    }
  }
}

void AddFinding(JobFacts& job, const std::vector<Outlier>& outliers, double cost) {
  const Outlier& worst = *std::ranges::max_element(outliers, {}, &Outlier::excess);
  const HostFacts& host = *worst.host;
  Finding& finding = job.Add(
      cost, host, *worst.cycle,
      {.subject = worst.cause,
       .measurements = {{"longest_excess_ms", worst.excess},
                        {"slow_steps", static_cast<double>(outliers.size()), Unit::kInteger},
                        {"steps", static_cast<double>(host.cycles.size()), Unit::kInteger}}});
  std::string story = worst.story;
  HostTime time = DescribeHostTime(host, {worst.cycle, 1}, kParts);
  if (worst.cause == kEvaluation) {
    finding.advice = worst.idle
                         ? "Devices mostly wait for its loader: give that one workers too, or "
                           "evaluate less often."
                         : "Evaluate less often, or on fewer batches.";
  } else if (worst.idle) {
    if (story.empty())
      story = fmt::format("Its devices waited that long for the host{}.", time.where);
    if (worst.cause.empty() && time.mostly) finding.subject = time.subject->text;
    time.mostly = !finding.subject.empty();
    finding.advice = AdviseOnHostTime(host, time, /*rare=*/true);
  } else if (!story.empty()) {
    finding.advice = "Run that less often, or even out the steps' work.";
  } else {
    // Nothing in the job explains it, so no change to the job is sure to help.
    finding.certain = 0;
    story = "It ran nothing that the others did not, and its devices did not wait for the host.";
    finding.advice = "If that recurs, look for other jobs on the machine, or for throttling.";
  }
  if (finding.subject.empty()) finding.subject = fmt::format("step {}", worst.cycle->number);
  if (finding.certain > 0) finding.advice += kFrequencyDoubt;
  finding.evidence = fmt::format("Step {} on {} took {} longer than usual. {} ",
                                 worst.cycle->number, host.host, FormatMs(worst.excess), story);
  finding.evidence +=
      outliers.size() == 1
          ? fmt::format("Over {} steps, that is {}.", host.cycles.size(), job.PerStep(cost))
          : fmt::format("{} of {} steps are like it, which is {}.", outliers.size(),
                        host.cycles.size(), job.PerStep(cost));
}

}  // namespace

Doubt FindSlowStep(JobFacts& job) {
  // A step that is slow on several hosts counts once.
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
  if (cycles == 0) return {"it takes three steady steps"};
  DropRecurringStalls(by_step);
  std::map<std::pair<std::string, bool>, std::vector<Outlier>> by_cause;
  for (const auto& [number, outlier] : by_step) {
    by_cause[{outlier.cause.ends_with(" FLOPs") ? "FLOPs" : outlier.cause,
              outlier.cause.empty() && outlier.idle}]
        .push_back(outlier);
  }
  const auto usual = Collect(job.hosts, [](const HostFacts& host) {
    std::map<uint64_t, PartTimes> medians;
    for (const auto& [key, peers] : PeersOf(host)) medians[key] = MedianParts(peers);
    return medians;
  });
  for (const auto& [cause, outliers] : by_cause) {
    double cost = 0;
    for (const Outlier& outlier : outliers) cost += outlier.excess / static_cast<double>(cycles);
    job.fix = nullptr;
    if (job.IsNotable(cost) || (!cause.first.empty() && cost >= job.mean_cycle * kRareEventShare))
      AddFinding(job, outliers, cost);
    ClaimSteps(job, usual, outliers);
  }
  return {};
}

}  // namespace stepscope::diagnosis

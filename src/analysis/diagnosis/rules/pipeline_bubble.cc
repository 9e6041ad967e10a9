#include "analysis/diagnosis/rule.h"

namespace stepscope::diagnosis {
namespace {

struct Stage {
  size_t host = 0;
  size_t device = 0;
  double waiting = 0;  // In the mean cycle.
};

std::vector<Stage> StagesOf(const JobFacts& job) {
  std::vector<Stage> stages;
  for (size_t host = 0; host < job.hosts.size(); ++host) {
    const std::vector<Cycle>& cycles = job.hosts[host].cycles;
    for (size_t device = 0; device < job.hosts[host].devices.size(); ++device) {
      Stage& stage = stages.emplace_back(Stage{host, device});
      for (const Cycle& cycle : cycles)
        stage.waiting += cycle.devices[device].parts[kWaiting] / static_cast<double>(cycles.size());
    }
  }
  return stages;
}

}  // namespace

// While a pipeline fills and drains, every stage waits. What only some stages wait beyond that is
// the time that another stage takes too long, and is left to the rule for stragglers.
Doubt FindPipelineBubble(JobFacts& job) {
  double in_pairs = 0;
  double in_all = 0;
  double transfers = 0;
  double untold = 0;  // The time of sends and receives that cannot be split.
  for (const CycleArrival& at : job.arrivals) {
    const Picos exposed = job.ArrivalOf(at).exposed;
    const Picos wait = std::min(exposed, job.MatchOf(at).wait);
    const HostFacts& host = job.hosts[at.host];
    const auto count =
        static_cast<double>(host.cycles.size() * host.devices.size() * job.hosts.size());
    in_all += ToMs(wait) / count;
    if (!job.ChannelOf(at).is_pair()) continue;
    in_pairs += ToMs(wait) / count;
    transfers += ToMs(exposed - wait) / count;
    untold += job.MembersOf(at) == 1 && !job.ChannelOf(at).bytes ? ToMs(exposed) / count : 0;
  }
  const std::vector<Stage> stages = StagesOf(job);
  const Stage least = std::ranges::min(stages, {}, &Stage::waiting);
  const Stage most = std::ranges::max(stages, {}, &Stage::waiting);
  if (in_pairs < in_all / 2 || !job.IsNotable(least.waiting))
    return {job.IsNotable(untold) ? "sends and receives have neither their peers nor sizes" : ""};

  const std::string name = job.NameOf(most.host, most.device);
  std::string evidence =
      stages.size() == 1
          ? fmt::format("{} waits {} in sends and receives, beyond its quickest of the same size",
                        name, job.PerStep(least.waiting))
          : fmt::format(
                "Every stage waits at least {} for a neighbour to send or receive, and {} waits {}",
                job.PerStep(least.waiting), name, FormatMs(most.waiting));
  evidence += fmt::format(". The transfers themselves take {}.", FormatMs(transfers));
  const HostFacts& host = job.hosts[most.host];
  Finding& finding = job.Add(
      least.waiting, host, *CostOn(host, kWaiting).worst,
      {name,
       evidence,
       "Use more micro-batches, or an interleaved or zero-bubble schedule. A faster link would "
       "not shorten these waits.",
       {{"least_wait_ms", least.waiting},
        {"most_wait_ms", most.waiting},
        {"transfers_ms", transfers}}});
  finding.fix.change.frees_pairs = true;
  for (const Stage& stage : stages) {
    for (Cycle& cycle : job.hosts[stage.host].cycles) {
      job.TakeFromDevice(
          stage.host, cycle, stage.device, kWaiting,
          cycle.devices[stage.device].parts[kWaiting] * least.waiting / stage.waiting);
    }
  }
  return {};
}

}  // namespace stepscope::diagnosis

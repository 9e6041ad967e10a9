#include <algorithm>

#include "analysis/diagnosis/rule.h"
#include "base/statistics.h"

namespace stepscope::diagnosis {
namespace {

// A host is blamed, and not just one of its devices, if it has this share of that device's cost.
constexpr double kWholeHostShare = 0.6;
// One step gives no standard error, so the error is taken to be this share of the wait.
constexpr double kSingleStepError = 0.25;
// A wait is steady if its mean is this many standard errors above zero.
constexpr double kSteadyErrors = 3;
// An unsteady wait needs this many stalls of this share of a cycle, and a cause that is this much
// on the host. Anything less may be noise.
constexpr int kFewestStalls = 2;
constexpr double kStallShare = 0.25;
constexpr double kOnHostShare = 0.7;
// Processes on a CPU compete for cores, which alone can add this share to one's compute time.
constexpr double kCpuContention = 0.5;

// A host, or one of its devices. The member that reaches collectives last spends the least time in
// them. Only durations are compared, so the hosts' clocks need not agree.
struct Member {
  size_t host;
  std::optional<size_t> device;
};

using Steps = std::vector<std::vector<Cycle*>>;

PartTimes& TimesOf(const std::vector<Cycle*>& step, Member member) {
  Cycle& cycle = *step[member.host];
  return member.device ? cycle.by_device[*member.device] : cycle.parts;
}

struct Candidate {
  Member member;
  std::vector<Member> rest;
  std::vector<double> waits;  // For each step, how long the median other member waits for it.
  double cost = 0;
  double error = 0;  // The standard error of the cost.
  // Set by CompareWithOthers.
  std::vector<PartTimes> others;  // By step: the median of the other members.
  PartTimes excess{};             // Its mean time beyond the others'.
};

std::vector<double> MediansByStep(const Steps& steps, const std::vector<Member>& members,
                                  size_t part) {
  std::vector<double> medians;
  std::vector<double> values(members.size());
  for (const std::vector<Cycle*>& step : steps) {
    for (size_t i = 0; i < members.size(); ++i) values[i] = TimesOf(step, members[i])[part];
    medians.push_back(MedianInPlace(values));
  }
  return medians;
}

Candidate LastToArrive(const Steps& steps, const std::vector<Member>& members) {
  std::vector<double> totals(members.size());
  for (const std::vector<Cycle*>& step : steps) {
    for (size_t i = 0; i < members.size(); ++i)
      totals[i] += TimesOf(step, members[i])[kCommunication];
  }
  const size_t last = std::ranges::min_element(totals) - totals.begin();
  Candidate candidate{members[last], members};
  candidate.rest.erase(candidate.rest.begin() + static_cast<ptrdiff_t>(last));
  candidate.waits = MediansByStep(steps, candidate.rest, kCommunication);
  for (size_t i = 0; i < steps.size(); ++i)
    candidate.waits[i] -= TimesOf(steps[i], candidate.member)[kCommunication];
  candidate.cost = Mean(candidate.waits);
  candidate.error = Deviation(candidate.waits).value_or(candidate.cost * kSingleStepError) /
                    std::sqrt(static_cast<double>(steps.size()));
  return candidate;
}

void CompareWithOthers(const Steps& steps, Candidate& candidate) {
  candidate.others.resize(steps.size());
  for (size_t part = 0; part < kParts; ++part) {
    const std::vector<double> medians = MediansByStep(steps, candidate.rest, part);
    for (size_t i = 0; i < steps.size(); ++i) {
      candidate.others[i][part] = medians[i];
      candidate.excess[part] += (TimesOf(steps[i], candidate.member)[part] - medians[i]) /
                                static_cast<double>(steps.size());
    }
  }
}

// A straggler is late in step after step, or now and then by a stall on its host. It must also
// spend most of that time on something else, unlike a member that simply communicates less.
bool IsConvincing(const JobFacts& job, const Candidate& candidate) {
  const PartTimes& excess = candidate.excess;
  const double on_host = excess[kInput] + excess[kSync] + excess[kHostGap];
  const auto stalls = std::ranges::count_if(
      candidate.waits, [&](double wait) { return wait > job.mean_cycle * kStallShare; });
  const bool recurs = candidate.cost > kSteadyErrors * candidate.error ||
                      (stalls >= kFewestStalls && on_host > kOnHostShare * candidate.cost);
  const double accounted =
      on_host + excess[kCompute] + excess[kCopy] + excess[kLaunch] + excess[kUnexplained];

  const bool shares_cores =
      job.hosts[0].device_kind == DeviceKind::kCpu && on_host < candidate.cost / 2;
  const double usual_compute = candidate.others[0][kCompute];
  return recurs && accounted > candidate.cost / 2 &&
         (!shares_cores || excess[kCompute] > usual_compute * kCpuContention);
}

// Says what the straggler does while the others wait, and what to try.
std::pair<std::string, std::string> ExplainDelay(const HostFacts& host,
                                                 const Candidate& candidate) {
  const PartTimes& excess = candidate.excess;
  const auto part = static_cast<Part>(std::ranges::max_element(excess) - excess.begin());
  const std::string time = FormatMs(excess[part]);
  if (part == kInput)
    return {fmt::format("waits {} longer for {}", time,
                        host.loader.empty() ? "its input" : host.loader),
            "Check its loader, its shard of the data and its storage."};
  if (part == kCompute || part == kCopy) {
    return {fmt::format("{} for {} longer", part == kCopy ? "copies" : "computes", time),
            "If it has the same work as the others, check its clocks, power and temperature, or "
            "replace it. If not, balance the shards."};
  }
  if (part == kSync)
    return {fmt::format("is idle {} longer after {}", time, host.read),
            "Move what it alone reads back and logs to a background thread."};
  if (part != kHostGap)
    return {fmt::format("is idle {} longer between launches", time),
            "Check that its process has cores of its own, near its devices."};
  const std::string range = RangeCovering(host, excess[part]);
  if (range.empty())
    return {fmt::format("is idle {} longer, in host code that has no annotation", time),
            "Look for work that only it does, such as logging or loading, and annotate that code "
            "to see which."};
  return {fmt::format("is idle {} longer in {}", time, range),
          "Share that work out, or move it to a background thread."};
}

// Takes the wait out of every host's cycles: out of what the straggler did meanwhile, and out of
// the others' collectives or, if they were late too, their own delay.
void Claim(const Steps& steps, const Candidate& candidate) {
  for (size_t i = 0; i < steps.size(); ++i) {
    const PartTimes late = TimesOf(steps[i], candidate.member);
    PartTimes least = candidate.others[i];
    least[kCommunication] = late[kCommunication];
    for (Cycle* cycle : steps[i]) {
      double left = std::max(0.0, candidate.waits[i]);
      for (const PartTimes& floor : {least, PartTimes{}}) {
        for (const Part part :
             {kCommunication, kInput, kSync, kHostGap, kLaunch, kCopy, kCompute, kUnexplained}) {
          const double kept = part == kCommunication ? least[part] : floor[part];
          const double taken = std::clamp(cycle->parts[part] - kept, 0.0, left);
          cycle->parts[part] -= taken;
          left -= taken;
        }
      }
    }
  }
}

}  // namespace

Unchecked FindStraggler(JobFacts& job) {
  std::vector<Member> hosts;
  std::vector<Member> devices;
  for (size_t host = 0; host < job.hosts.size(); ++host) {
    hosts.push_back({host});
    for (size_t device = 0; device < job.hosts[host].devices.size(); ++device)
      devices.push_back({host, device});
  }
  if (job.LargestCost(kCommunication).mean == 0) return {};
  if (devices.size() < 2) return "only one device of the job is in the capture";
  const Steps steps = job.SharedCycles();
  if (steps.empty()) return "the hosts have no steady step in common";
  Candidate candidate = LastToArrive(steps, devices);
  if (hosts.size() > 1) {
    Candidate host = LastToArrive(steps, hosts);
    if (host.cost > kWholeHostShare * candidate.cost) candidate = std::move(host);
  }
  if (!job.IsNotable(candidate.cost)) return {};
  CompareWithOthers(steps, candidate);
  if (!IsConvincing(job, candidate)) return {};
  const HostFacts& host = job.hosts[candidate.member.host];
  const std::string name = candidate.member.device
                               ? host.host + ' ' + host.devices[*candidate.member.device]
                               : host.host;
  const auto [doing, advice] = ExplainDelay(host, candidate);
  const std::string evidence =
      fmt::format("The others wait {} a step in collectives for {}, which {}.",
                  FormatMs(candidate.cost), name, doing);
  const auto& worst = steps[std::ranges::max_element(candidate.waits) - candidate.waits.begin()];
  Finding& finding =
      job.Add(candidate.cost, host, *worst[candidate.member.host], {name, evidence, advice});
  finding.high = job.IsHigh(candidate.cost - candidate.error);
  Claim(steps, candidate);
  return {};
}

}  // namespace stepscope::diagnosis

#include <algorithm>

#include "analysis/diagnosis/rule.h"
#include "base/statistics.h"

namespace stepscope::diagnosis {
namespace {

// Members meet in collectives, so the one that arrives last spends the least time in them. Only
// durations are compared, and clocks play no part.
struct Member {
  size_t host;
  std::optional<size_t> device;
};

using Steps = std::vector<std::vector<Cycle*>>;

Ledger& LedgerOf(const std::vector<Cycle*>& step, Member member) {
  Cycle& cycle = *step[member.host];
  return member.device ? cycle.by_device[*member.device] : cycle.parts;
}

struct Suspect {
  Member member;
  std::vector<Member> rest;
  std::vector<double> waits;
  double cost = 0;
  double error = 0;
  // Set by CompareWithOthers.
  std::vector<Ledger> others;  // By step: the median of the other members.
  Ledger excess{};             // Its mean time beyond the others'.
};

std::vector<double> MediansByStep(const Steps& steps, const std::vector<Member>& members,
                                  size_t part) {
  std::vector<double> medians;
  std::vector<double> values(members.size());
  for (const std::vector<Cycle*>& step : steps) {
    for (size_t i = 0; i < members.size(); ++i) values[i] = LedgerOf(step, members[i])[part];
    medians.push_back(MedianInPlace(values));
  }
  return medians;
}

Suspect LastToArrive(const Steps& steps, const std::vector<Member>& members) {
  std::vector<double> totals(members.size());
  for (const std::vector<Cycle*>& step : steps) {
    for (size_t i = 0; i < members.size(); ++i)
      totals[i] += LedgerOf(step, members[i])[kCommunication];
  }
  const size_t last = std::min_element(totals.begin(), totals.end()) - totals.begin();
  Suspect suspect{members[last], members};
  suspect.rest.erase(suspect.rest.begin() + static_cast<ptrdiff_t>(last));
  suspect.waits = MediansByStep(steps, suspect.rest, kCommunication);
  for (size_t i = 0; i < steps.size(); ++i)
    suspect.waits[i] -= LedgerOf(steps[i], suspect.member)[kCommunication];
  suspect.cost = Mean(suspect.waits);
  suspect.error = Deviation(suspect.waits).value_or(suspect.cost / 4) /
                  std::sqrt(static_cast<double>(steps.size()));
  return suspect;
}

void CompareWithOthers(const Steps& steps, Suspect& suspect) {
  suspect.others.resize(steps.size());
  for (size_t part = 0; part < kParts; ++part) {
    const std::vector<double> medians = MediansByStep(steps, suspect.rest, part);
    for (size_t i = 0; i < steps.size(); ++i) {
      suspect.others[i][part] = medians[i];
      suspect.excess[part] += (LedgerOf(steps[i], suspect.member)[part] - medians[i]) /
                              static_cast<double>(steps.size());
    }
  }
}

// It is late step after step, or now and then by a stall on its host. And it spends that time on
// something: a member that merely communicates less does not.
bool IsConvincing(const Case& in, const Suspect& suspect) {
  const Ledger& excess = suspect.excess;
  const double on_host = excess[kInput] + excess[kSync] + excess[kGap];
  const auto stalls = std::count_if(suspect.waits.begin(), suspect.waits.end(),
                                    [&](double wait) { return wait > in.cycle / 4; });
  const bool recurs =
      suspect.cost > 3 * suspect.error || (stalls >= 2 && on_host > 0.7 * suspect.cost);
  const double accounted =
      on_host + excess[kCompute] + excess[kCopy] + excess[kLaunch] + excess[kRest];
  // Devices and processes on a CPU take each other's cores, which makes one compute for longer.
  const bool shares_cores =
      in.hosts[0].device_kind == DeviceKind::kCpu && on_host < suspect.cost / 2;
  const double usual_compute = suspect.others[0][kCompute];
  return recurs && accounted > suspect.cost / 2 &&
         (!shares_cores || excess[kCompute] > usual_compute / 2);
}

std::pair<std::string, std::string> Meanwhile(const HostFacts& host, const Suspect& suspect) {
  const Ledger& excess = suspect.excess;
  const auto part =
      static_cast<Part>(std::max_element(excess.begin(), excess.end()) - excess.begin());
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
  if (part != kGap)
    return {fmt::format("is idle {} longer between launches", time),
            "Check that its process has cores of its own, near its devices."};
  const std::string range = BusiestRange(host, excess[part]);
  if (range.empty())
    return {fmt::format("is idle {} longer, in host code that has no annotation", time),
            "Look for work that only it does, such as logging or loading, and annotate that code "
            "to see which."};
  return {fmt::format("is idle {} longer in {}", time, range),
          "Share that work out, or move it to a background thread."};
}

// Every host loses the wait: the suspect from what it did meanwhile, and the others from their
// collectives or, if they were late too, from their own delay.
void Claim(const Steps& steps, const Suspect& suspect) {
  for (size_t i = 0; i < steps.size(); ++i) {
    const Ledger late = LedgerOf(steps[i], suspect.member);
    Ledger least = suspect.others[i];
    least[kCommunication] = late[kCommunication];
    for (Cycle* cycle : steps[i]) {
      double left = std::max(0.0, suspect.waits[i]);
      for (const Ledger& floor : {least, Ledger{}}) {
        for (const Part part :
             {kCommunication, kInput, kSync, kGap, kLaunch, kCopy, kCompute, kRest}) {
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

Unchecked FindStraggler(Case& in) {
  std::vector<Member> hosts;
  std::vector<Member> devices;
  for (size_t host = 0; host < in.hosts.size(); ++host) {
    hosts.push_back({host});
    for (size_t device = 0; device < in.hosts[host].devices.size(); ++device)
      devices.push_back({host, device});
  }
  if (Loss::Largest(in, kCommunication).mean == 0) return {};
  if (devices.size() < 2) return "only one device of the job is in the capture";
  const Steps steps = in.SharedCycles();
  if (steps.empty()) return "the hosts have no steady step in common";
  Suspect suspect = LastToArrive(steps, devices);
  if (hosts.size() > 1) {
    Suspect host = LastToArrive(steps, hosts);
    if (host.cost > 0.6 * suspect.cost) suspect = std::move(host);
  }
  if (!in.IsNotable(suspect.cost)) return {};
  CompareWithOthers(steps, suspect);
  if (!IsConvincing(in, suspect)) return {};
  const HostFacts& host = in.hosts[suspect.member.host];
  const std::string name =
      suspect.member.device ? host.host + ' ' + host.devices[*suspect.member.device] : host.host;
  const auto [doing, advice] = Meanwhile(host, suspect);
  Finding finding{{},
                  in.IsHigh(suspect.cost - suspect.error),
                  suspect.cost,
                  name,
                  fmt::format("The others wait {} a step in collectives for {}, which {}.",
                              FormatMs(suspect.cost), name, doing),
                  advice};
  finding.PointAt(host, *steps[std::max_element(suspect.waits.begin(), suspect.waits.end()) -
                               suspect.waits.begin()][suspect.member.host]);
  in.findings.push_back(finding);
  Claim(steps, suspect);
  return {};
}

}  // namespace stepscope::diagnosis

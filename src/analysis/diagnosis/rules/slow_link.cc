#include <fmt/format.h>

#include <map>
#include <set>

#include "analysis/diagnosis/rule.h"
#include "base/statistics.h"

namespace stepscope::diagnosis {
namespace {

// A transfer is slow if it takes this many times as long as its peers. On a CPU, competing for
// cores alone can double one.
constexpr double kSlowFactor = 2;
constexpr double kSlowFactorOnCpu = 4;
constexpr size_t kMostNamed = 4;

// Collectives of one kind, size and width can be compared.
using Message = std::tuple<std::string_view, double, uint32_t>;

// The executions of one collective of a step, among the same members.
struct Series {
  std::vector<const CycleArrival*> arrivals;  // Of all members.
  std::vector<double> transfers;
  bool complete = true;  // The capture has all of its members.
  double usual = 0;
};

// A collective's members, and its place among theirs of the same message in a step.
using SeriesKey = std::pair<uint64_t, size_t>;

uint64_t MembersKey(const JobFacts& job, const CycleArrival& at,
                    HashMap<uint32_t, uint64_t>& known) {
  const uint32_t rendezvous = job.MatchOf(at).rendezvous;
  if (rendezvous == kNone) return HashOf(job.ChannelOf(at).group);
  const auto [entry, added] = known.try_emplace(rendezvous, HashOf(job.ChannelOf(at).group));
  if (!added) return entry->second;
  for (const auto [host, arrival] : job.matching->rendezvous[rendezvous].members) {
    const graph::HostArrivals& own = job.all_arrivals[host];
    entry.value() += HashOf(host, own.channels[own.arrivals[arrival].channel].device);
  }
  return entry->second;
}

// Where members are missing, a step's first collective may be waiting for them. So only whole
// groups are compared then, and not places in the step.
std::map<Message, std::map<SeriesKey, Series>> GatherSeries(const JobFacts& job) {
  std::map<Message, std::map<SeriesKey, Series>> all;
  HashMap<uint32_t, uint64_t> keys;
  HashMap<uint64_t, size_t> places;
  for (const CycleArrival& at : job.arrivals) {
    const graph::Channel& channel = job.ChannelOf(at);
    const uint32_t size = channel.is_pair() ? 2 : channel.group_size.value_or(0);
    const bool complete = job.MembersOf(at) == size;
    if (!channel.bytes || size < 2 || (!complete && (channel.group.empty() || channel.is_pair())))
      continue;
    const Message message{channel.is_pair() ? std::string_view("send") : channel.kind,
                          *channel.bytes, size};
    const uint64_t members = MembersKey(job, at, keys);
    size_t& place =
        places[HashOf(members, std::get<0>(message), static_cast<uint64_t>(*channel.bytes), at.host,
                      at.device, at.cycle)];
    Series& series = all[message][{members, complete && !channel.is_pair() ? place++ : 0}];
    series.arrivals.push_back(&at);
    series.transfers.push_back(ToMs(job.ArrivalOf(at).busy - job.MatchOf(at).wait));
    series.complete = series.complete && complete;
  }
  return all;
}

struct Slow {
  Message message;
  const Series* series;
  double peers;   // Their usual transfer.
  double excess;  // Exposed, in the mean cycle of one member.
};

double ExposedExcess(const JobFacts& job, const CycleArrival& at, const Slow& slow) {
  const graph::Arrival& arrival = job.ArrivalOf(at);
  const double transfer = ToMs(arrival.busy - job.MatchOf(at).wait);
  return std::min(ToMs(arrival.exposed), transfer * (1 - slow.peers / slow.series->usual));
}

std::string NameMembers(const JobFacts& job, const Series& series) {
  std::set<std::pair<uint32_t, uint32_t>> members;
  for (const CycleArrival* at : series.arrivals) members.emplace(at->host, at->device);
  std::vector<std::string> names;
  for (const auto& [host, device] : members) {
    if (names.size() < kMostNamed) names.push_back(job.NameOf(host, device));
  }
  if (members.size() > names.size())
    names.push_back(fmt::format("{} more", members.size() - names.size()));
  return fmt::format("{}", fmt::join(names, ", "));
}

}  // namespace

Doubt FindSlowLink(JobFacts& job) {
  if (job.arrivals.empty()) return {};
  const double factor =
      job.hosts[0].device_kind == DeviceKind::kCpu ? kSlowFactorOnCpu : kSlowFactor;
  auto all = GatherSeries(job);
  std::vector<Slow> slow;
  std::map<std::pair<uint32_t, uint32_t>, double> lost;  // By member.
  bool compared = false;
  for (auto& [message, by_key] : all) {
    std::vector<double> usual;
    for (auto& [key, series] : by_key)
      usual.push_back(series.usual = MedianInPlace(series.transfers));
    compared = compared || usual.size() > 1;
    const double peers = Percentile(usual, 0.5).value_or(0);
    for (const auto& [key, series] : by_key) {
      if (series.usual <= factor * peers) continue;
      Slow& found = slow.emplace_back(Slow{message, &series, peers});
      for (const CycleArrival* at : series.arrivals) {
        const double excess = ExposedExcess(job, *at, found);
        lost[{at->host, at->device}] +=
            excess / static_cast<double>(job.hosts[at->host].cycles.size());
        found.excess += excess;
      }
    }
  }
  if (!compared) return {"no collective has a peer of the same known size to compare with"};
  if (slow.empty() || !job.IsNotable(lost[KeyOfLargest(lost)])) return {};

  const Slow& worst = *std::ranges::max_element(slow, {}, &Slow::excess);
  const auto [kind, bytes, size] = worst.message;
  const CycleArrival& first = *worst.series->arrivals[0];
  const std::string members = NameMembers(job, *worst.series);
  const auto rate = [&, bytes = bytes](double ms) { return bytes / ms / 1e6; };
  std::string evidence = fmt::format(
      "Once all have arrived, {} of {} on {} takes {}, where others of that size take {}: {:.3g} "
      "GB/s "
      "against {:.3g}.",
      kind, FormatValue(bytes, Unit::kBytes), members, FormatMs(worst.series->usual),
      FormatMs(worst.peers), rate(worst.series->usual), rate(worst.peers));
  if (!worst.series->complete)
    evidence += " It may instead be waiting for members that are not in the capture.";
  Finding& finding = job.Add(
      lost[KeyOfLargest(lost)], job.hosts[first.host], job.hosts[first.host].cycles[first.cycle],
      {members,
       evidence,
       "Test the links between those devices with nccl-tests or its like, and check whether this "
       "group crosses nodes where the others do not.",
       {{"transfer_ms", worst.series->usual},
        {"peers_transfer_ms", worst.peers},
        {"message", bytes, Unit::kBytes}}});
  if (!worst.series->complete) finding.certain = 0;
  finding.fix.removes_claims = false;
  for (const Slow& each : slow) {
    for (const CycleArrival* at : each.series->arrivals) {
      finding.fix.change.hosts[at->host].by_arrival[at->arrival] = each.peers / each.series->usual;
      job.TakeFromDevice(at->host, job.hosts[at->host].cycles[at->cycle], at->device,
                         kCommunication, ExposedExcess(job, *at, each));
    }
  }
  return {};
}

}  // namespace stepscope::diagnosis

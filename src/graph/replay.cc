// Works out when every node would start and end after a change.

#include <algorithm>

#include "base/statistics.h"
#include "graph/job_graph.h"

namespace stepscope::graph {
namespace {

constexpr double kSameLength = 0.05;  // Two ways to time the same steps agree within this share.

// A large factor must not overflow the times.
Picos Scaled(Picos time, double factor) {
  if (factor == 1) return time;
  return static_cast<Picos>(std::min(static_cast<double>(time) * factor, double{kTimeLimit}));
}

Picos After(Picos time, Picos delay) { return std::min(time + delay, 2 * kTimeLimit); }

const HostChange& ChangeOn(const Change& change, size_t host) {
  static const HostChange kNothing;
  return change.hosts.empty() ? kNothing : change.hosts[host];
}

double FactorOfPart(const Change& change, const HostChange& own, size_t place, Part part) {
  return change.by_part[part] * (place < own.by_cycle.size() ? own.by_cycle[place][part] : 1);
}

// The mean step with its gap. The capture ends before the last gap does, so a missing gap is taken
// to be the lower median of the others.
class MeanCycle {
 public:
  void Add(Picos step, std::optional<Picos> gap) {
    sum_ += ToMs(step + gap.value_or(0));
    if (gap) gaps_.push_back(ToMs(*gap));
    ++count_;
  }
  double ms() const {
    const auto missing = static_cast<double>(count_ - gaps_.size());
    return (sum_ + missing * Percentile(gaps_, 0.5).value_or(0)) / static_cast<double>(count_);
  }

 private:
  double sum_ = 0;
  size_t count_ = 0;
  std::vector<double> gaps_;
};

template <typename TimeOfMark>
double LengthOf(std::span<const StepMarks> series, bool overlaps, TimeOfMark at) {
  // The time by which steps overlap would count once for all of them, so only their pace is taken.
  // The last has no later step to compete with.
  if (overlaps)
    return ToMs(at(series.end()[-2].end) - at(series[0].end)) /
           static_cast<double>(series.size() - 2);
  MeanCycle mean;
  for (const auto& [start, end, next] : series)
    mean.Add(at(end) - at(start),
             next.node == kNone ? std::nullopt : std::optional(at(next) - at(end)));
  return mean.ms();
}

// Whether a step's first work, such as a prefetch, starts well before the step before it has ended.
template <typename TimeOfMark>
bool StepsOverlap(std::span<const StepMarks> series, TimeOfMark at) {
  constexpr size_t kFewestSteps = 4;
  if (series.size() < kFewestSteps || series[1].next.node == kNone) return false;
  const auto& [start, end, next] = series[1];
  return at(end) - at(next) > (at(end) - at(start)) / 20;
}

double MeasuredOn(const HostGraph& host) {
  MeanCycle mean;
  for (const GraphCycle& cycle : host.cycles)
    mean.Add(cycle.step,
             cycle.has_gap ? std::optional(cycle.time.duration() - cycle.step) : std::nullopt);
  return mean.ms() + host.lead_in.Total();
}

}  // namespace

class JobGraph::Replayer {
 public:
  Replayer(const JobGraph& job, const Change& change)
      : job_(job), change_(change), arrived_(job.meetings_.size()) {
    for (const HostGraph& host : job.hosts_) times_.emplace_back(host.nodes.size());
  }

  Schedule Run() && {
    for (const Stint& stint : job_.stints_) {
      for (NodeId id = stint.first; id < stint.end; ++id) Visit({stint.host, id});
    }
    return std::move(times_);
  }

 private:
  double FactorOf(uint32_t index, const Node& node, uint32_t cycle, Part part) const {
    const HostGraph& host = job_.hosts_[index];
    const size_t place =
        cycle == kNone ? SIZE_MAX : size_t{cycle} * host.devices + host.lanes[node.lane].device;
    return FactorOfPart(change_, ChangeOn(change_, index), place, part);
  }

  double WorkFactor(uint32_t index, const Node& node) const {
    const HostChange& own = ChangeOn(change_, index);
    double factor = FactorOf(index, node, node.cycle, node.part);
    if (!own.by_task.empty()) factor *= own.by_task[node.task];
    if (node.arrival != kNone) factor *= FindOr(own.by_arrival, node.arrival, 1);
    if (!job_.hosts_[index].lanes[node.lane].on_host) return factor;
    const Activity activity = job_.hosts_[index].tasks[node.task].activity;
    const bool launches = node.part == kHidden && activity != Activity::kInput;
    return node.unexplained ? 0 : factor * (launches ? change_.launching : 1);
  }

  Picos StartOf(uint32_t index, const Node& node) const {
    const HostGraph& host = job_.hosts_[index];
    const std::vector<NodeTimes>& times = times_[index];
    if (node.previous == kNone && node.edge_count == 0) return node.start;
    const Picos latency =
        node.unexplained
            ? 0
            : Scaled(node.latency, FactorOf(index, node, node.pause_cycle, node.pause));
    Picos start = -kTimeLimit;
    if (node.previous != kNone)
      start = After(times[node.previous].end, node.follows_lane ? latency : 0);
    for (const Edge& edge : std::span(host.edges).subspan(node.first_edge, node.edge_count)) {
      if (edge.type != EdgeType::kRead || !change_.skips_reads)
        start = std::max(start, After(times[edge.from].end, latency));
    }
    return start;
  }

  void Visit(NodeRef ref) {
    const Node& node = job_.hosts_[ref.host].nodes[ref.node];
    const Picos start = StartOf(ref.host, node);
    const Picos work = Scaled(node.duration - job_.WaitOf(ref), WorkFactor(ref.host, node));
    times_[ref.host][ref.node] = {start, start, After(start, work)};
    const uint32_t index = job_.MeetingOf(ref);
    if (index == kNone) return;
    const Meeting& meeting = job_.meetings_[index];
    if (++arrived_[index] == meeting.members.size() && !(meeting.is_pair && change_.frees_pairs))
      AddWaits(meeting);
  }

  // The transfer begins when the last member arrives. Each member's time is compared with its own
  // recorded time, so the hosts' clocks never meet. A wait that all members had was for a rank that
  // is not in the graph, and it stays.
  void AddWaits(const Meeting& meeting) {
    const Picos shared = std::ranges::min(meeting.waits);
    const auto lateness = [&](size_t i) {
      const NodeRef member = meeting.members[i];
      return times_[member.host][member.node].start -
             job_.hosts_[member.host].nodes[member.node].start - meeting.waits[i];
    };
    Picos latest = lateness(0);
    for (size_t i = 1; i < meeting.members.size(); ++i) latest = std::max(latest, lateness(i));
    for (size_t i = 0; i < meeting.members.size(); ++i) {
      const Picos wait = latest - lateness(i) + shared;
      NodeTimes& own = times_[meeting.members[i].host][meeting.members[i].node];
      own = {own.start, After(own.start, wait), After(own.end, wait)};
    }
  }

  const JobGraph& job_;
  const Change& change_;
  std::vector<size_t> arrived_;  // By meeting.
  Schedule times_;
};

Schedule JobGraph::Recorded() const {
  Schedule times(hosts_.size());
  for (uint32_t host = 0; host < hosts_.size(); ++host) {
    for (const Node& node : hosts_[host].nodes) {
      const Picos wait = WaitOf({host, static_cast<NodeId>(times[host].size())});
      times[host].push_back({node.start, node.start + wait, node.end()});
    }
  }
  return times;
}

Schedule JobGraph::Replay(const Change& change) const { return Replayer(*this, change).Run(); }

double JobGraph::MeasuredCycle() const {
  double sum = 0;
  for (const HostGraph& host : hosts_) sum += MeasuredOn(host);
  return sum / static_cast<double>(hosts_.size());
}

// In the long run, the slowest series sets the pace of all. One that was recorded as slower than
// the steps was only catching up or falling behind, so it counts for no more than they took.
double JobGraph::Predict(const Change& change) const {
  const Schedule replayed = Replay(change);
  double sum = 0;
  for (size_t index = 0; index < hosts_.size(); ++index) {
    const HostGraph& host = hosts_[index];
    const auto recorded = [&](Mark mark) {
      return mark.at_end ? host.nodes[mark.node].end() : host.nodes[mark.node].start;
    };
    const auto changed = [&](Mark mark) {
      return mark.at_end ? replayed[index][mark.node].end : replayed[index][mark.node].start;
    };
    const auto length = [&](std::span<const StepMarks> series, auto at) {
      return LengthOf(series, StepsOverlap(series, recorded), at);
    };
    const double steps = MeasuredOn(host) - host.lead_in.Total();
    double timing = length(host.series[0], recorded);
    for (const std::vector<StepMarks>& series : host.series) {
      // Steps are timed by a stream that falls behind, if there is one.
      const double own = length(series, recorded);
      if (std::abs(own - steps) + kSameLength * steps < std::abs(timing - steps)) timing = own;
    }
    double slowest = 0;
    for (std::span<const StepMarks> series : host.series) {
      // A thread that runs ahead has not yet been held back in the graph's first step.
      const bool on_host = host.lanes[host.nodes[series[0].start.node].lane].on_host;
      if (on_host && series.data() != host.series[0].data() && series.size() > 2)
        series = series.subspan(1);
      const double excess = std::max(0.0, length(series, recorded) - timing);
      slowest = std::max(slowest, length(series, changed) - excess);
    }
    double cycle = MeasuredOn(host) + slowest - timing;
    for (size_t part = 0; part < kParts; ++part) {
      cycle += host.lead_in[part] *
               (FactorOfPart(change, ChangeOn(change, index), 0, static_cast<Part>(part)) - 1);
    }
    sum += std::max(0.0, cycle);
  }
  return sum / static_cast<double>(hosts_.size());
}

}  // namespace stepscope::graph

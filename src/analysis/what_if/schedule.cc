#include "analysis/what_if/schedule.h"

#include <algorithm>
#include <map>
#include <numeric>

#include "analysis/common/names.h"
#include "table/schema.h"

namespace stepscope {
namespace {

constexpr size_t kMostHosts = 4;
constexpr size_t kMostLanes = 6;    // Of one host.
constexpr Picos kResolution = 300;  // Nodes under 1/N of the step are joined with their neighbours.

struct Bar {
  std::string_view version;
  std::string host;
  std::string track;
  std::string_view part;
  std::string name;
  TimeRange time;  // From the step's start.
  Picos longest = 0;
  Picos busy = 0;
};

const Schema<Bar> kSchedule =
    Schema<Bar>(
        "schedule",
        "The median step of the kind with the most time, as measured and as predicted, on the "
        "busiest tracks of up to four hosts. Short neighbours are joined into one row.",
        {{"version", Unit::kText, &Bar::version, "measured or predicted."},
         {"host", Unit::kText, &Bar::host, "The host."},
         {"track", Unit::kText, &Bar::track, "A thread, or a device and its stream."},
         {"part", Unit::kText, &Bar::part,
          "compute, communication, waiting (for other members), copy, input, compile or host. One "
          "row of each host and version is the whole step with its gap, and has the part step."},
         {"name", Unit::kText, &Bar::name, "The longest op or range in it."},
         {"start_ms", Unit::kMs, [](const Bar& bar) { return ToMs(bar.time.start); },
          "Its start, from the step's."},
         {"duration_ms", Unit::kMs, [](const Bar& bar) { return ToMs(bar.time.duration()); },
          "Its length."},
         {"busy_ms", Unit::kMs, [](const Bar& bar) { return ToMs(bar.busy); },
          "The part of its length that is not a pause."}})
        .Indivisible();

TimeRange WindowOf(const graph::StepMarks& marks, const std::vector<graph::NodeTimes>& times) {
  const auto at = [&](graph::Mark mark) {
    return mark.at_end ? times[mark.node].end : times[mark.node].start;
  };
  return {at(marks.start), at(marks.next.node == kNone ? marks.end : marks.next)};
}

// The device's view of a step is drawn where there is one, since a host that runs ahead leaves its
// markers far from the step's work.
const graph::StepMarks& MarksOf(const graph::HostGraph& host, size_t cycle) {
  for (const std::vector<graph::StepMarks>& series : host.series) {
    const graph::StepMarks& marks = series[cycle];
    if (!host.lanes[host.nodes[marks.start.node].lane].on_host && marks.next.node != kNone)
      return marks;
  }
  return host.series[0][cycle];
}

// The last cycle may lack its gap, and the first may wait for work that no change reaches.
size_t MedianCycle(const graph::HostGraph& host) {
  const size_t first = host.cycles.size() > 2 ? 1 : 0;
  std::vector<size_t> order(host.cycles.size() - (host.cycles.size() > 1 ? 1 : 0) - first);
  std::iota(order.begin(), order.end(), first);
  std::ranges::stable_sort(order, {}, [&](size_t i) { return host.cycles[i].time.duration(); });
  return order[order.size() / 2];
}

std::string_view PartName(const graph::Task& task) {
  const bool names_activity = task.op != 0 || !task.on_host || task.activity == Activity::kInput ||
                              task.activity == Activity::kCompile;
  const bool is_known = task.activity != Activity::kNone && task.activity != Activity::kUnknown;
  return names_activity && is_known ? NameOf(task.activity) : (task.on_host ? "host" : "compute");
}

class Painter {
 public:
  Painter(uint32_t index, const graph::HostGraph& host, size_t cycle,
          const graph::Schedule& recorded)
      : index_(index), host_(host), marks_(MarksOf(host_, cycle)) {
    const TimeRange window = WindowOf(marks_, recorded[index]);
    shortest_ = window.duration() / kResolution;
    std::map<uint32_t, PicoSum> busy;
    for (const graph::Node& node : host_.nodes)
      busy[node.lane] += TimeRange{node.start, node.end()}.ClippedTo(window).duration();
    for (const auto& [lane, time] : busy) {
      if (time > 0) lanes_.push_back(lane);
    }
    std::ranges::stable_sort(lanes_, std::greater(), [&](uint32_t lane) { return busy[lane]; });
    lanes_.resize(std::min(lanes_.size(), kMostLanes));
    std::ranges::sort(lanes_, {},
                      [&](uint32_t lane) { return std::pair(!host_.lanes[lane].on_host, lane); });
  }

  void Draw(std::string_view version, const graph::Schedule& schedule, Table& table) const {
    const std::vector<graph::NodeTimes>& times = schedule[index_];
    const TimeRange window = WindowOf(marks_, times);
    kSchedule.Append(
        table, {version, host_.host, "", "step", "", {0, window.duration()}, 0, window.duration()});
    std::map<uint32_t, std::vector<Bar>> bars;
    for (const uint32_t lane : lanes_) bars[lane];
    for (graph::NodeId id = 0; id < times.size(); ++id) {
      const graph::Node& node = host_.nodes[id];
      const auto lane = bars.find(node.lane);
      if (lane == bars.end()) continue;
      const graph::Task& task = host_.tasks[node.task];
      const Picos begun = times[id].begun;
      Add(lane->second, TimeRange{times[id].start, begun}.ClippedTo(window), "waiting", task);
      Add(lane->second, TimeRange{begun, times[id].end}.ClippedTo(window), PartName(task), task);
    }
    for (const uint32_t lane : lanes_) {
      for (Bar& bar : bars[lane]) {
        std::tie(bar.version, bar.host, bar.track) =
            std::tie(version, host_.host, host_.lanes[lane].name);
        bar.time = {bar.time.start - window.start, bar.time.end - window.start};
        kSchedule.Append(table, bar);
      }
    }
  }

 private:
  void Add(std::vector<Bar>& bars, TimeRange time, std::string_view part,
           const graph::Task& task) const {
    if (time.duration() == 0) return;
    const bool joins = !bars.empty() && time.end - bars.back().time.start < 2 * shortest_;
    Bar& bar = joins ? bars.back() : bars.emplace_back(Bar{.time = time});
    bar.time.end = time.end;
    bar.busy += time.duration();
    if (time.duration() <= bar.longest) return;
    std::tie(bar.longest, bar.part, bar.name) =
        std::tuple(time.duration(), part, ShortName(host_.texts[task.title]));
  }

  uint32_t index_;
  const graph::HostGraph& host_;
  const graph::StepMarks& marks_;
  Picos shortest_ = 0;
  std::vector<uint32_t> lanes_;
};

}  // namespace

const TableSpec* ScheduleSpec() { return kSchedule.spec(); }

Table DrawSchedules(const graph::JobGraph& job, const graph::Change& change) {
  const graph::Schedule recorded = job.Recorded();
  const graph::Schedule predicted = job.Replay(change);
  // The hosts that wait least and most for others show the most.
  std::vector<std::pair<PicoSum, uint32_t>> hosts;
  for (uint32_t index = 0; index < job.hosts().size(); ++index) {
    PicoSum waits = 0;
    for (const graph::NodeTimes& times : recorded[index]) waits += times.begun - times.start;
    hosts.emplace_back(waits, index);
  }
  std::ranges::sort(hosts);
  if (hosts.size() > kMostHosts)
    hosts.erase(hosts.begin() + kMostHosts / 2, hosts.end() - kMostHosts / 2);
  std::ranges::sort(hosts, {}, [](const auto& host) { return host.second; });
  const size_t cycle = MedianCycle(job.hosts()[hosts[0].second]);
  Table table(*kSchedule.spec());
  for (const auto& [waits, index] : hosts) {
    const Painter painter(index, job.hosts()[index],
                          std::min(cycle, job.hosts()[index].cycles.size() - 1), recorded);
    painter.Draw("measured", recorded, table);
    painter.Draw("predicted", predicted, table);
  }
  return table;
}

}  // namespace stepscope

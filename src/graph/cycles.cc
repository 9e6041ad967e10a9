// Finds the nodes at which each cycle starts and ends, so that a replay can time it.

#include <algorithm>

#include "graph/draft.h"

namespace stepscope::graph {
namespace {

using Series = std::vector<StepMarks>;

class CycleMarker {
 public:
  explicit CycleMarker(GraphDraft& draft)
      : draft_(draft), trace_(draft.trace), steps_(draft.window.steps) {}

  void Run() {
    if (steps_.empty()) return MarkWholeCapture();
    DescribeCycles();
    const DeviceId timed_by = trace_.steps[steps_[0]].timed_by;
    if (timed_by == kNone) AddHostSeries();
    for (const bool times_steps : {true, false}) {
      for (uint32_t device = 0; device < draft_.devices.size(); ++device) {
        if ((draft_.device_times[device].id == timed_by) == times_steps) AddDeviceSeries(device);
      }
    }
    if (timed_by != kNone) AddHostSeries();
    if (draft_.graph.series.empty()) draft_.graph.cycles.clear();
  }

 private:
  // The first and the last of some nodes.
  struct Span {
    NodeId first = kNone;
    NodeId last = kNone;
  };

  void Include(Span& span, NodeId id) const {
    const Node& node = draft_.node(id);
    if (span.first == kNone || node.start < draft_.node(span.first).start) span.first = id;
    if (span.last == kNone || node.end() >= draft_.node(span.last).end()) span.last = id;
  }

  void MarkWholeCapture() {
    const TimeRange all = draft_.device_times[0].cycles[0];
    Span span;
    for (NodeId id = 0; id < draft_.graph.nodes.size(); ++id) {
      const Node& node = draft_.node(id);
      const bool works = id < draft_.work.size() || draft_.graph.tasks[node.task].op_key != 0;
      if (works && node.duration > 0) Include(span, id);
    }
    if (span.first == kNone) return;
    draft_.graph.cycles.push_back({0, all, all.duration()});
    draft_.graph.series.push_back({{{span.first}, {span.last, true}}});
    // Each lane also has a series, since a change may make another one finish last.
    for (const DraftDevice& device : draft_.devices) {
      for (const uint32_t lane : device.busiest_lanes)
        draft_.graph.series.push_back({{{span.first}, {draft_.lanes[lane].nodes.back(), true}}});
    }
  }

  // The last step has no gap. If its marker outlasts its work by more than the other steps' gaps,
  // that time stands in for it.
  void DescribeCycles() {
    Picos longest_gap = 0;
    for (const StepId id : steps_) {
      const Step& step = trace_.steps[id];
      GraphCycle cycle{step.number, step.cycle(), step.time.duration(), step.gap.has_value()};
      longest_gap = std::max(longest_gap, step.gap.value_or(0));
      if (!step.gap && step.marker.end - step.time.end > longest_gap && !draft_.drivers.empty())
        std::tie(cycle.time.end, cycle.has_gap) = std::pair(step.marker.end, true);
      draft_.graph.cycles.push_back(cycle);
    }
  }

  StepId NextStep(StepId id) const {
    for (StepId next = id + 1; trace_.steps[id].gap && next < trace_.steps.size(); ++next) {
      if (trace_.steps[next].time.start >= trace_.steps[id].time.end) return next;
    }
    return kNone;
  }

  Mark OnThread(TrackId thread, Picos time) const {
    if (time > draft_.window.time.end) return {};
    return {draft_.NodeAt({thread, time}), true};
  }

  void Add(Series series) {
    const auto is_marked = [](const StepMarks& marks) {
      return marks.start.node != kNone && marks.end.node != kNone;
    };
    if (std::ranges::all_of(series, is_marked)) draft_.graph.series.push_back(std::move(series));
  }

  void AddHostSeries() {
    for (const TrackId driver : draft_.drivers) {
      Series series;
      for (const StepId id : steps_) {
        const Step& step = trace_.steps[id];
        const StepId next = NextStep(id);
        if (!step.marker.exists() && !draft_.work.empty()) return AddLaunchSeries();
        series.push_back(
            {OnThread(driver, step.host_time().start), OnThread(driver, step.host_time().end),
             next == kNone ? Mark() : OnThread(driver, trace_.steps[next].host_time().start)});
      }
      Add(std::move(series));
    }
  }

  // Without markers, the host's pace shows in when it launches each step's first work.
  void AddLaunchSeries() {
    std::map<StepId, Mark> launches;
    for (const DraftEdge& edge : draft_.edges) {
      if (edge.type == EdgeType::kLaunch && !edge.inferred)
        launches.try_emplace(draft_.work[edge.to].step, Mark{draft_.NodeAt(edge.from_place), true});
    }
    launches.erase(kNone);
    Series series;
    for (const StepId id : steps_) {
      const Mark mark = FindOr(launches, id, Mark());
      series.push_back({mark, mark, FindOr(launches, NextStep(id), Mark())});
    }
    Add(std::move(series));
  }

  // A stream that falls further behind with each step shows only in a series of its own, so
  // collectives and copies have one each, besides that of all work.
  void AddDeviceSeries(uint32_t device) {
    for (const Part part : {kParts, kCommunication, kCopy}) {
      HashMap<StepId, Span> spans;
      for (const NodeId id : draft_.devices[device].by_end) {
        if (part != kParts && draft_.node(id).part != part) continue;
        for (StepId step = draft_.work[id].step; step != kNone; step = trace_.steps[step].outer)
          Include(spans[step], id);
      }
      Series series;
      for (size_t i = 0; i < steps_.size(); ++i) {
        const Span own = FindOr(spans, steps_[i], Span());
        Mark next{FindOr(spans, NextStep(steps_[i]), Span()).first};
        const GraphCycle& cycle = draft_.graph.cycles[i];
        if (part == kParts && cycle.has_gap && !trace_.steps[steps_[i]].gap)
          next = OnThread(draft_.drivers[0], cycle.time.end);
        series.push_back({{own.first}, {own.last, true}, next});
      }
      if (part == kParts || series[0].next.node != kNone) Add(std::move(series));
    }
  }

  GraphDraft& draft_;
  const Trace& trace_;
  const std::vector<StepId>& steps_;
};

}  // namespace

void AddCycles(GraphDraft& draft) { CycleMarker(draft).Run(); }

}  // namespace stepscope::graph

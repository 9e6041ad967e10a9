#include <algorithm>
#include <map>

#include "analysis/analysis.h"
#include "analysis/common/rows.h"
#include "graph/path_walk.h"

namespace stepscope {
namespace {

constexpr size_t kMostSteps = 50;  // Walking more steps takes time and adds little.

struct Segment {
  std::string host;
  std::string track;
  std::string_view side;
  std::string name;
  std::string scope;
  double start = 0;
  double duration = 0;
};

struct ShareRow : Segment {
  double share = 0;
};

const Schema<ShareRow> kPath{
    "path",
    "What the critical path of a steady step and its gap is made of, as a mean over the first 50 "
    "steps. The rows add up to a step and its gap.",
    {{"name", Unit::kText, &Segment::name, "An op, or a range on the host."},
     {"side", Unit::kText, &Segment::side,
      "device, communication or host; or latency, for the time between a device's work and what it "
      "waited for."},
     {"host", Unit::kText, &Segment::host, "The host that the others were waiting for then."},
     {"scope", Unit::kText, &Segment::scope, "The op's path in the model."},
     {"per_step_ms", Unit::kMs, &Segment::duration, "Its mean time on the path."},
     {"share", Unit::kFraction, &ShareRow::share, "Its share of the path's time."}}};

const Schema<Segment> kChain{
    "chain",
    "The path of the median step, in order.",
    {{"name", Unit::kText, &Segment::name, "An op, or a range on the host."},
     {"side", Unit::kText, &Segment::side, "device, communication, host or latency, as in `path`."},
     {"host", Unit::kText, &Segment::host, "The host that ran it."},
     {"track", Unit::kText, &Segment::track, "Its thread, or its device and stream."},
     {"start_ms", Unit::kMs, &Segment::start, "Its start, from that host's first event."},
     {"duration_ms", Unit::kMs, &Segment::duration, "Its time on the path."}}};

Segment SegmentOf(const Trace& trace, const Link& link) {
  const Track& track = trace.tracks[link.track];
  const bool on_host = track.device == kNone;
  Segment segment{trace.host,
                  (on_host ? "" : std::string(trace.devices[track.device].name) + ' ') +
                      std::string(track.name),
                  on_host ? "host" : "latency",
                  on_host ? "(no annotation)" : "(between ops)",
                  "",
                  ToMs(link.time.start - trace.extent.start),
                  ToMs(link.time.duration())};
  EventId event = link.event;
  if (event == kNone) return segment;
  // A runtime's inner events count for the enclosing call or loader, which the user knows by name.
  for (EventId outer = event; on_host && outer != kNone; outer = trace.events.parent[outer]) {
    const Label& around = trace.label(outer);
    if (around.role == Role::kDispatch ||
        (around.activity == Activity::kInput && around.role != Role::kOperator))
      event = outer;
  }
  const Label& label = trace.label(event);
  if (!on_host) segment.side = "device";
  if (label.activity == Activity::kCommunication) segment.side = "communication";
  segment.name = label.op == kNone || on_host ? label.name : trace.ops[label.op].name;
  // Some recorders name each launch after its kernel.
  if (label.role == Role::kLaunch && label.activity != Activity::kCopy)
    segment.name = "(launch calls)";
  if (label.op != kNone) segment.scope = trace.ops[label.op].scope;
  return segment;
}

// A part of one host's path that ends with a collective, or with the step.
struct Leg {
  std::vector<Segment> segments;
  double communication = 0;
};

// At each collective, the host that spent the least time in it arrived last, so its leg is on the
// job's path. If the hosts' paths have different numbers of collectives, the whole path is that of
// the host that waited least.
struct StepPath {
  std::vector<Leg> legs;
  Leg whole;
  bool legs_match = true;

  void Add(StepPath other) {
    if (legs.empty()) return std::swap(*this, other);  // The first host.
    legs_match = legs_match && legs.size() == other.legs.size();
    const bool other_is_later = other.whole.communication < whole.communication;
    for (size_t i = 0; legs_match && i < legs.size(); ++i) {
      const bool last = i + 1 == legs.size();
      if (last ? other_is_later : other.legs[i].communication < legs[i].communication)
        legs[i] = std::move(other.legs[i]);
    }
    if (other_is_later) whole = std::move(other.whole);
  }

  std::vector<Segment> Segments() const {
    if (!legs_match) return whole.segments;
    std::vector<Segment> segments;
    for (const Leg& leg : legs)
      segments.insert(segments.end(), leg.segments.begin(), leg.segments.end());
    return segments;
  }
};

double LengthOf(const std::vector<Segment>& segments) {
  double length = 0;
  for (const Segment& segment : segments) length += segment.duration;
  return length;
}

class CriticalPath : public SummingAnalysis<std::map<std::pair<std::string, int64_t>, StepPath>> {
 public:
  using SummingAnalysis::SummingAnalysis;

  Summary Summarize(const Trace& trace) const {
    const TypicalSteps typical = FindTypicalSteps(trace, steps_.Kept(trace));
    PathWalk walk(trace);
    Summary summary;
    for (size_t i = 0; i < trace.steps.size() && summary.size() < kMostSteps; ++i) {
      const Step& step = trace.steps[i];
      // The last step has no gap, and would pass for a quicker one.
      if (!typical.used[i] || (!step.gap && !summary.empty())) continue;
      StepPath path{.legs = {Leg()}};
      for (const Link& link : walk.Through(step.cycle(), step.timed_by)) {
        const Segment segment = SegmentOf(trace, link);
        const bool communicates = segment.side == "communication";
        for (Leg* leg : {&path.legs.back(), &path.whole}) {
          leg->segments.push_back(segment);
          leg->communication += communicates ? segment.duration : 0;
        }
        if (communicates) path.legs.emplace_back();
      }
      if (!path.whole.segments.empty())
        summary.try_emplace({typical.kind, step.number}, std::move(path));
    }
    return summary;
  }

  void Finish(Result& result) {
    std::vector<std::vector<Segment>> paths;
    std::map<std::tuple<std::string, std::string_view, std::string, std::string>, double> totals;
    double all = 0;
    for (const auto& [step, path] : merged_) {
      for (const Segment& segment : paths.emplace_back(path.Segments()))
        totals[{segment.name, segment.side, segment.host, segment.scope}] += segment.duration;
      all += LengthOf(paths.back());
    }
    std::vector<ShareRow> rows;
    for (const auto& [key, time] : totals) {
      const auto& [name, side, host, scope] = key;
      rows.push_back(
          {{host, "", side, name, scope, 0, time / static_cast<double>(paths.size())}, time / all});
    }
    SortLargestFirst(rows, &ShareRow::share);
    std::ranges::sort(paths, {}, LengthOf);
    result.tables = {kPath.Fill(rows),
                     kChain.Fill(paths.empty() ? std::vector<Segment>() : paths[paths.size() / 2])};
    if (paths.empty() && !steps_.active()) result.caveats.Add("no-steps", kNoStepsMessage);
  }
};

}  // namespace

Command DeclareCriticalPath() {
  return {"critical-path",
          "The chain of host, device and cross-device work that sets a step's length.",
          {},
          {kPath.spec(), kChain.spec()},
          Start<CriticalPath>};
}

}  // namespace stepscope

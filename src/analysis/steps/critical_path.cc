#include "graph/critical_path.h"

#include <algorithm>
#include <map>

#include "analysis/analysis.h"
#include "analysis/common/rows.h"
#include "analysis/diagnosis/judge.h"
#include "analysis/steps/edges.h"

namespace stepscope {
namespace {

// Walking more steps takes time and adds little.
const diagnosis::Needs kNeeds{.detail = {.events = 2'000'000, .steps = 50, .names = true},
                              .job_nodes = 16'000'000,
                              .rules = false};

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

Segment SegmentOf(const graph::JobGraph& job, const graph::Link& link) {
  const graph::HostGraph& host = job.hosts()[link.ref.host];
  const graph::Node& node = host.nodes[link.ref.node];
  const graph::Lane& lane = host.lanes[node.lane];
  const graph::Task& task = host.tasks[link.is_latency ? 0 : node.task];
  Segment segment{host.host,
                  lane.name,
                  lane.on_host ? "host" : "device",
                  host.texts[task.title],
                  host.texts[task.scope],
                  ToMs(link.time.start - host.first_event),
                  ToMs(link.time.duration())};
  if (task.activity == Activity::kCommunication) segment.side = "communication";
  if (link.is_latency && !lane.on_host)
    std::tie(segment.side, segment.name) = std::pair("latency", "(between ops)");
  return segment;
}

// A node is cut wherever another depends on it, and its pieces are joined again here.
std::vector<Segment> SegmentsOf(const graph::JobGraph& job, const std::vector<graph::Link>& path) {
  std::vector<Segment> segments;
  for (const graph::Link& link : path) {
    Segment segment = SegmentOf(job, link);
    const auto key = [](const Segment& s) {
      return std::tie(s.side, s.name, s.track, s.host, s.scope);
    };
    if (!segments.empty() && segment.side == "host" && key(segments.back()) == key(segment)) {
      segments.back().duration += segment.duration;
    } else {
      segments.push_back(std::move(segment));
    }
  }
  return segments;
}

double LengthOf(const std::vector<Segment>& segments) {
  double length = 0;
  for (const Segment& segment : segments) length += segment.duration;
  return length;
}

class CriticalPath : public SummingAnalysis<diagnosis::Evidence> {
 public:
  using SummingAnalysis::SummingAnalysis;

  Summary Summarize(const Trace& trace) const { return {trace, steps_, {}, kNeeds}; }

  void Finish(Result& result) {
    diagnosis::Jobs jobs(merged_, /*steady_only=*/false);
    if (jobs.list.empty()) jobs.list.emplace_back();
    const diagnosis::JobFacts& job = jobs.list[0];
    std::vector<std::vector<Segment>> paths;
    std::map<std::tuple<std::string, std::string_view, std::string, std::string>, double> totals;
    double all = 0;
    for (const std::vector<graph::Link>& path : FindCriticalPaths(job.graph)) {
      for (const Segment& segment : paths.emplace_back(SegmentsOf(job.graph, path)))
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
                     kChain.Fill(paths.empty() ? std::vector<Segment>() : paths[paths.size() / 2]),
                     EdgesTable(job.graph, result.caveats)};
    const bool has_steps = !job.hosts.empty() && job.hosts[0].has_steps;
    if (!has_steps && !steps_.active()) result.caveats.Add("no-steps", kNoStepsMessage);
    if (!job.hosts.empty() && !job.graph.is_complete())
      result.caveats.Add("too-large-to-replay", kTooLargeMessage);
  }
};

}  // namespace

Command DeclareCriticalPath() {
  return {.name = "critical-path",
          .summary = "The chain of host, device and cross-device work that sets a step's length.",
          .tables = {kPath.spec(), kChain.spec(), EdgesSpec()},
          .work = Start<CriticalPath>,
          .contents = {.stand_in = "steps"}};
}

}  // namespace stepscope

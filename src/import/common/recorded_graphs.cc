#include "import/common/recorded_graphs.h"

#include <algorithm>

#include "base/text.h"
#include "import/names/engines.h"
#include "import/names/work_kinds.h"
#include "trace/work.h"

namespace stepscope {
namespace {

// A driver's call inside a runtime's is the same launch.
bool LaunchesKernel(const Trace& trace, EventId event) {
  const Label& label = trace.label(event);
  return label.role == Role::kLaunch && Contains(label.name, "Launch") &&
         !label.traits.launches_graph && !Contains(label.name, "HostFunc") &&
         trace.Enclosing(trace.events.parent[event], Role::kLaunch) == kNone;
}

EventId RecordingRange(const Trace& trace, EventId event) {
  while (event != kNone && !RecordedBatchSize(trace.label(event).name))
    event = trace.events.parent[event];
  return event;
}

RecordedLaunch Describe(const Trace& trace, EventId launch, EventId previous) {
  RecordedLaunch recorded{trace.label(launch).subject};
  const EventId call = trace.Enclosing(launch, Role::kOperator);
  if (call == kNone) {
    // A kernel that Python launches itself is in the module of its neighbour.
    const EventId near = trace.Enclosing(previous, Role::kOperator);
    if (near != kNone) recorded.op.scope = trace.ops[trace.label(near).op].scope;
    return recorded;
  }
  const Label& label = trace.label(call);
  recorded.op = trace.ops[label.op];
  if (label.traits.generic_collective && !label.collective.kind.empty())
    recorded.op.name = label.collective.kind;
  std::tie(recorded.activity, recorded.collective) = std::tie(label.activity, label.collective);
  return recorded;
}

// Whether the kernel can be the operator's, where only their order pairs them.
bool Fits(const RecordedLaunch& launch, const Label& kernel, WorkClassifier& classifier) {
  if (!launch.kernel.empty()) return launch.kernel == kernel.name;
  if (launch.op.name.starts_with("triton_")) return launch.op.name == kernel.name;
  if (!launch.begins_op || launch.op.category != "dot") return true;
  const WorkKind kind = classifier.KindOf(kernel, Op());
  return kind == WorkKind::kProduct || kind == WorkKind::kOther;
}

}  // namespace

std::vector<Recording> FindRecordings(const Trace& trace) {
  std::vector<Recording> recordings;
  EventId range = kNone;
  for (const TimeRange time : GraphRecordings(trace)) {
    // The autograd engine launches from a thread of its own.
    std::vector<EventId> launches;
    for (TrackId id = 0; id < trace.tracks.size(); ++id) {
      if (trace.tracks[id].kind != TrackKind::kThread) continue;
      for (EventId event = trace.FirstFrom(id, time.start), end = trace.FirstFrom(id, time.end);
           event < end; ++event) {
        if (LaunchesKernel(trace, event)) launches.push_back(event);
      }
    }
    if (launches.empty()) continue;
    std::ranges::stable_sort(launches, {}, [&](EventId e) { return trace.events.start[e]; });
    const EventId own_range = RecordingRange(trace, launches[0]);
    if (std::exchange(range, own_range) != own_range || recordings.empty())
      recordings.push_back(
          {range == kNone ? std::nullopt : RecordedBatchSize(trace.label(range).name)});
    RecordedGraph& graph = recordings.back().graphs.emplace_back();
    HashSet<EventId> calls;
    for (size_t i = 0; i < launches.size(); ++i) {
      const EventId call = trace.Enclosing(launches[i], Role::kOperator);
      graph.push_back(Describe(trace, launches[i], i == 0 ? kNone : launches[i - 1]));
      graph.back().begins_op = call == kNone || calls.insert(call).second;
    }
  }
  return recordings;
}

std::vector<const RecordedLaunch*> PairLaunches(const RecordedGraph& graph, const Trace& trace,
                                                std::span<const EventId> kernels) {
  if (graph.size() != kernels.size()) return {};
  // Branches of a graph run side by side, so names are followed where there are any.
  const bool named = std::ranges::none_of(graph, [](auto& each) { return each.kernel.empty(); });
  HashMap<std::string_view, std::vector<const RecordedLaunch*>> by_name;
  for (auto launch = graph.rbegin(); launch != graph.rend(); ++launch)
    by_name[named ? launch->kernel : ""].push_back(&*launch);
  WorkClassifier classifier;
  std::vector<const RecordedLaunch*> paired;
  for (const EventId event : kernels) {
    const Label& kernel = trace.label(event);
    std::vector<const RecordedLaunch*>& left = by_name[named ? kernel.name : ""];
    if (left.empty() || !Fits(*left.back(), kernel, classifier)) return {};
    paired.push_back(left.back());
    left.pop_back();
  }
  return paired;
}

}  // namespace stepscope

// Infers steps for eager execution without markers, from the optimizer's steps or from an exactly
// repeated sequence of ops.

#include <algorithm>
#include <map>
#include <set>

#include "base/sort.h"
#include "trace/passes/draft.h"

namespace stepscope {
namespace {

// Several optimizers of one class may take turns, as in a GAN. That shows as a repeating cycle in
// the number of matrix products between their steps. Returns the optimizer steps that end a cycle.
std::vector<EventId> EndsOfCycles(const Trace& trace, const std::vector<EventId>& ends) {
  constexpr size_t kMostOptimizers = 4;
  std::vector<uint64_t> products(ends.size() + 1);
  ForEachEvent(trace, TrackKind::kThread, [&](const Track&, EventId event) {
    const Label& label = trace.label(event);
    if (label.role != Role::kOperator || !trace.ops[label.op].is_product()) return;
    const auto ended = [&](EventId e) {
      return trace.events.time(e).end <= trace.events.start[event];
    };
    ++products[std::ranges::partition_point(ends, ended) - ends.begin()];
  });
  products.pop_back();
  for (size_t cycle = 2; cycle <= kMostOptimizers && 2 * cycle <= ends.size(); ++cycle) {
    const auto second = products.begin() + static_cast<ptrdiff_t>(cycle);
    if (std::set(products.begin(), second).size() < cycle ||
        !std::equal(second, products.end(), products.begin()))
      continue;
    std::vector<EventId> last;
    for (size_t i = cycle - 1; i < ends.size(); i += cycle) last.push_back(ends[i]);
    return last;
  }
  return ends;
}

// Makes a marker for the time up to each optimizer step. If there are several optimizers, the one
// that steps least often ends a training step.
std::vector<Marker> BetweenOptimizerSteps(const Draft& draft) {
  const Trace& trace = draft.trace;
  std::map<std::string_view, std::vector<EventId>> by_name;
  for (const EventId event : draft.KeyEvents(Role::kOptimizerStep)) {
    if (trace.Enclosing(trace.events.parent[event], Role::kOptimizerStep) != kNone) continue;
    // An optimizer step inside an operator is a hook of the backward pass, and updates only one
    // parameter.
    if (trace.Enclosing(event, Role::kOperator) != kNone) continue;
    by_name[trace.label(event).name].push_back(event);
  }
  std::erase_if(by_name, [](const auto& entry) { return entry.second.size() < 2; });
  if (by_name.empty()) return {};
  const auto rank = [&](const auto& entry) {
    return std::pair(entry.second.size(), -trace.events.start[entry.second.back()]);
  };
  const std::vector<EventId>& ends = std::ranges::min_element(by_name, {}, rank)->second;
  std::vector<Marker> markers;
  Picos start = trace.extent.start;
  for (const EventId event : EndsOfCycles(trace, ends)) {
    const Picos end = std::max(start, trace.events.time(event).end);
    markers.push_back({{start, end}, trace.TrackOf(event)});
    start = end;
  }
  return markers;
}

struct Launched {
  Picos time;
  const char* name;  // Interned, so equal names have equal addresses.
};

// The busiest device's outermost work, in the order that the host asked for it.
std::vector<Launched> LaunchOrder(const Trace& trace) {
  const auto busiest =
      std::ranges::max_element(trace.devices, {}, [](auto& d) { return d.work.size(); });
  std::vector<Launched> order;
  if (busiest == trace.devices.end() || !busiest->executions.empty()) return order;
  const Work& work = busiest->work;
  order.reserve(work.size());
  for (size_t item = 0; item < work.size(); ++item) {
    const EventId event = work.event[item];
    const Label& label = trace.label(event);
    if (label.name.empty() || (!work.parent.empty() && work.parent[item] != kNone)) continue;
    const EventId cause = label.role == Role::kOperator ? kNone : trace.events.cause[event];
    order.push_back({trace.events.start[cause == kNone ? event : cause], label.name.data()});
  }
  SortNearlySorted(order.begin(), order.end(), [](auto& a, auto& b) { return a.time < b.time; });
  return order;
}

// Makes a marker for each repeat of a sequence of ops. The repeats must be exact, cover over half
// of the ops, and go on to the very end. The layers of a single forward pass do not qualify,
// because the model's head follows them.
std::vector<Marker> ExactRepeats(const Trace& trace) {
  const std::vector<Launched> order = LaunchOrder(trace);
  const size_t count = order.size();
  const auto from_end = [&](size_t i) { return order[count - 1 - i].name; };
  // The Knuth-Morris-Pratt table, built backwards, gives the shortest period of every suffix.
  std::vector<uint32_t> border(count);
  size_t length = 0;
  size_t period = 0;
  for (size_t i = 1; i < count; ++i) {
    uint32_t match = border[i - 1];
    while (match > 0 && from_end(i) != from_end(match)) match = border[match - 1];
    border[i] = match + (from_end(i) == from_end(match) ? 1 : 0);
    const size_t shortest = i + 1 - border[i];
    if (border[i] > 0 && (i + 1) % shortest == 0)
      std::tie(length, period) = std::pair(i + 1, shortest);
  }
  if (period < 2 || length * 2 <= count) return {};
  std::vector<Marker> markers;
  for (size_t first = count - length; first < count; first += period) {
    const size_t next = first + period;
    markers.push_back(
        {{order[first].time, next < count ? order[next].time : trace.extent.end + 1}});
  }
  return markers;
}

}  // namespace

bool InferStepsFromOps(Draft& draft) {
  Trace& trace = draft.trace;
  std::vector<Marker> markers = BetweenOptimizerSteps(draft);
  const std::string_view basis = markers.empty() ? "each repeat of the same sequence of ops"
                                                 : "the work up to each step of the optimizer";
  const std::string doubt =
      markers.empty() ? "If the capture is shorter than a step, these are its layers. " : "";
  if (markers.empty()) markers = ExactRepeats(trace);
  if (markers.empty()) return false;
  AssignToMarkers(draft, MarkerIndex(trace, markers));
  for (const Marker& marker : markers) {
    trace.steps.push_back({.kind = "step", .number = std::ssize(trace.steps), .time = marker.time});
  }
  WindowsFromWork(trace);
  trace.steps_inferred = true;
  trace.caveats.Add("steps-inferred", "The capture marks no steps, so " + std::string(basis) +
                                          " is taken as one, timed on the device. " + doubt +
                                          "In PyTorch, give the profiler a "
                                          "schedule and call its step() to mark them.");
  return true;
}

}  // namespace stepscope

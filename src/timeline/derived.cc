#include "timeline/derived.h"

#include <fmt/core.h>

#include "base/text.h"

namespace stepscope::timeline {
namespace {

void Extend(Derived& derived, EventId span, Picos end) {
  Events& events = derived.events;
  events.duration.Set(span, std::max(events.duration[span], end - events.start[span]));
}

// Whether the next work extends a span. A long pause ends the span, so that it does not hide an
// idle device.
bool Continues(TimeRange span, TimeRange next) {
  constexpr Picos kLaunchPause = 10 * kMicrosecond;
  constexpr Picos kLengthPerPause = 20;
  return next.start - span.end <= std::max(kLaunchPause, (next.end - span.start) / kLengthPerPause);
}

// `cut` returns the prefixes of an op's path, shortest first. Each span's label has its prefix as
// the subject.
Derived DerivePaths(const Trace& trace, const Device& device,
                    const std::function<std::vector<std::string_view>(const Op&)>& cut) {
  Derived derived;
  HashMap<std::string_view, LabelId> labels;
  std::vector<std::optional<std::vector<LabelId>>> paths(trace.ops.size());
  const auto path_of = [&](OpId op) -> const std::vector<LabelId>& {
    if (paths[op]) return *paths[op];
    paths[op].emplace();
    for (const std::string_view prefix : cut(trace.ops[op])) {
      if (!labels.contains(prefix))
        labels[prefix] = derived.AddLabel(std::string(AfterLast(prefix, "/")), {.subject = prefix});
      paths[op]->push_back(labels[prefix]);
    }
    return *paths[op];
  };

  const Work& work = device.work;
  std::vector<bool> has_body(work.size());
  for (const uint32_t parent : work.parent) {
    if (parent != kNone) has_body[parent] = true;
  }
  struct Open {
    StepId step = kNone;
    std::vector<EventId> spans;
  };
  std::vector<Open> open_by_track(trace.tracks.size());
  for (size_t item = 0; item < work.size(); ++item) {
    const EventId event = work.event[item];
    const OpId op = trace.label(event).op;
    if (op == kNone || has_body[item] || path_of(op).empty()) continue;
    const std::vector<LabelId>& path = path_of(op);
    const TimeRange time = trace.ActiveTime(event);
    auto& [step, open] = open_by_track[trace.TrackOf(event)];
    if (std::exchange(step, work.step[item]) != work.step[item]) open.clear();
    size_t depth = 0;
    for (; depth < std::min(open.size(), path.size()); ++depth) {
      if (derived.events.label[open[depth]] != path[depth]) break;
      if (!Continues(derived.events.time(open[depth]), time)) break;
      Extend(derived, open[depth], time.end);
    }
    open.resize(depth);
    for (; depth < path.size(); ++depth)
      open.push_back(derived.Add(time, path[depth], open.empty() ? kNone : open.back()));
  }
  return derived;
}

}  // namespace

Derived DeriveSteps(const Trace& trace) {
  std::vector<const Step*> steps;
  for (const Step& step : trace.steps) {
    if (step.time.exists()) steps.push_back(&step);
  }
  std::ranges::stable_sort(steps, {}, [](const Step* step) { return step->time.start; });
  Derived derived;
  for (const Step* step : steps) {
    std::string name = fmt::format("{} {}", step->kind, step->number);
    if (step->phase != Phase::kSteady) name += fmt::format(" ({})", NameOf(step->phase));
    derived.Add(step->time, derived.AddLabel(std::move(name)));
    derived.steps.push_back(step);
  }
  return derived;
}

Derived DeriveExecutions(const Trace& trace, const Device& device) {
  Derived derived;
  for (ProgramId id = 0; id < trace.programs.size(); ++id) {
    derived.AddLabel(std::string(trace.programs[id].name),
                     {.role = Role::kProgramExecution, .program = id});
  }
  for (const Execution& execution : device.executions) {
    if (!execution.time.exists()) continue;
    derived.Add(execution.time, execution.program);
    derived.launches.push_back(execution.launch);
  }
  return derived;
}

Derived DeriveOps(const Trace& trace, const Device& device) {
  Derived derived;
  std::vector<LabelId> labels(trace.ops.size(), kNone);
  std::vector<EventId> latest(trace.ops.size(), kNone);
  std::vector<EventId> by_item(device.work.parent.size(), kNone);
  for (size_t item = 0; item < device.work.size(); ++item) {
    const EventId event = device.work.event[item];
    const Label& label = trace.label(event);
    if (label.op == kNone) continue;
    if (labels[label.op] == kNone) {
      labels[label.op] =
          derived.AddLabel(std::string(trace.ops[label.op].name),
                           {.role = Role::kOp, .activity = label.activity, .op = label.op});
    }
    const TimeRange time = trace.events.time(event);
    EventId& span = latest[label.op];
    if (span == kNone || device.work.BeginsOp(item) ||
        !Continues(derived.events.time(span), time)) {
      const uint32_t parent = by_item.empty() ? kNone : device.work.parent[item];
      span = derived.Add(time, labels[label.op], parent == kNone ? kNone : by_item[parent]);
      derived.launches.push_back(trace.events.cause[event]);
    } else {
      Extend(derived, span, time.end);
    }
    if (!by_item.empty()) by_item[item] = span;
  }
  return derived;
}

Derived DeriveScopes(const Trace& trace, const Device& device) {
  return DerivePaths(trace, device, [](const Op& op) {
    constexpr size_t kDeepest = 32;
    std::vector<std::string_view> prefixes;
    for (size_t end = 0; end < op.scope.size() && prefixes.size() < kDeepest;) {
      end = op.scope.find('/', end + 1);
      prefixes.push_back(op.scope.substr(0, end));
    }
    return prefixes;
  });
}

Derived DeriveSources(const Trace& trace, const Device& device) {
  return DerivePaths(trace, device, [](const Op& op) {
    return std::vector(op.source.empty() ? 0 : 1, op.source);
  });
}

}  // namespace stepscope::timeline

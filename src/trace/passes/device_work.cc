// Lists each device's work, and finds which items run inside which.

#include <algorithm>

#include "base/parallel.h"
#include "trace/passes/draft.h"
#include "trace/work.h"

namespace stepscope {
namespace {

// Ops in a thread pool can overlap without being nested, so the HLO's caller decides an op's
// parent. Without HLO, the parent is the latest loop or call that is still running.
void NestByCaller(const Trace& trace, Work& work) {
  HashMap<uint64_t, uint32_t> latest_by_name;
  std::vector<uint32_t> control_flow;
  const auto encloses = [&](uint32_t outer, Picos time) {
    return trace.events.time(work.event[outer]).Contains(time);
  };
  for (uint32_t item = 0; item < work.size(); ++item) {
    const OpId id = trace.label(work.event[item]).op;
    if (id == kNone) continue;
    const Op& op = trace.ops[id];
    const Picos start = trace.events.start[work.event[item]];
    while (!control_flow.empty() && !encloses(control_flow.back(), start)) control_flow.pop_back();
    uint32_t parent = kNone;
    if (!op.caller.empty()) parent = FindOr(latest_by_name, HashOf(op.program, op.caller), kNone);
    // The caller may have been inlined, and then never shows as an op.
    const bool has_caller = !op.in_loop || !op.caller.empty();
    if (parent == kNone && has_caller && !control_flow.empty()) parent = control_flow.back();
    if (parent != kNone && encloses(parent, start)) work.SetParent(item, parent);
    if (op.control_flow) {
      latest_by_name[HashOf(op.program, op.name)] = item;
      control_flow.push_back(item);
    }
  }
}

bool HoldsWork(const Track& track) {
  return track.kind == TrackKind::kStream || track.kind == TrackKind::kOps ||
         track.kind == TrackKind::kConcurrentOps;
}

void CollectDevice(const Trace& trace, DeviceId id, Work& work) {
  work = GatherWork(
      trace, [&](const Track& track) { return track.device == id && HoldsWork(track); },
      IsDeviceWork);
  const bool concurrent = std::ranges::any_of(trace.tracks, [&](const Track& track) {
    return track.device == id && track.kind == TrackKind::kConcurrentOps;
  });
  if (concurrent && std::ranges::any_of(trace.ops, &Op::control_flow)) NestByCaller(trace, work);
}

// Without an accelerator, the CPU is the device and the framework's operators are its work.
// Operators inside an input pipeline are left out, or a slow loader would count as compute.
void AddHostAsDevice(Draft& draft) {
  Trace& trace = draft.trace;
  for (const Track& track : trace.tracks) {
    for (EventId event = track.first; event < track.end; ++event) {
      if (trace.label(event).role != Role::kOperator) continue;
      if (trace.Enclosing(event, Role::kInputStage) == kNone) continue;
      Label in_pipeline = trace.label(event);
      in_pipeline.role = Role::kInputStage;
      in_pipeline.activity = Activity::kInput;
      trace.events.label.Set(event, draft.Intern(in_pipeline));
    }
  }
  // An operator may compile before it runs, as a compiled backward pass does. The compilation is
  // listed as its child, which takes that time out of its own.
  const auto is_work = [&](EventId event) {
    const EventId parent = trace.events.parent[event];
    return trace.label(event).role == Role::kOperator ||
           (trace.Enclosing(parent, Role::kOperator) != kNone &&
            trace.Enclosing(parent, Role::kCompile) == kNone);
  };
  Work operators = GatherWork(
      trace, [](const Track& track) { return track.kind == TrackKind::kThread; },
      [](const Label& label) {
        return label.role == Role::kOperator || label.role == Role::kCompile;
      },
      is_work);
  if (operators.size() == 0) return;
  trace.devices.push_back({.name = "CPU:0", .work = std::move(operators)});
}

}  // namespace

void CollectWork(Draft& draft) {
  Trace& trace = draft.trace;
  ParallelFor(trace.devices.size(), [&](size_t id) {
    CollectDevice(trace, static_cast<DeviceId>(id), trace.devices[id].work);
  });

  bool has_work = false;
  for (const Device& device : trace.devices) {
    has_work = has_work || device.work.size() > 0;
    if (device.work.size() > 0) trace.device_kind = std::max(trace.device_kind, device.kind);
  }
  for (Device& device : trace.devices) device.auxiliary |= device.kind != trace.device_kind;
  if (has_work) return;

  for (const Untimed& untimed : trace.untimed) {
    if (untimed.device == kNone) continue;
    trace.device_kind = std::max(trace.device_kind, trace.devices[untimed.device].kind);
  }
  const bool launched = std::ranges::any_of(trace.labels, [](const Label& label) {
    return label.role == Role::kLaunch || label.role == Role::kEnqueue;
  });
  if (launched && trace.device_kind == DeviceKind::kCpu) {
    trace.device_kind = DeviceKind::kGpu;
    trace.caveats.Add("device-events-missing",
                      "The host launched GPU work but none was recorded: the GPU capture failed, "
                      "and the GPU was not idle. Check that CUPTI or the ROCm tracer can load "
                      "and that no other profiler holds it.");
  }
  for (const Device& device : trace.devices) {
    if (device.kind == DeviceKind::kTpu) trace.device_kind = DeviceKind::kTpu;
  }
  if (trace.device_kind == DeviceKind::kCpu) AddHostAsDevice(draft);
}

}  // namespace stepscope

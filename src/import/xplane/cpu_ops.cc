#include "import/xplane/cpu_ops.h"

#include <algorithm>
#include <map>

namespace stepscope::xplane {

void MoveCpuOpsToDevices(const std::vector<Decoded>& chunks, TraceBuilder& builder) {
  std::map<uint64_t, std::vector<const CpuOp*>> by_device;
  std::vector<CpuOpEnd> ends;
  for (const Decoded& chunk : chunks) {
    for (const CpuOp& op : chunk.cpu_ops) by_device[op.device_ordinal].push_back(&op);
    ends.insert(ends.end(), chunk.cpu_op_ends.begin(), chunk.cpu_op_ends.end());
  }
  std::sort(ends.begin(), ends.end());

  Events& events = builder.trace().events;
  Hints hints;
  uint64_t unfinished = 0;
  for (const auto& [ordinal, ops] : by_device) {
    const DeviceId device =
        builder.AddDevice("CPU:" + std::to_string(ordinal), DeviceKind::kCpu, "");
    EventId event = builder.AddTrack("XLA Ops", TrackKind::kConcurrentOps, device, ops.size());
    for (const CpuOp* op : ops) {
      TimeRange time = events.time(op->event);
      if (op->flow) {
        const auto end =
            std::lower_bound(ends.begin(), ends.end(), CpuOpEnd{*op->flow, time.start});
        const bool finished = end != ends.end() && end->flow == *op->flow;
        if (finished) time.end = std::clamp(end->time, time.end, time.start + kTimeLimit);
        unfinished += finished ? 0 : 1;
      }
      events.start[event] = time.start;
      events.duration[event] = time.duration();
      events.label[event] = std::exchange(events.label[op->event], kDropped);
      if (builder.keeps_records()) events.record[event] = events.record[op->event];
      if (op->run_id) hints.run_ids.push_back({*op->run_id, event});
      ++event;
    }
  }
  builder.AddHints(std::move(hints));
  builder.AddCaveat("op-ends-missing",
                    "Some CPU ops have no end marker. They keep the time of their own event, "
                    "which may be too short.",
                    unfinished);
}

}  // namespace stepscope::xplane

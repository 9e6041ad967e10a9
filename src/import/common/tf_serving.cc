#include "import/common/tf_serving.h"

#include <algorithm>
#include <map>

#include "base/intervals.h"
#include "trace/event_arguments.h"

namespace stepscope {
namespace {

enum class Kind : uint8_t { kOther, kRequest, kBatch, kJoinsBatch, kPadsBatch };

Kind KindOf(const Label& label) {
  const std::string_view name = label.name;
  if (IsAnyOf(name, {"SessionRun", "BatchingSessionRun", "TfrtModelRun", "ServingModelRun"}))
    return Kind::kRequest;
  if (name == "ProcessBatch") return Kind::kBatch;
  if (name.starts_with("ScheduleWith")) return Kind::kJoinsBatch;
  return IsAnyOf(name, {"ConcatInputTensors", "MergeInputTensors"}) ? Kind::kPadsBatch
                                                                    : Kind::kOther;
}

// Device work is traced back to its batch through parents and causes. A request is joined to its
// batch by a flow, whose id is the argument "_p" in the request and "_c" in the batch.
class ServedFinder {
 public:
  explicit ServedFinder(const Trace& trace) : trace_(trace) {}

  std::vector<Served> Find(const std::vector<Kind>& kinds) && {
    for (const Track& track : trace_.tracks) {
      for (EventId e = track.first; track.kind == TrackKind::kThread && e < track.end; ++e) {
        const Kind kind = kinds[trace_.events.label[e]];
        if ((kind == Kind::kRequest || kind == Kind::kBatch) &&
            OwnerOf(trace_.events.parent[e]) == kNone)
          Add(e, kind == Kind::kBatch);
        if (kind == Kind::kJoinsBatch) joins_.push_back(e);
        if (kind == Kind::kBatch || kind == Kind::kPadsBatch) ReadBatchSize(e);
      }
    }
    AddDeviceTime();
    JoinBatches();
    return std::move(served_);
  }

 private:
  void Add(EventId event, bool is_batch) {
    const EventArguments arguments(trace_, event);
    if (is_batch && !arguments.Text("_c").empty())
      batch_of_flow_[arguments.Text("_c")] = served_.size();
    index_of_[event] = served_.size();
    served_.push_back({event, is_batch, arguments.Text("model_id")});
  }

  // The index of the request or batch that an event belongs to, or kNone.
  uint32_t OwnerOf(EventId event, bool follow_causes = false) const {
    constexpr int kLongestChain = 256;
    for (int hop = 0; event != kNone && hop < kLongestChain; ++hop) {
      if (const uint32_t* index = stepscope::Find(index_of_, event)) return *index;
      const EventId cause = follow_causes ? trace_.events.cause[event] : kNone;
      event = cause != kNone ? cause : trace_.events.parent[event];
    }
    return kNone;
  }

  void ReadBatchSize(EventId event) {
    const uint32_t owner = OwnerOf(event);
    const EventArguments arguments(trace_, event);
    const std::string size = arguments.Text("batch_size_after_padding");
    if (owner == kNone || size.empty()) return;
    served_[owner].batch_size = ParseNumber<int64_t>(size);
    served_[owner].padding = ParseNumber<int64_t>(arguments.Text("padding_amount"));
  }

  void AddDeviceTime() {
    std::map<uint32_t, std::vector<TimeRange>> times;
    for (const Device& device : trace_.devices) {
      for (const Execution& execution : device.executions)
        times[OwnerOf(execution.launch, true)].push_back(execution.time);
      if (!device.executions.empty()) continue;
      for (const EventId event : device.work.event)
        times[OwnerOf(event, true)].push_back(trace_.events.time(event));
    }
    times.erase(kNone);
    for (auto& [owner, list] : times)
      served_[owner].device_time = IntervalSet(std::move(list)).total();
  }

  void JoinBatches() {
    for (const EventId event : joins_) {
      const uint32_t owner = OwnerOf(event, true);
      const auto joined = batch_of_flow_.find(EventArguments(trace_, event).Text("_p"));
      if (owner == kNone || joined == batch_of_flow_.end()) continue;
      Served& request = served_[owner];
      Served& batch = served_[joined->second];
      request.batching_delay =
          std::max<Picos>(0, trace_.events.start[batch.event] - trace_.events.start[event]);
      std::tie(request.batch_size, request.padding) = std::tie(batch.batch_size, batch.padding);
      // A damaged file can join one request to batches without end, so the sum has a limit.
      if (batch.device_time) {
        request.device_time =
            std::min(request.device_time.value_or(0) + *batch.device_time, kTimeLimit);
      }
      batch.batching_delay = std::max(batch.batching_delay, request.batching_delay);
      if (batch.model.empty()) batch.model = request.model;
    }
  }

  const Trace& trace_;
  std::vector<Served> served_;
  HashMap<EventId, uint32_t> index_of_;
  std::map<std::string, size_t> batch_of_flow_;
  std::vector<EventId> joins_;
};

}  // namespace

std::vector<Served> FindServed(const Trace& trace) {
  if (!trace.arguments) return {};
  std::vector<Kind> kinds(trace.labels.size());
  std::ranges::transform(trace.labels, kinds.begin(), KindOf);
  if (std::ranges::all_of(kinds, [](Kind kind) { return kind == Kind::kOther; })) return {};
  return ServedFinder(trace).Find(kinds);
}

}  // namespace stepscope

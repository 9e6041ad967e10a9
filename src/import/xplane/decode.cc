#include "import/xplane/decode.h"

#include "import/xplane/event_fields.h"

namespace stepscope::xplane {
namespace {

// Context types of XPlane flows, and two of our own.
constexpr uint64_t kGpuLaunch = 9;
constexpr uint64_t kTpuLaunch = 12;
constexpr uint64_t kCorrelation = 1 << 16;
constexpr uint64_t kGroup = 2 << 16;

uint64_t FlowKey(uint64_t type, uint64_t id, uint64_t process = 0) {
  const bool crosses_processes = type == kGpuLaunch || type == kTpuLaunch;
  return id + Mix(type + 1 + (crosses_processes ? 0 : process << 20));
}

bool WithinLimit(Picos time) { return time > -kTimeLimit && time < kTimeLimit; }

class ChunkDecoder {
 public:
  ChunkDecoder(LinePlan& plan, const Chunk& chunk, TraceBuilder& builder)
      : plan_(plan),
        plane_(*plan.plane),
        builder_(builder),
        events_(builder.trace().events),
        starts_(events_.start.begin()),
        durations_(events_.duration),
        device_times_(plan.device_times, chunk.end_event),
        stats_(plan.plane->stat_names),
        chunk_end_(chunk.fields.end()),
        labelled_until_(chunk.fields.begin()),
        labels_(*plan.labels, plan.kind),
        origin_(plan.origin.value_or(0)) {
    const TimeRange limit{1 - kTimeLimit, kTimeLimit};
    if (plan.origin)
      usable_offsets_ = limit.ClippedTo({limit.start - origin_, limit.end - origin_});
  }

  template <bool kPext>
  [[gnu::always_inline]] Decoded Decode(const Chunk& chunk, const char* file_start) && {
    auto event = static_cast<EventId>(plan_.first + chunk.first_event);
    const bool keeps_records = builder_.keeps_records();
    for (WireReader in(chunk.fields); in.NextMostly(XLine::kEvents);) {
      if (in.field() != XLine::kEvents) continue;
      if (keeps_records) events_.record[event] = in.field_start() - file_start;
      const std::string_view message = in.Bytes();
      EventFields fields;
      if (chunk_end_ - message.end() < EventFields::kSlack ||
          !fields.ReadUsual<kPext>(message, stats_)) [[unlikely]]
        fields = EventFields::Read(message, stats_);
      AddEvent(fields, message, event++);
    }
    durations_.Flush();
    hints_.allocations.Append(allocations_);
    builder_.AddHints(std::move(hints_));
    return std::move(decoded_);
  }

 private:
  [[gnu::always_inline]] void AddEvent(const EventFields& fields, std::string_view message,
                                       EventId event) {
    const Picos offset = fields.offset;
    const int64_t occurrences = fields.occurrences;
    Picos duration = fields.duration;
    metadata_ = plane_.MetadataIndex(fields.metadata_id);
    if (metadata_ == 0) [[unlikely]]
      ++decoded_.unnamed_events;
    Labelled labelled = labels_.Get(metadata_, stats_, message, /*waits=*/false);
    if (labelled.label == kNone) [[unlikely]]
      labelled = WorkAheadAndWait(message);
    if (static_cast<uint64_t>(duration) >= kTimeLimit) [[unlikely]] {
      duration = 0;
      ++decoded_.bad_durations;
    }
    durations_.Set(event, duration);
    if (occurrences > 0 || !usable_offsets_.Contains(offset)) [[unlikely]] {
      starts_[event] = 0;
      events_.label.Set(event, kDropped);
      const int64_t count = std::clamp<int64_t>(occurrences, 1, INT32_MAX);
      hints_.untimed.push_back({labelled.label, plan_.device, count, duration});
      return;
    }
    const TimeRange time{origin_ + offset, origin_ + offset + duration};
    starts_[event] = time.start;
    events_.label.Set(event, labelled.label);
    if (stats_.Has(Key::kDeviceOffset) && plan_.device_times.size() > 0) AddDeviceTime(event, time);
    if ((stats_.present() & ~(Bit(Key::kDeviceOffset) | Bit(Key::kDeviceDuration))) != 0 ||
        labelled.role == Role::kStep)
      AddHints(event, labelled, time.end);
  }

  // Steps repeat their ops, so a thread would wait for another at each new label. It works out the
  // labels of later events meanwhile.
  [[gnu::noinline]] Labelled WorkAheadAndWait(std::string_view message) {
    constexpr int kEventsAhead = 1024;
    Stats stats(plane_.stat_names);
    WireReader in(std::string_view(std::max(message.end(), labelled_until_), chunk_end_));
    for (int i = 0; i < kEventsAhead && in.Next(); ++i) {
      labelled_until_ = in.field_end();
      if (in.field() != XLine::kEvents) continue;
      const uint64_t id = EventFields::Read(in.Bytes(), stats).metadata_id;
      labels_.Get(plane_.MetadataIndex(id), stats, in.Bytes(), /*waits=*/false);
    }
    return labels_.Get(metadata_, stats_, message, /*waits=*/true);
  }

  [[gnu::always_inline]] void AddDeviceTime(EventId event, TimeRange ordinary) {
    const auto offset = static_cast<Picos>(stats_.IntegerOr(Key::kDeviceOffset, kTimeLimit));
    const auto duration = static_cast<Picos>(stats_.IntegerOr(Key::kDeviceDuration, kTimeLimit));
    if (WithinLimit(offset) && duration >= 0 && WithinLimit(duration))
      device_times_.Set(event - plan_.first, ordinary, {offset, offset + duration});
  }

  uint64_t Flow(Key type, Key id, uint64_t process) const {
    if (!stats_.Has(type) || !stats_.Has(id)) return kNoFlow;
    return FlowKey(stats_.IntegerOr(type, 0), stats_.IntegerOr(id, 0), process);
  }

  // Older TPU runtimes write no flow for a launch, only the fields that identify it.
  uint64_t TpuLaunchFlow(std::optional<uint64_t> ordinal) const {
    constexpr uint64_t kRunIdBits = (uint64_t{1} << 28) - 1;
    const std::optional<uint64_t> run = stats_.Integer(Key::kRunId);
    if (!run || !ordinal) return kNoFlow;
    return FlowKey(kTpuLaunch, HashOf(*ordinal, stats_.IntegerOr(Key::kQueueId, 0),
                                      *run & kRunIdBits, stats_.IntegerOr(Key::kCoreType, 0)));
  }

  // Most events have no hints, so this is kept out of line to keep their loop small.
  [[gnu::noinline]] void AddHints(EventId event, Labelled labelled, Picos end) {
    if (labelled.signal == Signal::kAllocation || labelled.signal == Signal::kDeallocation)
      AddAllocation(event, labelled.signal == Signal::kDeallocation);
    const bool on_host = plan_.kind == LineKind::kThread;
    uint64_t produces = Flow(Key::kProducerType, Key::kProducerId, plan_.process);
    uint64_t consumes = Flow(Key::kConsumerType, Key::kConsumerId,
                             stats_.IntegerOr(Key::kConsumerProcess, plan_.process));
    if (on_host && labelled.role == Role::kOp) {
      decoded_.cpu_ops.push_back({event, stats_.HasInteger(Key::kRunId),
                                  stats_.IntegerOr(Key::kRunId, 0),
                                  stats_.IntegerOr(Key::kDeviceOrdinal, 0), produces});
      return;
    }
    if (labelled.signal == Signal::kCpuOpEnd && consumes != kNoFlow) {
      decoded_.cpu_op_ends.push_back({consumes, events_.start[event], event});
      return;
    }
    if (labelled.signal == Signal::kCpuExecutionEnd && stats_.Has(Key::kRunId)) {
      decoded_.cpu_execution_ends.push_back(
          {CpuExecutionKey(stats_.IntegerOr(Key::kDeviceOrdinal, 0),
                           stats_.IntegerOr(Key::kRunId, 0)),
           end, event});
    }
    if (labelled.signal == Signal::kLoaderFunction && stats_.HasInteger(Key::kId))
      decoded_.loader_calls.push_back(stats_.IntegerOr(Key::kId, 0));
    if (labelled.signal == Signal::kExecutor && stats_.HasInteger(Key::kId))
      decoded_.executors.push_back({stats_.IntegerOr(Key::kId, 0), event});
    if (stats_.HasInteger(Key::kCorrelationId)) {
      // A launch may also be in a flow of its own, but an event has only one cause.
      const uint64_t flow = FlowKey(kCorrelation, stats_.IntegerOr(Key::kCorrelationId, 0));
      if (on_host) hints_.producers.emplace_back(flow, event);
      if (!on_host) consumes = flow;
    }
    if (labelled.signal == Signal::kTpuEnqueue && produces == kNoFlow) {
      produces = TpuLaunchFlow(stats_.Integer(Key::kDeviceOrdinal));
    }
    if (labelled.role == Role::kProgramExecution && consumes == kNoFlow) {
      consumes = TpuLaunchFlow(plan_.device_ordinal);
    }
    const bool grouped = stats_.HasInteger(Key::kGroupId);
    const uint64_t group = stats_.IntegerOr(Key::kGroupId, 0);
    if (labelled.role == Role::kStep || labelled.role == Role::kImplicitStep) {
      AddStepNumber(event);
      if (grouped && on_host) hints_.producers.emplace_back(GroupFlow(group), event);
      if (grouped && !on_host) consumes = GroupFlow(group);
    } else if (grouped && plan_.kind == LineKind::kGpuStream && labelled.role != Role::kOther) {
      Group& entry = decoded_.groups[group];
      entry.time.Include({starts_[event], end});
      entry.computes = entry.computes || labelled.computes;
    }
    if (produces != kNoFlow) hints_.producers.emplace_back(produces, event);
    if (consumes != kNoFlow) hints_.consumers.emplace_back(consumes, event);
  }

  void AddAllocation(EventId event, bool frees) {
    if (!stats_.Has(Key::kAllocated)) return;
    const auto size = [&](Key key) {
      return static_cast<int64_t>(std::min<uint64_t>(stats_.IntegerOr(key, 0), INT64_MAX / 4));
    };
    const int64_t in_use = size(Key::kReserved) + size(Key::kAllocated);
    allocations_.Append(
        {event,
         static_cast<int16_t>(
             size(stats_.Has(Key::kAllocatorIndex) ? Key::kAllocatorIndex : Key::kDeviceOrdinal)),
         frees, static_cast<float>(stats_.Number(Key::kFragmentation).value_or(NAN)),
         stats_.IntegerOr(Key::kAddress, 0), size(Key::kAllocationBytes), in_use,
         stats_.Has(Key::kAvailable) ? in_use + size(Key::kAvailable) : 0,
         size(Key::kLifetimePeak)});
  }

  void AddStepNumber(EventId event) {
    std::optional<uint64_t> number = stats_.Integer(Key::kStepNum);
    if (!number) number = ParseStepName(stats_.Text(Key::kStepName)).number;
    if (!number) number = ParseStepName(plane_.metadata[metadata_].name).number;
    if (number) hints_.step_numbers.push_back({*number, event});
  }

  LinePlan& plan_;
  const Plane& plane_;
  TraceBuilder& builder_;
  Events& events_;
  Picos* const starts_;
  Durations::Writer durations_;
  DeviceTimes::Writer device_times_;
  Stats stats_;
  const char* const chunk_end_;
  const char* labelled_until_;
  uint32_t metadata_ = 0;
  PlaneLabels::Cursor labels_;
  const Picos origin_;
  TimeRange usable_offsets_;
  Hints hints_;
  Column<Allocation> allocations_;  // The trace gets a copy that has no spare room.
  Decoded decoded_;
};

#ifdef __x86_64__
[[gnu::target("bmi,bmi2")]]
#endif
Decoded
DecodeWithPext(LinePlan& plan, const Chunk& chunk, const char* file_start, TraceBuilder& builder) {
  return ChunkDecoder(plan, chunk, builder).Decode<true>(chunk, file_start);
}

}  // namespace

Decoded DecodeChunk(LinePlan& plan, const Chunk& chunk, const char* file_start,
                    TraceBuilder& builder) {
  return HasQuickPext() ? DecodeWithPext(plan, chunk, file_start, builder)
                        : ChunkDecoder(plan, chunk, builder).Decode<false>(chunk, file_start);
}

uint64_t GroupFlow(uint64_t group) { return FlowKey(kGroup, group); }

}  // namespace stepscope::xplane

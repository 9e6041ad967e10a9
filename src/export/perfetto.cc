#include "export/perfetto.h"

#include <map>
#include <protozero/pbf_writer.hpp>
#include <set>

#include "base/text.h"

namespace stepscope {
namespace {

using timeline::Row;
using Message = protozero::pbf_writer;

// Field numbers and values, from Perfetto's protos/perfetto/trace.
constexpr uint32_t kTracePacket = 1;
namespace packet {
enum : uint8_t {
  kTimestamp = 8,
  kSequence = 10,
  kEvent = 11,
  kInterned = 12,
  kFlags = 13,
  kDescriptor = 60
};
enum : uint8_t { kStateCleared = 1, kNeedsState = 2 };
}  // namespace packet
namespace descriptor {
enum : uint8_t { kUuid = 1, kName = 2, kParent = 5, kCounter = 8, kOrdering = 11, kRank = 12 };
constexpr int kExplicitOrder = 3;
constexpr int kCounterUnit = 3;
constexpr int kUnitBytes = 3;
}  // namespace descriptor
namespace event {
enum : uint8_t {
  kAnnotation = 4,
  kType = 9,
  kNameId = 10,
  kTrack = 11,
  kValue = 44,
  kFlow = 47,
  kFlowEnd = 48
};
enum : uint8_t { kBegin = 1, kEnd = 2, kInstant = 3, kCounter = 4 };
}  // namespace event
namespace annotation {
enum : uint8_t { kNameId = 1, kInteger = 4, kNumber = 5, kText = 6, kJson = 9 };
}
namespace interned {
enum : uint8_t { kEventName = 2, kAnnotationName = 3 };
enum : uint8_t { kId = 1, kName = 2 };
}  // namespace interned

uint64_t Nanoseconds(Picos time) {
  return (std::max<Picos>(time, 0) + kNanosecond / 2) / kNanosecond;
}

class PerfettoWriter {
 public:
  explicit PerfettoWriter(const Sink& write) : write_(write) {
    AddPacket(packet::kStateCleared, [](Message&) {});
  }

  uint64_t AddTrack(std::string_view name, uint64_t parent, const Row* counter = nullptr) {
    const uint64_t uuid = ++tracks_;
    AddPacket(0, [&](Message& out) {
      Message track(out, packet::kDescriptor);
      track.add_uint64(descriptor::kUuid, uuid);
      track.add_string(descriptor::kName, ValidUtf8(name));
      if (parent != 0) track.add_uint64(descriptor::kParent, parent);
      track.add_enum(descriptor::kOrdering, descriptor::kExplicitOrder);
      track.add_int32(descriptor::kRank, static_cast<int32_t>(uuid));
      if (counter == nullptr) return;
      Message(track, descriptor::kCounter)
          .add_enum(descriptor::kCounterUnit, counter->counts_bytes ? descriptor::kUnitBytes : 0);
    });
    return uuid;
  }

  void BeginHost(const Trace& trace) {
    flow_base_ += uint64_t{1} << 32;
    effects_.clear();
    for (const Track& track : trace.tracks) {
      for (EventId effect = track.first; effect < track.end; ++effect) {
        if (trace.events.cause[effect] != kNone)
          effects_.emplace_back(trace.events.cause[effect], effect);
      }
    }
    std::sort(effects_.begin(), effects_.end());
  }

  void AddCounter(const Row& row, uint64_t parent) {
    const uint64_t track = AddTrack(row.name, parent, &row);
    for (const timeline::Sample& sample : row.counter->series().samples()) {
      AddEvent(track, Nanoseconds(sample.time), event::kCounter,
               [&](Message& out) { out.add_double(event::kValue, sample.value); });
    }
  }

  // Slices on a Perfetto track must nest, so those that overlap go to more tracks of that name.
  void AddSlices(const Row& row, uint64_t parent) {
    struct Stack {
      uint64_t track;
      std::vector<uint64_t> ends;
    };
    const auto close_until = [&](Stack& stack, uint64_t time) {
      for (; !stack.ends.empty() && stack.ends.back() <= time; stack.ends.pop_back())
        AddEvent(stack.track, stack.ends.back(), event::kEnd, [](Message&) {});
    };
    const bool nests =
        row.kind != timeline::RowKind::kInFlight && row.kind != timeline::RowKind::kStream;
    // After this many tracks, only the one that ends first is tried, to keep the search short.
    constexpr size_t kTriedInOrder = 16;
    std::vector<Stack> stacks;
    std::set<std::pair<uint64_t, size_t>> others_by_end;
    for (EventId id = row.spans.first; id < row.spans.end; ++id) {
      const uint64_t start = Nanoseconds(row.spans.start(id));
      const uint64_t end = Nanoseconds(row.spans.time(id).end);
      const auto tried = stacks.begin() + std::min(stacks.size(), kTriedInOrder);
      auto stack = std::find_if(stacks.begin(), tried, [&](Stack& candidate) {
        close_until(candidate, start);
        return candidate.ends.empty() || (nests && end <= candidate.ends.back());
      });
      if (stack == tried && !others_by_end.empty() && others_by_end.begin()->first <= start) {
        stack = stacks.begin() + others_by_end.extract(others_by_end.begin()).value().second;
        close_until(*stack, start);
      } else if (stack == tried) {
        stack = stacks.insert(stacks.end(), {AddTrack(row.name, parent), {}});
      }
      if (const size_t index = stack - stacks.begin(); index >= kTriedInOrder)
        others_by_end.emplace(end, index);
      AddSlice(row, id, stack->track, start, end > start ? event::kBegin : event::kInstant);
      if (end > start) stack->ends.push_back(end);
    }
    for (Stack& stack : stacks) close_until(stack, UINT64_MAX);
  }

  void Flush() {
    write_(buffer_);
    buffer_.clear();
  }

 private:
  template <typename Fill>
  void AddPacket(uint32_t flags, Fill fill) {
    constexpr size_t kPartBytes = 1 << 20;
    {
      Message trace(buffer_);
      Message out(trace, kTracePacket);
      out.add_uint32(packet::kSequence, 1);
      if (flags != 0) out.add_uint32(packet::kFlags, flags);
      fill(out);
    }
    if (buffer_.size() >= kPartBytes) Flush();
  }

  template <typename Fill>
  void AddEvent(uint64_t track, uint64_t time, int type, Fill fill) {
    AddPacket(packet::kNeedsState, [&](Message& out) {
      out.add_uint64(packet::kTimestamp, time);
      if (!new_names_.empty()) out.add_message(packet::kInterned, std::exchange(new_names_, {}));
      Message body(out, packet::kEvent);
      body.add_enum(event::kType, type);
      body.add_uint64(event::kTrack, track);
      fill(body);
    });
  }

  // Returns the name's id. A new name is written in the packet of the next event.
  uint64_t Intern(uint8_t kind, std::string_view name) {
    auto& ids = kind == interned::kEventName ? event_names_ : annotation_names_;
    if (const uint64_t* id = Find(ids, name)) return *id;
    const uint64_t id = ids.size() + 1;
    ids.emplace(name, id);
    Message names(new_names_);
    Message entry(names, kind);
    entry.add_uint64(interned::kId, id);
    entry.add_string(interned::kName, ValidUtf8(name));
    return id;
  }

  static void AddValue(Message& out, std::string_view json) {
    if (const auto integer = ParseNumber<int64_t>(json)) {
      out.add_int64(annotation::kInteger, *integer);
    } else if (const auto number = ParseNumber<double>(json)) {
      out.add_double(annotation::kNumber, *number);
    } else if (json.starts_with('"') && Contains(json, "\\")) {
      out.add_string(annotation::kJson, ValidUtf8(json));
    } else {
      if (ConsumePrefix(json, "\"")) ConsumeSuffix(json, "\"");
      out.add_string(annotation::kText, ValidUtf8(json));
    }
  }

  void AddSlice(const Row& row, EventId id, uint64_t track, uint64_t start, int type) {
    const Trace& trace = *row.trace;
    const bool recorded = row.track != kNone;
    const uint64_t name = Intern(interned::kEventName, row.Title(row.label(id)));
    std::vector<Argument> arguments;
    if (recorded && trace.arguments) arguments = trace.arguments(trace.events.record[id]);
    for (const Argument& argument : arguments) Intern(interned::kAnnotationName, argument.name);
    AddEvent(track, start, type, [&](Message& out) {
      out.add_uint64(event::kNameId, name);
      for (const Argument& argument : arguments) {
        Message entry(out, event::kAnnotation);
        entry.add_uint64(annotation::kNameId, annotation_names_.at(argument.name));
        AddValue(entry, argument.json_value);
      }
      if (!recorded) return;
      if (trace.events.cause[id] != kNone) out.add_fixed64(event::kFlowEnd, flow_base_ + id);
      for (auto link = std::lower_bound(effects_.begin(), effects_.end(), std::pair(id, 0U));
           link != effects_.end() && link->first == id; ++link) {
        out.add_fixed64(event::kFlow, flow_base_ + link->second);
      }
    });
  }

  const Sink& write_;
  std::string buffer_;
  std::string new_names_;
  HashMap<std::string, uint64_t> event_names_;
  HashMap<std::string, uint64_t> annotation_names_;
  uint64_t tracks_ = 0;
  uint64_t flow_base_ = 0;
  std::vector<std::pair<EventId, EventId>> effects_;  // Sorted pairs of cause and effect.
};

}  // namespace

void WritePerfetto(const timeline::Timeline& timeline, const Sink& write) {
  PerfettoWriter writer(write);
  const Trace* host = nullptr;
  std::map<std::string, uint64_t> groups;  // The host's own track is the unnamed one.
  for (const Row& row : timeline.rows()) {
    if (std::exchange(host, row.trace) != row.trace) {
      writer.BeginHost(*host);
      groups = {{"", writer.AddTrack(host->host, 0)}};
    }
    if (!groups.contains(row.group)) groups[row.group] = writer.AddTrack(row.group, groups[""]);
    if (row.counter) {
      writer.AddCounter(row, groups[row.group]);
    } else {
      writer.AddSlices(row, groups[row.group]);
    }
  }
  writer.Flush();
}

}  // namespace stepscope

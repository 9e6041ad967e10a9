#include "import/xplane/xplane.h"

#include <fmt/core.h>

#include <algorithm>
#include <map>

#include "base/error.h"
#include "base/parallel.h"
#include "base/text.h"
#include "import/common/finish.h"
#include "import/xplane/arguments.h"
#include "import/xplane/cpu_ops.h"
#include "import/xplane/plan.h"
#include "import/xplane/sensors.h"
#include "import/xplane/tpu_clock.h"
#include "io/content.h"

namespace stepscope::xplane {
namespace {

struct Content {
  std::shared_ptr<const Input> input;
  std::string_view bytes;
  bool cut = false;
};

// Names follow the events in each plane, so a compressed file is unpacked whole.
Content Unpack(const Source& source) {
  if (!ContentStream::IsCompressed(source.input->bytes())) {
    return {source.input, source.input->bytes()};
  }
  const auto stream = ContentStream::Open(source.input);
  const auto input = Input::Own(stream->ReadAll());
  if (stream->ending() == ContentStream::Ending::kDamaged) {
    throw Error("is damaged: its compressed data does not decode; copy it again from its source");
  }
  return {input, input->bytes(), stream->ending() == ContentStream::Ending::kCut};
}

struct Task {
  LinePlan* line;
  const Chunk* chunk;
};

// Files that TensorFlow grouped tag device work with its step, but may lack a line of steps.
void AddStepsFromGroups(const Plan& plan, const std::vector<Task>& tasks,
                        const std::vector<Decoded>& decoded, TraceBuilder& builder) {
  std::map<DeviceId, std::map<uint64_t, Group>> by_device;
  for (size_t i = 0; i < tasks.size(); ++i) {
    for (const auto& [id, part] : decoded[i].groups) {
      Group& group = by_device[tasks[i].line->device][id];
      group.time.Include(part.time);
      group.computes = group.computes || part.computes;
    }
  }
  for (const LinePlan& line : plan.lines) {
    if (line.kind == LineKind::kSteps) by_device.erase(line.device);
  }
  Events& events = builder.trace().events;
  Hints hints;
  for (auto& [device, groups] : by_device) {
    std::erase_if(groups, [](const auto& entry) { return !entry.second.computes; });
    EventId event = builder.AddTrack("Steps", TrackKind::kSteps, device, groups.size());
    for (const auto& [id, group] : groups) {
      events.start[event] = group.time.start;
      events.duration.Set(event, std::min(group.time.duration(), kTimeLimit));
      events.label.Set(event, builder.AddLabel({.name = "step", .role = Role::kStep}));
      if (builder.keeps_records()) events.record[event] = 0;
      hints.step_numbers.push_back({id, event});
      hints.consumers.push_back({GroupFlow(id), event++});
    }
  }
  builder.AddHints(std::move(hints));
}

// tf.data runs its functions through the same executor as the model.
void MarkLoaderExecutors(const std::vector<Decoded>& decoded, TraceBuilder& builder) {
  HashSet<uint64_t> calls;
  for (const Decoded& chunk : decoded)
    calls.insert(chunk.loader_calls.begin(), chunk.loader_calls.end());
  if (calls.empty()) return;
  const LabelId stage =
      builder.AddLabel({"ExecutorState::Process", Role::kInputStage, Activity::kInput});
  for (const Decoded& chunk : decoded) {
    for (const auto [call, event] : chunk.executors) {
      if (calls.contains(call)) builder.trace().events.label.Set(event, stage);
    }
  }
}

void CorrectTpuClocks(Plan& plan, TraceBuilder& builder) {
  std::vector<std::span<LinePlan>> planes;
  for (size_t first = 0, end = 0; first < plan.lines.size(); first = end) {
    while (end < plan.lines.size() && plan.lines[end].plane == plan.lines[first].plane) ++end;
    planes.emplace_back(&plan.lines[first], end - first);
  }
  ParallelFor(planes.size(), [&](size_t i) { UseDeviceClock(planes[i], builder); });
}

void DecodeEvents(const Source& source, const Content& content, const Space& space,
                  TraceBuilder& builder) {
  Programs programs(space, builder);
  Plan plan = PlanTracks(space, programs, builder);
  std::vector<Task> tasks;
  for (LinePlan& line : plan.lines) {
    for (const Chunk& chunk : line.line->chunks) tasks.push_back({&line, &chunk});
  }
  std::vector<Decoded> decoded(tasks.size());
  ParallelFor(tasks.size(), [&](size_t i) {
    const auto [line, chunk] = tasks[i];
    decoded[i] = DecodeChunk(*line, *chunk, content.bytes.data(), builder);
    content.input->Release(chunk->fields);
    if (source.progress == nullptr) return;
    source.progress->done += static_cast<uint64_t>(
        PicoSum{chunk->fields.size()} * source.input->bytes().size() / content.bytes.size());
  });
  for (const Decoded& chunk : decoded) {
    builder.AddCaveat("bad-durations", kBadDurationsMessage, chunk.bad_durations);
    builder.AddCaveat("unnamed-events",
                      "The names of some events are missing from the file. Those on a device "
                      "count as busy time of no known kind.",
                      chunk.unnamed_events);
  }
  builder.trace().unused_programs = programs.Unused();
  MarkLoaderExecutors(decoded, builder);
  CorrectTpuClocks(plan, builder);
  MoveCpuOpsToDevices(decoded, builder);
  AddStepsFromGroups(plan, tasks, decoded, builder);
}

void NoteCut(const Space& space, const Source& source, TraceBuilder& builder) {
  if (builder.trace().events.start.empty()) {
    throw Error("is cut short before its first whole event; copy it again, or capture again");
  }
  builder.conventions().cut = true;
  const Plane& last = space.planes.back();
  builder.AddCaveat(
      "file-cut",
      fmt::format("The file of {} stops early{}. Whole events before that are used, but devices, "
                  "threads and names after it are missing, so totals may be too low.",
                  source.host,
                  last.cut && !last.name.empty() ? fmt::format(", inside {}", last.name) : ""));
}

Trace Read(const Source& source, const Content& content) {
  const auto space = std::make_shared<const Space>(
      ScanSpace(content.bytes, *content.input, source.input->bytes().size()));
  const bool has_sensors = NamesSensors(*space);
  TraceBuilder builder(source.keep_arguments || has_sensors);
  builder.trace().host = source.host;
  builder.trace().buffers.push_back(content.input);
  builder.conventions().cut = source.known_to_be_cut;
  for (const std::string_view error : space->errors) builder.AddCaveat("recorder-error", error);
  for (const std::string_view text : space->warnings) builder.AddCaveat("recorder-warning", text);
  DecodeEvents(source, content, *space, builder);
  if (space->cut || content.cut) NoteCut(*space, source, builder);
  if (builder.keeps_records()) {
    builder.trace().arguments = [space, content](uint64_t record) {
      return record == 0 ? std::vector<Argument>() : ReadArguments(*space, content.bytes, record);
    };
  }
  Trace trace = FinishImport(builder);
  if (has_sensors) trace.sensors = ReadSensors(trace);
  if (!source.keep_arguments) {
    trace.arguments = nullptr;
    trace.events.record = {};
  }
  return trace;
}

// A tool that reads binary data as UTF-8 replaces most bytes above 127 with U+FFFD.
bool WasEditedAsText(std::string_view bytes) {
  const std::string_view head = bytes.substr(0, 4096);
  size_t replacements = 0;
  for (size_t at = 0; (at = head.find(kReplacementCharacter, at)) != std::string_view::npos; ++at) {
    ++replacements;
  }
  return replacements >= 4 && Contains(head.substr(0, 8), kReplacementCharacter);
}

bool NamesPlane(std::string_view plane) {
  for (WireReader in(plane, /*may_be_cut=*/true); in.Next() && in.field() <= XPlane::kName;) {
    if (in.field() == XPlane::kId && in.type() != WireReader::Type::kVarint) return false;
    if (in.field() == XPlane::kName) {
      return StartsWithAny(in.Bytes(), {"/", "Task Env", "Host ", "#Chip", "Syscalls"});
    }
  }
  return false;
}

}  // namespace

bool Recognizes(std::string_view head) {
  try {
    for (WireReader in(head, /*may_be_cut=*/true); in.Next() && in.field() <= XSpace::kHostnames;) {
      if (in.type() != WireReader::Type::kBytes) return false;
      if (in.field() == XSpace::kPlanes && NamesPlane(in.Bytes())) return true;
    }
  } catch (const MalformedWire&) {
    return false;
  }
  return false;
}

bool LooksWhole(std::string_view content) {
  try {
    WireReader in(content);
    while (in.Next()) {
    }
    return true;
  } catch (const MalformedWire&) {
    return false;
  }
}

Trace Import(const Source& source) {
  Content content = Unpack(source);
  if (WasEditedAsText(content.bytes)) {
    throw Error(
        "is damaged: a tool saved it as UTF-8 text, which destroys binary data; get the original "
        "and copy it in binary mode");
  }
  // A crash can leave a file at its full length with zeros in place of its end.
  constexpr size_t kZerosOfACrash = 32;
  const size_t filled = content.bytes.find_last_not_of('\0') + 1;
  if (content.bytes.size() - filled >= kZerosOfACrash) {
    content.bytes = content.bytes.substr(0, filled);
    content.cut = true;
  }
  try {
    return Read(source, content);
  } catch (const MalformedWire& malformed) {
    throw Error(fmt::format(
        "is damaged near byte {}: it is not valid XPlane data there; copy it again in binary "
        "mode, or capture again",
        malformed.position - content.bytes.data()));
  }
}

}  // namespace stepscope::xplane

#pragma once

#include <array>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/caveats.h"
#include "base/column.h"
#include "base/hash_map.h"
#include "base/memo.h"
#include "base/picos.h"
#include "base/rare.h"
#include "trace/compact_columns.h"
#include "trace/cost.h"
#include "trace/sensor.h"

namespace stepscope {

// Indexes into the tables of one Trace.
using EventId = uint32_t;
using LabelId = uint32_t;
using OpId = uint32_t;
using ProgramId = uint32_t;
using TrackId = uint32_t;
using DeviceId = uint32_t;
using StepId = uint32_t;

// What an event's time is spent on. kUnknown is device work whose description was lost.
enum class Activity : uint8_t {
  kNone,
  kCompute,
  kCommunication,
  kCopy,
  kInput,
  kCompile,
  kUnknown
};

// What kind of event a label describes. The role also decides what the label's subject holds.
enum class Role : uint8_t {
  kOther,
  kStep,           // A step marker. The subject is the kind of step.
  kImplicitStep,   // A runtime's top-level range, used as a step only if the user marked none.
  kDispatch,       // The call of a compiled function. The subject is the function.
  kEnqueue,        // The host starts one execution of the subject program on one device.
  kCompile,        // A compiler backend at work. The subject is the program, if it is known.
  kAutotuning,     // The compiler builds or times candidate kernels.
  kLaunch,         // A driver call that starts device work. The subject may name its kernel.
  kOperator,       // A framework op on a host thread.
  kScope,          // An annotation or a module. The subject is added to the scope of ops inside it.
  kOptimizerStep,  // A kScope around an optimizer's update, which ends a step if none is marked.
  kPythonFrame,    // The subject is its file and line, if it is the user's code.
  kInputWait,      // A runtime waits for the next batch.
  kInputStage,     // A part of an input pipeline, which may run in the background.
  kProgramExecution,
  kOp,        // One whole execution of an op on a device.
  kKernel,    // All or part of an op's execution on a GPU.
  kTransfer,  // A logged copy or memset.
  kInFlight,  // Asynchronous work, which overlaps other events and takes no part in nesting.
  kBarrier,   // A device waits for other workers, even if an op's event covers that time.
};

enum class TrackKind : uint8_t {
  kThread,
  kStream,         // Device work, one event after another.
  kOps,            // Device work, where a loop contains its body.
  kConcurrentOps,  // Device work from a thread pool, where overlap does not imply nesting.
  kPrograms,
  kSteps,
  kInFlight,
  kOther,  // Shown on the timeline, but never added to a total.
};

enum class DeviceKind : uint8_t { kCpu, kGpu, kTpu };
enum class Phase : uint8_t { kSteady, kWarmup, kPartial };
enum class Framework : uint8_t { kUnknown, kJax, kPyTorch, kTensorFlow };

// The kinds of compute that a report tells apart. Elementwise work includes norms and reductions.
enum class WorkKind : uint8_t { kOther, kElementwise, kProduct, kAttention, kOptimizer };

// The parts of one of a model's repeated layers. Attention includes its projections.
enum class LayerPart : uint8_t { kOther, kAttention, kMlp, kExperts, kNorm, kCommunication };
constexpr size_t kLayerParts = 6;

// What serves a language model. kTransformers is Hugging Face's `generate`, or a loop like it.
enum class Engine : uint8_t { kNone, kVllm, kSglang, kTensorRtLlm, kTransformers };

// How a compiled op that computes nothing rearranges its input. A round trip narrows to 16 bits
// what another op had widened from them.
enum class Reformat : uint8_t { kNone, kReshape, kLayoutCopy, kCast, kRoundTrip };

std::string_view NameOf(Activity activity);
std::string_view NameOf(WorkKind kind);
std::string_view NameOf(LayerPart part);
std::string_view NameOf(DeviceKind kind);
std::string_view NameOf(Phase phase);

// In the structs below, empty text means unknown, and the Trace owns the characters.

// A compiled program, such as an XLA module.
struct Program {
  std::string_view name;
  std::optional<uint64_t> id;
  bool compiled_in_capture = false;
  std::string_view hlo;       // An HloProto, if the profile has it.
  bool autotuning = false;    // A candidate that the compiler timed, and not the job's own work.
  std::string_view function;  // Equals NameTraits::function of the host events that name it.
};

// One place in a model or program that does work.
struct Op {
  ProgramId program = kNone;
  std::string_view name;
  // An HLO opcode or kind of fusion. Importers give other ops the same words where those fit.
  std::string_view category;
  std::string_view scope;
  std::string_view source;
  std::string_view framework_op;
  std::string_view framework_type;
  std::string_view expression;
  std::string_view input_shapes;  // As JSON, like input_types.
  std::string_view input_types;
  std::string_view caller;  // The name of the loop or call that runs it.
  // The ops of its program whose results it needs, separated by spaces. Only a collective's
  // operands, and the operands that are collectives, are listed.
  std::string_view operands;
  std::optional<bool> in_loop;
  Cost cost;
  Reformat reformat = Reformat::kNone;
  bool control_flow = false;        // A loop, call or conditional, which runs other ops.
  bool never_communicates = false;  // Unlike a custom operator, it is known to do local work.

  bool is_product() const {
    return category == "dot" || category == "convolution" || category == "attention";
  }
  bool is_gradient() const { return category == "autograd"; }
  // The start or the end of an asynchronous op. Its event is not as long as the op's work.
  bool is_async_part() const { return category.ends_with("-start") || category.ends_with("-done"); }
  bool operator==(const Op&) const = default;
};

struct LaunchShape {
  std::array<uint32_t, 3> grid{};  // Zeros when unknown, like block.
  std::array<uint32_t, 3> block{};
  std::optional<uint32_t> registers;
  std::optional<uint32_t> shared_bytes;
  std::optional<double> occupancy;
  bool operator==(const LaunchShape&) const = default;
};

// The arguments of a collective, as the recorder or the HLO gives them.
struct Collective {
  std::string_view kind;   // As XLA spells it: "all-reduce".
  std::string_view group;  // The same text on all of its members.
  std::optional<uint32_t> group_size;
  std::optional<double> message_bytes;  // The size of one member's part of the data.
  std::optional<int64_t> peer;          // The other rank of a send or a receive.
  bool operator==(const Collective&) const = default;
};

// What a label's name says about its events. Only import/names knows the names that frameworks and
// libraries use. It fills this in, and all later code reads these fields in place of the name.
struct NameTraits {
  bool waits_for_device = false;  // A host call that blocks until a device has finished.
  bool synchronizes_gpu = false;  // Such a call, to CUDA or HIP.
  bool awaits_event = false;      // Such a call, for one event and not for all earlier work.
  bool reads_value = false;       // A host call that fetches an array's value.
  bool orders_streams = false;    // It makes a stream wait for an event.
  bool launches_graph = false;    // It replays a CUDA or HIP graph.
  bool begins_graph = false;  // Launches after it are recorded into such a graph, and do not run.
  bool ends_graph = false;
  bool driver_copy = false;  // A copy by the GPU's driver, in any direction.
  // These two are true of a logged copy, and of the host call that starts one.
  bool copies_to_device = false;
  bool copies_to_host = false;
  std::optional<bool> pinned;  // Whether a logged copy's host memory is pinned, if it says.

  bool builtin_operator = false;  // An operator of PyTorch's own tensor library.
  bool profiler_step = false;     // The marker of PyTorch's profiler, which gives no kind of step.
  bool ends_capture = false;      // The instant at which the recorder stopped.
  bool known_loader = false;      // A data library's own range, and not just named like a loader.
  bool in_evaluation = false;     // A host range or function that is named for evaluation.

  bool collects_garbage = false;
  bool saves_checkpoint = false;
  // These show that the job uses torch.compile, DistributedDataParallel or FSDP.
  bool from_torch_compile = false;
  bool from_ddp = false;
  bool from_fsdp = false;

  bool generic_collective = false;    // An operator that launches collectives of every kind.
  bool schedules_collective = false;  // It returns before the collective that it starts has ended.
  bool runs_collective = false;       // An operator that lasts as long as its collective.
  // The two ops that begin and end an asynchronous transfer.
  bool async_start = false;
  bool async_done = false;

  // What a kernel's name suggests. It is kNone if the name leaves no doubt about the activity.
  Activity guessed_activity = Activity::kNone;
  std::optional<bool> tensor_cores;  // Empty for a matrix product whose name does not say.
  // For a dispatch, an enqueue or a compilation, a key that equals its Program::function.
  std::string_view function;

  bool operator==(const NameTraits&) const = default;
};

// Everything that repeats from one event to another. Events share a label by its id.
struct Label {
  std::string_view name;
  Role role = Role::kOther;
  Activity activity = Activity::kNone;
  OpId op = kNone;
  ProgramId program = kNone;  // Of a kProgramExecution.
  std::string_view subject;   // See Role.
  LaunchShape shape;
  Collective collective;
  // For an allocation, the op that asked for it and the shape of its tensor.
  std::string_view owner;
  std::string_view tensor;
  uint8_t element_bytes = 0;  // Of the tensors that a kernel works on, if its name tells.
  NameTraits traits;
  // For communication, collective.kind or else the kind that its names suggest. The passes cannot
  // use it, because it is set after they have decided which events communicate.
  std::string_view collective_kind;
  WorkKind work = WorkKind::kOther;    // These two are also set after the passes.
  LayerPart part = LayerPart::kOther;  // As far as its own names tell, so never kMlp.
  // For a kernel in a CUDA graph: its place in the order of recording, if the profile says, and
  // whether it is the first of its operator's call, if the recording does.
  uint32_t graph_node = 0;
  std::optional<bool> begins_op;

  bool operator==(const Label&) const = default;
};

// A thread, stream or line. Its events are [first, end), sorted by start and then longest first.
struct Track {
  std::string_view name;
  TrackKind kind = TrackKind::kThread;
  DeviceId device = kNone;
  EventId first = 0;
  EventId end = 0;
  bool drives = false;  // A thread that runs the training loop, so devices wait when it does.
  bool holds_counters = false;  // Its events are samples, with their values as arguments.
};

// The events, as one column for each field. Iterate over them by track, because ids between two
// tracks may be unused.
struct Events {
  Column<Picos> start;
  Durations duration;
  SmallIds label;
  BackLinks parent;   // What encloses it on its track.
  SparseLinks cause;  // What launched or scheduled it.
  // The key for Trace::arguments. The column is empty unless arguments were read.
  Column<uint64_t> record;

  TimeRange time(EventId event) const { return {start[event], start[event] + duration[event]}; }
  void Set(EventId event, TimeRange range, LabelId id) {
    start[event] = range.start;
    duration.Set(event, range.duration());
    label.Set(event, id);
  }
};

// Events that have no usable timestamp. They count in the totals of ops and kernels, and nowhere
// else.
struct Untimed {
  LabelId label = kNone;
  DeviceId device = kNone;
  int64_t count = 1;
  Picos duration = 0;
};

// The events in which a device does the work of ops, in order of start. Each is called an item.
struct Work {
  IdList event;
  IdRuns step;
  Column<bool> continues_op;  // True for the later kernels of one execution.
  Column<uint32_t> parent;    // An index into this list; empty if nothing nests.

  size_t size() const { return event.size(); }
  bool BeginsOp(size_t item) const { return !continues_op[item]; }
  // The first item that starts at or after the time, or else size().
  size_t FirstFrom(const Events& events, Picos time) const {
    return event.PartitionPoint(0, size(), [&](EventId each) { return events.start[each] < time; });
  }
  void SetParent(size_t item, uint32_t outer) {
    if (parent.empty()) parent = Column<uint32_t>(size(), kNone);
    parent[item] = outer;
  }
};

// One execution of a program on one device.
struct Execution {
  ProgramId program = kNone;
  TimeRange time;
  EventId launch = kNone;
  uint32_t work_count = 0;
  StepId step = kNone;
  Phase phase = Phase::kSteady;
};

// What the profile says that a device can do. Zero is unknown.
struct Hardware {
  double matrix_flops = 0;  // Per second, at 16 bits.
  double bandwidth = 0;     // Of main memory, in bytes per second.
  double memory_bytes = 0;
  double cores = 0;
  double clock_hz = 0;
  int capability = 0;  // 80 for 8.0.
  bool amd = false;
};

struct Device {
  std::string_view name;
  DeviceKind kind = DeviceKind::kCpu;
  std::string_view model;
  // A secondary processor, such as a SparseCore. Its ops are listed, but it does not time steps.
  bool auxiliary = false;
  Hardware hardware;
  Work work;
  // The ops' events are shorter than their work, so the device counts as busy for the whole of each
  // execution.
  bool ops_miss_work = false;
  std::vector<Execution> executions;  // In order of start.
  // For each step, when it ran on this device. The range does not exist if the device took no part.
  std::vector<TimeRange> step_windows;

  bool times_steps() const { return !auxiliary && work.size() > 0; }
};

// The kinds of step of a language model's server. A mixed step has both prompts and decodes.
constexpr std::string_view kPrefill = "prefill";
constexpr std::string_view kDecode = "decode";
constexpr std::string_view kMixed = "mixed";

// What a server's step worked on, as far as the profile says.
struct Batch {
  std::optional<int64_t> requests;
  std::optional<int64_t> decoding;   // The requests that are past their prompt.
  std::optional<int64_t> tokens;     // Those that the step computes.
  std::optional<int64_t> kv_tokens;  // Those that it attends to, cached or new.
  std::optional<double> scores;      // Query-key pairs in one head of one layer.
  bool replays_graph = false;
  std::optional<int64_t> graph_size;  // The tokens that the graph has room for.
  Picos idle_after = 0;  // The server then had no request for this long. That is not a gap.
};

struct Step {
  std::string_view kind;
  int64_t number = 0;
  Phase phase = Phase::kSteady;
  TimeRange time;
  TimeRange marker = TimeRange::Nothing();  // The host's marker, if the step has one.
  // The device whose window gives the step's time, or kNone if the host's marker does.
  DeviceId timed_by = kNone;
  std::optional<Picos> gap;
  StepId outer = kNone;  // A step of another kind whose marker encloses this one's.
  Rare<Batch> batch;

  // When the host launched its work, as far as that is known.
  TimeRange host_time() const { return marker.exists() ? marker : time; }
  // The step and the gap that follows it.
  TimeRange cycle() const { return {time.start, time.end + gap.value_or(0)}; }
};

struct Compilation {
  std::string_view program;
  TimeRange time;  // It includes tracing and lowering, if the call that triggered it was captured.
  ProgramId result = kNone;   // The program that it made, if that was then executed.
  std::string_view function;  // See NameTraits::function.
};

// Time in which the threads that drive the devices compile, or wait for input.
struct HostWait {
  TimeRange time;
  Activity activity = Activity::kNone;
  std::string_view subject;
};

// A wait for a GPU's stream that the recorder logged. A stream is the id of its track or, if it ran
// no work, some number that no track has.
struct LoggedWait {
  Picos called = 0;        // The start of the host's call.
  TrackId waiter = kNone;  // The stream that waits, or kNone if the calling thread does.
  TrackId stream = kNone;  // The stream that it waits for, or kNone for all of the device's.
  DeviceId device = kNone;
  Picos recorded = 0;  // It waits for the work that was launched before this time.
};

// An allocation or a release, with the allocator's state after it. The subject of the event's label
// is the allocator's name. If that is empty, `number` identifies the allocator.
struct Allocation {
  EventId event = kNone;
  int16_t number = 0;
  bool frees = false;
  float fragmentation = NAN;
  uint64_t address = 0;
  int64_t bytes = 0;  // Zero if the event does not say, and so are capacity and lifetime_peak.
  int64_t in_use = 0;
  int64_t capacity = 0;
  int64_t lifetime_peak = 0;
};

// A request to a model server, or a batch of such requests.
struct Served {
  EventId event = kNone;
  bool is_batch = false;
  std::string model;
  std::optional<Picos> device_time;     // For a request, this includes its batch's.
  std::optional<Picos> batching_delay;  // For a batch, the longest among its requests.
  std::optional<int64_t> batch_size;    // With padding.
  std::optional<int64_t> padding;
};

struct Argument {
  std::string name;
  std::string json_value;
};

struct FlightRecord;
struct MemorySnapshot;

// What one process recorded. Only TraceBuilder makes one, and it does not change afterwards.
struct Trace {
  std::string host;
  std::optional<int64_t> origin_unix_ns;
  std::optional<int64_t> process_index;  // Its place in the job, as XLA numbers it.
  std::optional<int64_t> rank;           // The same, as PyTorch does.
  DeviceKind device_kind = DeviceKind::kCpu;
  Framework framework = Framework::kUnknown;
  Engine engine = Engine::kNone;
  TimeRange extent = TimeRange::Nothing();
  uint64_t event_count = 0;
  bool steps_inferred = false;
  bool unread_device_events = false;  // The input has a device's events of a type we do not know.

  Events events;
  std::vector<Track> tracks;
  std::vector<Label> labels;
  std::vector<Op> ops;
  std::vector<Program> programs;
  std::vector<Program> unused_programs;  // The profile has their HLO, but none of their work.
  std::vector<Device> devices;
  std::vector<Untimed> untimed;
  // For work whose end was logged late, a time by which it is known to have finished.
  HashMap<EventId, uint64_t> finished_by;
  // The original durations of events that were shortened because they were impossible.
  HashMap<EventId, Picos> recorded_durations;
  // For a collective, its number among those of its group.
  HashMap<EventId, uint64_t> sequence_numbers;
  std::vector<LoggedWait> logged_waits;  // In order of their calls.
  std::vector<Step> steps;               // In order of start.
  std::vector<Compilation> compilations;
  std::vector<HostWait> host_waits;
  // Evaluations that interrupt training without steps of their own, in order. Their waits for
  // input are not in host_waits.
  std::vector<TimeRange> evaluations;
  std::vector<Column<Allocation>> allocations;  // In batches, in no set order.
  std::vector<Served> served;                   // Found only if events' arguments were read.
  std::vector<Sensor> sensors;

  // A dump of a process's state has one of these, and no events.
  std::shared_ptr<const MemorySnapshot> snapshot;
  std::shared_ptr<const FlightRecord> flight;

  Caveats caveats;
  // Decodes the arguments of the event with this record.
  std::function<std::vector<Argument>(uint64_t record)> arguments;
  std::vector<Column<char>> text;
  std::vector<std::shared_ptr<const void>> buffers;  // What programs' HLO points into.
  Memo memo;  // What several analyses derive from the trace, so that later questions are quick.

  bool is_dump() const { return snapshot || flight; }
  const Label& label(EventId event) const { return labels[events.label[event]]; }
  // The event's time, up to where it is known to have finished.
  TimeRange ActiveTime(EventId event) const {
    TimeRange time = events.time(event);
    if (const uint64_t* end = finished_by.empty() ? nullptr : Find(finished_by, event)) {
      time.end = std::clamp(static_cast<Picos>(*end), time.start, time.end);
    }
    return time;
  }
  TrackId TrackOf(EventId event) const;
  // A device's first track of this kind that has events, or null.
  const Track* FindTrack(DeviceId device, TrackKind kind) const;
  // The first event of the track that starts at or after the time, or else the track's end.
  EventId FirstFrom(TrackId track, Picos time) const;
  // The innermost event of the track that is running at the time, ends included.
  EventId At(TrackId track, Picos time) const;
  // The nearest event with the role, among this one and those that enclose it.
  EventId Enclosing(EventId event, Role role) const;
};

}  // namespace stepscope

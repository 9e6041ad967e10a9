#include "import/nsight/sqlite_export.h"

#include <fmt/core.h>

#include <algorithm>
#include <atomic>
#include <deque>
#include <map>

#include "base/error.h"
#include "base/parallel.h"
#include "import/common/finish.h"
#include "import/names/communication.h"
#include "import/nsight/database.h"
#include "import/nsight/gpus.h"
#include "import/nsight/ranges.h"
#include "import/nsight/waits.h"
#include "io/content.h"

namespace stepscope::nsight {
namespace {

constexpr int64_t kPushPop = 59;
constexpr int64_t kStartEnd = 60;

std::optional<Picos> ToPicos(std::optional<int64_t> ns) {
  const std::optional<TimeRange> instant = FromNanoseconds(ns, ns);
  return instant ? std::optional(instant->start) : std::nullopt;
}

struct Staged {
  TimeRange time;
  LabelId label;
  bool correlated;
  uint64_t launch;
};

struct Thread {
  std::string_view name;
  std::vector<Range> ranges;
  std::vector<Meaning> meanings;
  std::vector<Range> crossing;  // Ranges that need not nest, or end on another thread.
  Column<Staged> calls;
};

// By a process's device, then by stream.
using Streams = std::map<Ordinal, std::map<int64_t, Column<Staged>>>;

struct GraphNode {
  std::optional<int64_t> original;
  int64_t thread = 0;
  Picos created = 0;
};

class ExportReader {
 public:
  ExportReader(std::string_view bytes, TraceBuilder& builder, const RangeLabels::FindHlo& find_hlo)
      : bytes_(bytes), database_(bytes), builder_(builder), labels_(builder, find_hlo) {}

  void Read(bool skip_threads) {
    database_.ForEach("StringIds", {"id", "value"}, [&](const DatabaseRow& row) {
      strings_[row.Integer(0).value_or(0)] = text_.emplace_back(row.Text(1));
    });
    database_.ForEach("TARGET_INFO_SESSION_START_TIME", {"utcEpochNs"},
                      [&](const DatabaseRow& row) {
                        if (row.Integer(0) > 0 && row.Integer(0) < INT64_MAX / 2)
                          builder_.trace().origin_unix_ns = row.Integer(0);
                      });
    if (skip_threads) {
      ReadWorkInShares();
    } else {
      ReadThreadsAndWork();
    }
    ReserveHints();
    AddDevices();
    AddThreads();
    builder_.AddHints(std::move(hints_));
    builder_.trace().logged_waits = waits_.Finish();
    builder_.AddCaveat("events-skipped", "Events with no usable start or end are left out.",
                       skipped_);
  }

 private:
  void ReadThreadsAndWork() {
    // A graph's kernels take their ops from the ranges, and must wait for them.
    const bool has_graphs = database_.Has("CUDA_GRAPH_NODE_EVENTS");
    // The longest task is listed first, so that it starts first.
    std::vector<std::function<void()>> tasks;
    if (!has_graphs) tasks.emplace_back([&] { ReadWork(Database(bytes_)); });
    tasks.emplace_back([&] { ReadCalls(Database(bytes_)); });
    tasks.emplace_back([&] { ReadRanges(); });
    tasks.emplace_back([&] { waits_.Read(Database(bytes_)); });
    ParallelFor(tasks.size(), [&](size_t i) { tasks[i](); });
    InterpretRanges();
    if (has_graphs) ReadWork(database_);
  }

  std::string_view String(std::optional<int64_t> id) const {
    return id ? FindOr(strings_, *id, "") : "";
  }

  // Takes the start and the end in the first two columns.
  std::optional<TimeRange> TimeOf(const DatabaseRow& row) {
    const std::optional<TimeRange> time = FromNanoseconds(row.Integer(0), row.Integer(1));
    if (!time) ++skipped_;
    return time;
  }

  void ReadCalls(const Database& database) {
    HashMap<int64_t, LabelId> by_name;
    const auto add = [&](const DatabaseRow& row) {
      const std::optional<TimeRange> time = TimeOf(row);
      if (!time) return;
      const auto [label, added] = by_name.try_emplace(row.Integer(4).value_or(-1));
      if (added) {
        const std::string_view name = String(row.Integer(4));
        label.value() = builder_.AddLabel(
            {.name = name,
             .role =
                 ContainsAny(name, {"Launch", "Memcpy", "Memset"}) ? Role::kLaunch : Role::kOther,
             .op = builder_.AddOp({.name = name, .category = "runtime"})});
      }
      const int64_t thread = row.Integer(2).value_or(0);
      const std::optional<int64_t> correlation = row.Integer(3);
      calls_[thread].Append({*time, label->second, correlation.has_value(),
                             LaunchKey(thread, correlation.value_or(0))});
      last_call_ = std::max(last_call_, time->end);
    };
    for (const std::string_view table :
         {"CUPTI_ACTIVITY_KIND_RUNTIME", "CUPTI_ACTIVITY_KIND_DRIVER"}) {
      database.ForEach(table, {"start", "end", "globalTid", "correlationId", "nameId"}, add);
    }
  }

  void ReadRanges() {
    HashMap<int64_t, std::string_view> by_id;
    database_.ForEach(
        "NVTX_EVENTS", {"start", "end", "eventType", "text", "textId", "globalTid", "endGlobalTid"},
        [&](const DatabaseRow& row) {
          if (row.Integer(2) != kPushPop && row.Integer(2) != kStartEnd) return;
          std::string_view text = row.Text(3);
          if (text.empty()) {
            const auto [known, added] = by_id.try_emplace(row.Integer(4).value_or(-1));
            if (added) known.value() = labels_.Intern(String(row.Integer(4)));
            text = known->second;
          } else {
            text = labels_.Intern(text);
          }
          const int64_t thread = row.Integer(5).value_or(0);

          if (const std::optional<Picos> start = ToPicos(row.Integer(0));
              start && !row.Integer(1)) {
            unclosed_.push_back({thread, {{*start, *start}, text}});
          } else if (const std::optional<TimeRange> time = TimeOf(row)) {
            // A range that was open at exit can be exported with no length, at a time long after
            // the capture.
            if (time->duration() == 0) return;
            const bool crosses = row.Integer(6).value_or(thread) != thread;
            (crosses ? threads_[thread].crossing : threads_[thread].ranges)
                .push_back({*time, text});
            last_range_ = std::max(last_range_, time->end);
          }
        });
  }

  void InterpretRanges() {
    for (auto& [thread, calls] : calls_) threads_[thread].calls = std::move(calls);
    for (auto& [thread, range] : unclosed_) {
      range.time.end = std::clamp(std::max(last_call_, last_range_), range.time.start,
                                  range.time.start + kTimeLimit);
      threads_[thread].ranges.push_back(range);
    }
    builder_.AddCaveat("events-unpaired",
                       "Ranges that were never closed are taken to last until the capture ends.",
                       unclosed_.size());
    for (auto& [id, thread] : threads_) thread.meanings = labels_.InterpretThread(thread.ranges);
  }

  // The thunk that a graph's node belongs to. All kernels of a graph share one launch, but each
  // node was created inside the range of its own thunk.
  const Label* ThunkOfNode(int64_t process, int64_t node_id) {
    constexpr int kMostClones = 64;
    const GraphNode* node = Find(graph_nodes_, LaunchKey(process, node_id));
    for (int i = 0; node != nullptr && node->original && i < kMostClones; ++i) {
      node = Find(graph_nodes_, LaunchKey(process, *node->original));
    }
    const Thread* thread = node ? Find(threads_, node->thread) : nullptr;
    if (thread == nullptr) return nullptr;
    auto range =
        std::partition_point(thread->ranges.begin(), thread->ranges.end(),
                             [&](const Range& r) { return r.time.start <= node->created; });
    for (int i = 0; i < kMostClones && range != thread->ranges.begin(); ++i) {
      const Meaning& meaning = thread->meanings[--range - thread->ranges.begin()];
      if (range->time.Contains(node->created) && meaning.role == Role::kOperator) {
        return &builder_.trace().labels[meaning.label];
      }
    }
    return nullptr;
  }

  // Takes the start, end, process, device, stream and correlation id in the first six columns.
  void AddWork(const DatabaseRow& row, LabelId label, Streams& streams) {
    const std::optional<TimeRange> time = TimeOf(row);
    if (!time) return;
    const int64_t process = row.Integer(2).value_or(0);
    const std::optional<int64_t> correlation = row.Integer(5);
    streams[{row.Integer(3).value_or(0), ProcessOf(process)}][row.Integer(4).value_or(0)].Append(
        {*time, label, correlation.has_value(), LaunchKey(process, correlation.value_or(0))});
  }

  void ReadWork(const Database& database) {
    ReadGraphNodes(database);
    ReadKernels(database, {0, 1}, streams_);
    ReadTransfers(database);
  }

  void ReadWorkInShares() {
    constexpr size_t kMostShares = 8;
    std::vector<Streams> shares(std::min(CoreCount(), kMostShares));
    ParallelFor(shares.size(), [&](size_t i) {
      ReadKernels(Database(bytes_), {i, shares.size()}, i == 0 ? streams_ : shares[i]);
    });
    for (const Streams& share : shares) {
      for (const auto& [device, streams] : share) {
        for (const auto& [stream, work] : streams) streams_[device][stream].Append(work);
      }
    }
    ReadTransfers(database_);
  }

  void ReadGraphNodes(const Database& database) {
    database.ForEach(
        "CUDA_GRAPH_NODE_EVENTS", {"start", "globalTid", "graphNodeId", "originalGraphNodeId"},
        [&](const DatabaseRow& row) {
          const int64_t thread = row.Integer(1).value_or(0);
          GraphNode& node = graph_nodes_[LaunchKey(thread, row.Integer(2).value_or(0))];
          node = {row.Integer(3).value_or(0) != 0 ? row.Integer(3) : node.original, thread,
                  ToPicos(row.Integer(0)).value_or(0)};
        });
  }

  void ReadKernels(const Database& database, Share share, Streams& streams) {
    HashMap<uint64_t, LabelId> known;
    database.ForEach(
        "CUPTI_ACTIVITY_KIND_KERNEL",
        {"start", "end", "globalPid", "deviceId", "streamId", "correlationId", "demangledName",
         "shortName", "graphNodeId", "gridX", "gridY", "gridZ", "blockX", "blockY", "blockZ",
         "registersPerThread", "staticSharedMemory", "dynamicSharedMemory"},
        [&](const DatabaseRow& row) {
          constexpr int kColumns = 18;
          uint64_t key = row.Integer(2).value_or(0);
          for (int column = 6; column < kColumns; ++column)
            key = Mix(key) + row.Integer(column).value_or(-1);
          const auto [label, added] = known.try_emplace(key);
          if (added) label.value() = KernelLabel(row);
          AddWork(row, label->second, streams);
        },
        share);
  }

  LabelId KernelLabel(const DatabaseRow& row) {
    const auto size = [&](int column) {
      return static_cast<uint32_t>(row.Integer(column).value_or(0));
    };
    const std::string_view name =
        String(row.Integer(6)).empty() ? String(row.Integer(7)) : String(row.Integer(6));
    Label label{.name = name,
                .role = Role::kKernel,
                .activity = KernelActivity(name),
                .shape = {{size(9), size(10), size(11)}, {size(12), size(13), size(14)}}};
    if (row.Integer(15)) label.shape.registers = size(15);
    if (row.Integer(16)) label.shape.shared_bytes = size(16) + size(17);
    const int64_t node = row.Integer(8).value_or(0);
    if (const Label* thunk = node == 0 ? nullptr : ThunkOfNode(row.Integer(2).value_or(0), node)) {
      label.op = thunk->op;
      label.collective = thunk->collective;
    }
    return builder_.AddLabel(label);
  }

  void ReadTransfers(const Database& database) {
    const auto transfer = [&](std::string_view name) {
      return builder_.AddLabel({name, Role::kTransfer, Activity::kCopy});
    };
    const HashMap<int64_t, LabelId> by_kind{{1, transfer("Memcpy HtoD")},
                                            {2, transfer("Memcpy DtoH")},
                                            {8, transfer("Memcpy DtoD")},
                                            {10, transfer("Memcpy PtoP")}};
    const LabelId copy = transfer("Memcpy");
    const LabelId fill = transfer("Memset");
    // Without node tracing, a whole replay of a graph is one row.
    const LabelId graph = builder_.AddLabel({"CUDA graph", Role::kOp, Activity::kCompute});
    const Words columns{"start",    "end",           "globalPid", "deviceId",
                        "streamId", "correlationId", "copyKind"};
    database.ForEach("CUPTI_ACTIVITY_KIND_MEMCPY", columns, [&](const DatabaseRow& row) {
      AddWork(row, FindOr(by_kind, row.Integer(6).value_or(0), copy), streams_);
    });
    database.ForEach("CUPTI_ACTIVITY_KIND_MEMSET", columns,
                     [&](const DatabaseRow& row) { AddWork(row, fill, streams_); });
    database.ForEach("CUPTI_ACTIVITY_KIND_GRAPH_TRACE", columns, [&](const DatabaseRow& row) {
      AddWork(row, graph, streams_);
      builder_.AddCaveat("graphs-opaque",
                         "CUDA graphs were traced whole, so each counts as compute and its kernels "
                         "are not listed. Capture with --cuda-graph-trace=node.");
    });
  }

  void ReserveHints() {
    size_t calls = 0;
    for (const auto& [id, thread] : threads_) calls += thread.calls.size();
    hints_.producers.reserve(calls);
    hints_.consumers.reserve(calls);
  }

  GpuUse UseOf(Ordinal ordinal) {
    GpuUse use;
    for (const auto& [stream, work] : streams_[ordinal]) {
      for (const Staged& item : work) {
        const Label& label = builder_.trace().labels[item.label];
        if (label.role != Role::kTransfer) use.kernels.push_back(item.time);
        use.communicates = use.communicates || label.activity == Activity::kCommunication;
      }
    }
    return use;
  }

  void AddDevices() {
    std::vector<Ordinal> ordinals;
    ordinals.reserve(streams_.size());
    for (const auto& [ordinal, streams] : streams_) ordinals.push_back(ordinal);
    for (const Gpu& gpu : FindGpus(database_, ordinals, [&](Ordinal own) { return UseOf(own); })) {
      const DeviceId device =
          builder_.AddDevice(fmt::format("GPU:{}", gpu.number), DeviceKind::kGpu, gpu.model);
      builder_.trace().devices[device].hardware = gpu.hardware;
      builder_.AddCaveat(
          "devices-guessed",
          "Several processes give their GPUs one number, and the export does not say "
          "which GPU each had. They communicate or run at once, so each is taken to "
          "have its own.",
          gpu.guessed ? 1 : 0);
      for (const Ordinal ordinal : gpu.ordinals) AddStreams(ordinal, device);
    }
  }

  void AddStreams(Ordinal ordinal, DeviceId device) {
    for (auto& [stream, work] : streams_[ordinal]) {
      waits_.AddStream(ordinal.process, ordinal.device, stream,
                       static_cast<TrackId>(builder_.trace().tracks.size()), device);
      EventId event =
          builder_.AddTrack(fmt::format("process {} stream {}", ordinal.process, stream),
                            TrackKind::kStream, device, work.size());
      for (const Staged& item : std::exchange(work, {})) {
        if (item.correlated && !threads_.empty()) hints_.consumers.push_back({item.launch, event});
        builder_.trace().events.Set(event++, item.time, item.label);
      }
    }
  }

  void AddThreads() {
    database_.ForEach("ThreadNames", {"globalTid", "nameId"}, [&](const DatabaseRow& row) {
      const auto thread = threads_.find(row.Integer(0).value_or(0));
      if (const auto process =
              ParseNumber<int64_t>(RangeName(String(row.Integer(1))).Last("process")))
        builder_.trace().process_index = process;
      if (thread != threads_.end()) thread->second.name = String(row.Integer(1));
    });
    for (auto& [id, thread] : threads_) {
      const std::string name = fmt::format("process {} thread {}{}{}", ProcessOf(id), id & 0xffffff,
                                           thread.name.empty() ? "" : " ", thread.name);
      EventId event = builder_.AddTrack(name, TrackKind::kThread, kNone,
                                        thread.ranges.size() + thread.calls.size());
      for (size_t i = 0; i < thread.ranges.size(); ++i) {
        const Meaning& meaning = thread.meanings[i];
        if (meaning.step_number)
          hints_.step_numbers.push_back({static_cast<uint64_t>(*meaning.step_number), event});
        builder_.trace().events.Set(event++, thread.ranges[i].time, meaning.label);
      }
      thread.ranges = std::vector<Range>();
      thread.meanings = std::vector<Meaning>();
      for (const Staged& call : std::exchange(thread.calls, {})) {
        const Label& label = builder_.trace().labels[call.label];
        if (call.correlated) hints_.producers.push_back({call.launch, event});
        if (label.role != Role::kLaunch) waits_.AddCall(call.launch, call.time.start, label.name);
        builder_.trace().events.Set(event++, call.time, call.label);
      }
      if (thread.crossing.empty()) continue;
      event =
          builder_.AddTrack(name + " (async)", TrackKind::kOther, kNone, thread.crossing.size());
      for (const Range& range : thread.crossing)
        builder_.trace().events.Set(event++, range.time, builder_.AddLabel({range.text}));
    }
  }

  std::string_view bytes_;
  Database database_;
  TraceBuilder& builder_;
  RangeLabels labels_;
  std::deque<std::string> text_;
  HashMap<int64_t, std::string_view> strings_;
  std::map<int64_t, Thread> threads_;
  std::map<int64_t, Column<Staged>> calls_;
  std::vector<std::pair<int64_t, Range>> unclosed_;
  Streams streams_;
  HashMap<uint64_t, GraphNode> graph_nodes_;
  Hints hints_;
  WaitReader waits_;
  Picos last_call_ = 0;
  Picos last_range_ = 0;
  std::atomic<uint64_t> skipped_ = 0;
};

uint64_t BigEndian(std::string_view bytes) {
  uint64_t value = 0;
  for (const char byte : bytes) value = value << 8 | static_cast<uint8_t>(byte);
  return value;
}

}  // namespace

bool RecognizesExport(std::string_view head) {
  return head.starts_with("SQLite format 3") &&
         ContainsAny(head, {"StringIds", "CUPTI_ACTIVITY", "NVTX_EVENTS", "TARGET_INFO"});
}

bool ExportLooksWhole(std::string_view content) {
  constexpr size_t kHeaderBytes = 100;
  if (content.size() < kHeaderBytes) return false;
  const uint64_t page_bytes = BigEndian(content.substr(16, 2));
  return content.size() >=
         (page_bytes == 1 ? 65536 : page_bytes) * BigEndian(content.substr(28, 4));
}

Trace ImportExport(const Source& source) { return ImportExportWithHlo(source, nullptr); }

Trace ImportExportWithHlo(const Source& source, const RangeLabels::FindHlo& find_hlo) {
  std::shared_ptr<const Input> input = source.input;
  if (ContentStream::IsCompressed(input->bytes()))
    input = Input::Own(ContentStream::Open(input)->ReadAll());
  // SQLite opens a file in memory only if its header does not ask for a write-ahead log.
  constexpr size_t kJournalModes = 18;
  if (input->bytes().size() > kJournalModes + 1 && input->bytes()[kJournalModes] == 2) {
    Column<char> copy;
    copy.Append(input->bytes());
    copy[kJournalModes] = copy[kJournalModes + 1] = 1;
    input = Input::Own(std::move(copy));
  }
  if (!Database(input->bytes()).Has("StringIds"))
    throw Error(
        "is an SQLite file, but not an Nsight Systems export; make one with `nsys export --type "
        "sqlite`");
  TraceBuilder builder(/*keep_records=*/false);
  builder.trace().host = source.host;
  // Without kernels, the threads say whether the capture failed.
  const bool skip_threads =
      source.may_skip_threads && Database(input->bytes()).HasRows("CUPTI_ACTIVITY_KIND_KERNEL");
  builder.conventions().scopes_from_nesting = !skip_threads;
  builder.conventions().infer_steps = !skip_threads;
  ExportReader(input->bytes(), builder, find_hlo).Read(skip_threads);
  input->Release(input->bytes());
  return FinishImport(builder);
}

}  // namespace stepscope::nsight

#include "import/nsight/export_rows.h"

#include <algorithm>
#include <array>
#include <bit>

#include "base/parallel.h"
#include "base/sort.h"
#include "import/names/communication.h"

namespace stepscope::nsight {
namespace {

// Values of NVTX_EVENTS.eventType.
constexpr int64_t kPushPop = 59;
constexpr int64_t kStartEnd = 60;

std::optional<Picos> ToPicos(std::optional<int64_t> ns) {
  const std::optional<TimeRange> instant = FromNanoseconds(ns, ns);
  return instant ? std::optional(instant->start) : std::nullopt;
}

// One piece's rows, in runs that go to the same thread or stream.
template <typename Key, typename Row>
class Runs {
 public:
  void Add(const Key& key, const Row& row) {
    if (starts_.empty() || starts_.back().first != key) starts_.emplace_back(key, rows_.size());
    rows_.Append(row);
  }

  template <typename Take>
  void Drain(Take take) {
    for (size_t i = 0; i < starts_.size(); ++i) {
      const size_t end = i + 1 < starts_.size() ? starts_[i + 1].second : rows_.size();
      take(starts_[i].first,
           std::span<const Row>(rows_.begin() + starts_[i].second, rows_.begin() + end));
    }
    starts_.clear();
    rows_.Resize(0);
  }

 private:
  std::vector<std::pair<Key, size_t>> starts_;
  Column<Row> rows_;
};

// Reads a table in rounds. In each, several Pieces Add their rows in parallel, while those of the
// round before Keep theirs, in order. A Piece is used again, and so remembers its labels.
template <typename Piece, typename... Arguments>
void ReadInPieces(const TablePages& table, Arguments&... arguments) {
  constexpr size_t kMostInRound = 64;
  const size_t round = std::min({4 * CoreCount(), kMostInRound, table.pieces()});
  if (round == 0) return;
  std::deque<Piece> pieces;
  while (pieces.size() < 2 * round) pieces.push_back({arguments...});
  const auto piece = [&](size_t index) -> Piece& { return pieces[index % pieces.size()]; };
  for (size_t first = 0; first < table.pieces() + round; first += round) {
    ParallelFor(round + 1, [&](size_t task) {
      if (task == 0) {
        for (size_t i = 0; first > 0 && i < round; ++i) piece(first - round + i).Keep();
      } else if (const size_t index = first + task - 1; index < table.pieces()) {
        table.ForEachRow(index, [&own = piece(index)](const DatabaseRow& row) { own.Add(row); });
      }
    });
  }
}

uint64_t NodeKey(int64_t global_id, int64_t node) { return Mix(ProcessOf(global_id)) + node; }

// Takes the start and the end in the first two columns.
[[gnu::always_inline]] inline std::optional<TimeRange> TimeOf(const DatabaseRow& row,
                                                              TraceBuilder& builder) {
  const std::optional<TimeRange> time = FromNanoseconds(row.Integer(0), row.Integer(1));
  if (!time)
    builder.AddCaveat("events-skipped", "Events with no usable start or end are left out.");
  return time;
}

uint32_t CorrelationOf(std::optional<int64_t> id) {
  return static_cast<uint32_t>(id.value_or(kNone));
}

}  // namespace

struct ExportRows::CallPiece {
  struct Known {
    LabelId label = kNone;
    bool launches = false;
    std::string_view name;
  };

  ExportRows& all;
  HashMap<int64_t, Known> by_name;
  Runs<int64_t, Correlated> calls;
  std::vector<std::tuple<uint64_t, Picos, std::string_view>> for_waits;
  Picos last_end = 0;

  void Add(const DatabaseRow& row) {
    const std::optional<TimeRange> time = TimeOf(row, all.builder_);
    if (!time) return;
    Known& known = by_name[row.Integer(4).value_or(-1)];
    if (known.label == kNone) {
      known.name = all.String(row.Integer(4));
      known.launches = ContainsAny(known.name, {"Launch", "Memcpy", "Memset"});
      known.label = all.builder_.AddLabel(
          {.name = known.name,
           .role = known.launches ? Role::kLaunch : Role::kOther,
           .op = all.builder_.AddOp({.name = known.name, .category = "runtime"})});
    }
    const int64_t thread = row.Integer(2).value_or(0);
    const std::optional<int64_t> correlation = row.Integer(3);
    calls.Add(thread, {*time, known.label, CorrelationOf(correlation)});
    const uint64_t key = LaunchKey(ProcessOf(thread), correlation.value_or(0));
    if (!known.launches && all.waits.NeedsCall(key))
      for_waits.emplace_back(key, time->start, known.name);
    last_end = std::max(last_end, time->end);
  }

  void Keep() {
    calls.Drain([&](int64_t thread, auto rows) { all.threads[thread].calls.Append(rows); });
    for (const auto& [key, start, name] : std::exchange(for_waits, {}))
      all.waits.AddCall(key, start, name);
    all.last_end_ = std::max(all.last_end_, last_end);
  }
};

struct ExportRows::RangePiece {
  ExportRows& all;
  HashMap<int64_t, TextId> by_id;
  HashMap<std::string_view, TextId> by_text;
  Runs<std::pair<int64_t, bool>, Range> ranges;  // By thread, and whether they cross to another.
  std::vector<std::pair<int64_t, Range>> unclosed;
  Picos last_end = 0;

  TextId Intern(std::string_view text) {
    if (const TextId* known = Find(by_text, WithoutCallNumbers(text))) return *known;
    const std::lock_guard lock(all.mutex_);
    const TextId id = all.labels.Intern(text);
    return by_text[all.labels.Text(id)] = id;
  }

  TextId TextOf(const DatabaseRow& row) {
    if (!row.Text(3).empty()) return Intern(row.Text(3));
    const auto [known, added] = by_id.try_emplace(row.Integer(4).value_or(-1));
    if (added) known.value() = Intern(all.String(row.Integer(4)));
    return known->second;
  }

  void Add(const DatabaseRow& row) {
    if (const int64_t type = row.Integer(2).value_or(0); type != kPushPop && type != kStartEnd)
      return;
    const TextId text = TextOf(row);
    const int64_t thread = row.Integer(5).value_or(0);
    if (const std::optional<Picos> start =
            row.Integer(1) ? std::nullopt : ToPicos(row.Integer(0))) {
      unclosed.push_back({thread, {{*start, *start}, text}});
      return;
    }
    const std::optional<TimeRange> time = TimeOf(row, all.builder_);
    // A range that was open at exit can be exported with no length, at a time long after the
    // capture.
    if (!time || time->duration() == 0) return;
    ranges.Add({thread, row.Integer(6).value_or(thread) != thread}, {*time, text});
    last_end = std::max(last_end, time->end);
  }

  void Keep() {
    ranges.Drain([&](std::pair<int64_t, bool> key, auto rows) {
      ThreadRows& thread = all.threads[key.first];
      (key.second ? thread.crossing : thread.ranges).Append(rows);
    });
    for (const auto& open : std::exchange(unclosed, {})) all.unclosed_.push_back(open);
    all.last_end_ = std::max(all.last_end_, last_end);
  }
};

// Takes the start, end, process, device, stream and correlation id in the first six columns. The
// columns after those, and the process, decide the label.
struct ExportRows::WorkPiece {
  using MakeLabel = std::function<LabelId(const DatabaseRow&)>;

  ExportRows& all;
  int columns;
  const MakeLabel& make_label;
  HashMap<uint64_t, LabelId> known;
  Runs<std::pair<Ordinal, int64_t>, Correlated> work;

  static void Read(ExportRows& all, std::string_view table, Words names,
                   const MakeLabel& make_label) {
    const auto columns = static_cast<int>(names.size());
    ReadInPieces<WorkPiece>(all.database_.Table(table, names), all, columns, make_label);
  }

  void Add(const DatabaseRow& row) {
    const int64_t process = row.Integer(2).value_or(0);
    uint64_t key = Mix(process);
    for (int column = 6; column < columns; ++column)
      key = std::rotl((key + row.Integer(column).value_or(-1)) * 0x9e3779b97f4a7c15, 29);
    const auto [label, added] = known.try_emplace(key);
    if (added) label.value() = make_label(row);
    const std::optional<TimeRange> time = TimeOf(row, all.builder_);
    if (!time) return;
    work.Add({{row.Integer(3).value_or(0), ProcessOf(process)}, row.Integer(4).value_or(0)},
             {*time, label->second, CorrelationOf(row.Integer(5))});
  }

  void Keep() {
    work.Drain(
        [&](const auto& key, auto rows) { all.streams[key.first][key.second].Append(rows); });
  }
};

ExportRows::ExportRows(const Database& database, TraceBuilder& builder,
                       const RangeLabels::FindHlo& find_hlo)
    : labels(builder, find_hlo), database_(database), builder_(builder) {
  database.ForEach("StringIds", {"id", "value"}, [&](const DatabaseRow& row) {
    strings_[row.Integer(0).value_or(0)] = text_.emplace_back(row.Text(1));
  });
}

void ExportRows::ReadThreads() {
  waits.Read(database_);
  for (const std::string_view table :
       {"CUPTI_ACTIVITY_KIND_RUNTIME", "CUPTI_ACTIVITY_KIND_DRIVER"}) {
    ReadInPieces<CallPiece>(
        database_.Table(table, {"start", "end", "globalTid", "correlationId", "nameId"}), *this);
  }
  ReadInPieces<RangePiece>(database_.Table("NVTX_EVENTS", {"start", "end", "eventType", "text",
                                                           "textId", "globalTid", "endGlobalTid"}),
                           *this);
  for (auto& [thread, range] : unclosed_) {
    range.time.end = std::clamp(last_end_, range.time.start, range.time.start + kTimeLimit);
    threads[thread].ranges.Append(range);
  }
  builder_.AddCaveat("events-unpaired",
                     "Ranges that were never closed are taken to last until the capture ends.",
                     unclosed_.size());
  std::vector<ThreadRows*> list;
  list.reserve(threads.size());
  for (auto& [id, thread] : threads) list.push_back(&thread);
  ParallelFor(list.size(), [&](size_t i) {
    SortNearlySorted(list[i]->ranges.begin(), list[i]->ranges.end(), kInTrackOrder);
    SortNearlySorted(list[i]->calls.begin(), list[i]->calls.end(), kInTrackOrder);
  });
  for (ThreadRows* thread : list) labels.InterpretThread(thread->ranges);
  ReadGraphNodes();
}

void ExportRows::ReadWork() {
  WorkPiece::Read(
      *this, "CUPTI_ACTIVITY_KIND_KERNEL",
      {"start", "end", "globalPid", "deviceId", "streamId", "correlationId", "demangledName",
       "shortName", "graphNodeId", "gridX", "gridY", "gridZ", "blockX", "blockY", "blockZ",
       "registersPerThread", "staticSharedMemory", "dynamicSharedMemory"},
      [&](const DatabaseRow& row) { return KernelLabel(row); });
  ReadTransfers();
}

void ExportRows::ReadGraphNodes() {
  database_.ForEach("CUDA_GRAPH_NODE_EVENTS",
                    {"start", "globalTid", "graphNodeId", "originalGraphNodeId"},
                    [&](const DatabaseRow& row) {
                      const int64_t thread = row.Integer(1).value_or(0);
                      GraphNode& node = graph_nodes_[NodeKey(thread, row.Integer(2).value_or(0))];
                      node = {row.Integer(3).value_or(0) != 0 ? row.Integer(3) : node.original,
                              thread, ToPicos(row.Integer(0)).value_or(0)};
                    });
}

// The thunk that a graph's node belongs to. All kernels of a graph share one launch, but each node
// was created inside the range of its own thunk.
const Label* ExportRows::ThunkOfNode(int64_t process, int64_t node_id) {
  constexpr int kMostClones = 64;
  const GraphNode* node = Find(graph_nodes_, NodeKey(process, node_id));
  for (int i = 0; node != nullptr && node->original && i < kMostClones; ++i) {
    node = Find(graph_nodes_, NodeKey(process, *node->original));
  }
  const ThreadRows* thread = node ? Find(threads, node->thread) : nullptr;
  if (thread == nullptr) return nullptr;
  const Range* range =
      std::partition_point(thread->ranges.begin(), thread->ranges.end(),
                           [&](const Range& r) { return r.time.start <= node->created; });
  for (int i = 0; i < kMostClones && range != thread->ranges.begin(); ++i) {
    const Meaning& meaning = labels.MeaningOf(*--range);
    if (range->time.Contains(node->created) && meaning.role == Role::kOperator) {
      return &builder_.trace().labels[meaning.label];
    }
  }
  return nullptr;
}

LabelId ExportRows::KernelLabel(const DatabaseRow& row) {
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
  const std::lock_guard lock(mutex_);
  if (const Label* thunk = node == 0 ? nullptr : ThunkOfNode(row.Integer(2).value_or(0), node)) {
    label.op = thunk->op;
    label.collective = thunk->collective;
  }
  return builder_.AddLabel(label);
}

void ExportRows::ReadTransfers() {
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
  WorkPiece::Read(*this, "CUPTI_ACTIVITY_KIND_MEMCPY", columns, [&](const DatabaseRow& row) {
    return FindOr(by_kind, row.Integer(6).value_or(0), copy);
  });
  WorkPiece::Read(*this, "CUPTI_ACTIVITY_KIND_MEMSET", columns,
                  [&](const DatabaseRow&) { return fill; });
  WorkPiece::Read(*this, "CUPTI_ACTIVITY_KIND_GRAPH_TRACE", columns,
                  [&](const DatabaseRow&) { return graph; });
  uint64_t replays = 0;
  database_.ForEach("CUPTI_ACTIVITY_KIND_GRAPH_TRACE", {"start"},
                    [&](const DatabaseRow&) { ++replays; });
  builder_.AddCaveat("graphs-opaque",
                     "CUDA graphs were traced whole, so each counts as compute and its kernels "
                     "are not listed. Capture with --cuda-graph-trace=node.",
                     replays);
}

}  // namespace stepscope::nsight

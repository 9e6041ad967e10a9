#include "import/nsight/projection.h"

#include <fmt/core.h>

#include <algorithm>
#include <map>

#include "base/csv.h"
#include "base/error.h"
#include "base/sort.h"
#include "hlo/describe.h"
#include "import/common/cuda_graph_ops.h"
#include "import/common/finish.h"
#include "import/nsight/parquet_table.h"

namespace stepscope::nsight {
namespace {

constexpr size_t kNoRow = SIZE_MAX;

struct Projected {
  std::string_view text;
  TimeRange time;
  std::optional<TimeRange> on_host;
  std::optional<int64_t> id;
  std::optional<int64_t> parent_id;
  size_t module = kNoRow;
  Meaning meaning;
  bool shown = false;
};

struct Thread {
  int64_t process = 0;
  std::vector<Projected> projected;
  std::vector<Range> ranges;
  HashMap<std::string_view, int64_t> host_counts;  // By text, if ranges are linked in order.
};

// "TSL:Thunk:#...", or ":Step_1" in the default domain.
std::string_view WithoutDomain(std::string_view name) {
  const size_t colon = name.find(':');
  return colon == std::string_view::npos ? name : name.substr(colon + 1);
}

bool IsThunk(const Projected& row) { return RangeName(row.text).head == "Thunk"; }
bool IsModule(const Projected& row) { return RangeName(row.text).head == "XlaModule"; }
bool Holds(TimeRange outer, TimeRange inner) {
  return outer.start <= inner.start && inner.end <= outer.end;
}

class ProjectionReader {
 public:
  ProjectionReader(TraceBuilder& builder, const RangeLabels::FindHlo& find_hlo)
      : builder_(builder), labels_(builder, find_hlo) {}

  void Read(const ProjectionTables& tables) {
    ReadProjected(tables.projected);
    ReadHostRanges(ParquetTable(tables.host_ranges));
    ReadHostRanges(CsvReader(tables.host_ranges_csv));
    ReadLaunchers(tables.threads);
    for (auto& [id, thread] : threads_) {
      if (thread.ranges.empty()) UseProjectedHostTimes(thread);
      FindModules(thread.projected);
      ChooseRows(thread.projected);
      AddHostTrack(id, thread);
    }
    ParquetTable devices(tables.devices);
    const std::string model(devices.Next() ? devices.Text(devices.Column({kDeviceModelColumn}))
                                           : "");
    AddDevices(model);
    for (Device& device : builder_.trace().devices)
      device.hardware.memory_bytes =
          static_cast<double>(devices.Integer(devices.Column({kDeviceMemoryColumn})).value_or(0));
    builder_.AddHints(std::move(hints_));
    builder_.AddCaveat("events-skipped", "Events with no usable start or end are left out.",
                       skipped_);
  }

 private:
  // The layout is detected from the columns, since the version of nsys does not reliably tell it.
  void ReadProjected(std::string_view table) {
    ParquetTable rows(table);
    nested_on_host_ = rows.Has("Projected Start");
    if (!rows.Has("Text") && !nested_on_host_)
      throw Error(
          "has a table of projected ranges in an unknown layout; give the .nsys-rep file or its "
          "SQLite export");
    const size_t name = rows.Column({"Text", "Name"});
    const size_t start = rows.Column({"Projected Start", "Start"});
    const size_t end = rows.Column({"Projected Duration", "End"});
    const size_t host_start = rows.Column({"Orig Start"});
    const size_t host_duration = rows.Column({"Orig Duration"});
    const size_t id = rows.Column({"RangeId", "Range ID"});
    const size_t parent = rows.Column({"ParentId", "Parent ID"});
    const size_t process = rows.Column({"PID"});
    const size_t thread_id = rows.Column({"TID"});
    const auto lasting = [&](size_t from, size_t duration) -> std::optional<TimeRange> {
      const auto begin = FromNanoseconds(rows.Integer(from), rows.Integer(from));
      const auto length = FromNanoseconds(0, rows.Integer(duration));
      return begin && length ? std::optional(TimeRange{begin->start, begin->start + length->end})
                             : std::nullopt;
    };
    while (rows.Next()) {
      if (rows.Text(name).empty()) continue;  // The work outside every range.
      const std::optional<TimeRange> time =
          nested_on_host_ ? lasting(start, end)
                          : FromNanoseconds(rows.Integer(start), rows.Integer(end));
      skipped_ += time ? 0 : 1;
      if (!time) continue;
      Thread& thread = threads_[rows.Integer(thread_id).value_or(0)];
      thread.process = rows.Integer(process).value_or(0);
      thread.projected.push_back(
          {labels_.Text(
               labels_.Intern(nested_on_host_ ? WithoutDomain(rows.Text(name)) : rows.Text(name))),
           *time, lasting(host_start, host_duration), rows.Integer(id), rows.Integer(parent)});
    }
  }

  void ReadHostRanges(auto rows) {
    const size_t name = rows.Column({"Name"});
    const size_t start = rows.Column({"Start (ns)"});
    const size_t end = rows.Column({"End (ns)"});
    const size_t thread = rows.Column({"TID"});
    while (rows.Next()) {
      const std::optional<TimeRange> time = FromNanoseconds(rows.Integer(start), rows.Integer(end));
      skipped_ += time ? 0 : 1;
      if (time)
        threads_[rows.Integer(thread).value_or(0)].ranges.push_back(
            {*time, labels_.Intern(WithoutDomain(rows.Text(name)))});
    }
  }

  // Without the table of host ranges, a projected range may still have its time on the host.
  void UseProjectedHostTimes(Thread& thread) {
    for (const Projected& row : thread.projected) {
      if (row.on_host) thread.ranges.push_back({*row.on_host, labels_.Intern(row.text)});
    }
  }

  // "XlaLauncher:#global=G,local=L,process=P,slice=S#". With one GPU in a process, the main thread
  // launches and has no such name.
  void ReadLaunchers(std::string_view table) {
    for (ParquetTable rows(table); rows.Next();) {
      const RangeName name(rows.Text(rows.Column({"Name"})));
      const std::optional<int64_t> device = ParseNumber<int64_t>(name.Last("global"));
      const int64_t process = rows.Integer(rows.Column({"PID"})).value_or(0);
      // The table lists every process on the machine.
      const bool ours = std::ranges::any_of(
          threads_, [&](auto& entry) { return entry.second.process == process; });
      if (name.head != "XlaLauncher" || !device || !ours) continue;
      device_of_thread_[rows.Integer(rows.Column({"TID"})).value_or(0)] = *device;
      int64_t& first = device_of_process_.try_emplace(process, *device).first.value();
      first = std::min(first, *device);
      builder_.trace().process_index = ParseNumber<int64_t>(name.Last("process"));
    }
  }

  // Finds the module around each thunk. Newer layouts nest ranges by GPU time, where a tie can make
  // a module the child of its own thunk.
  void FindModules(std::vector<Projected>& rows) const {
    constexpr int kDeepestRange = 1024;
    std::stable_sort(rows.begin(), rows.end(), [](const Projected& a, const Projected& b) {
      return std::tuple(a.time.start, b.time.end, !IsModule(a)) <
             std::tuple(b.time.start, a.time.end, !IsModule(b));
    });
    HashMap<int64_t, size_t> by_id;
    for (size_t i = 0; i < rows.size(); ++i) {
      if (rows[i].id) by_id[*rows[i].id] = i;
    }
    size_t latest = kNoRow;
    for (size_t i = 0; i < rows.size(); ++i) {
      if (IsModule(rows[i])) latest = i;
      if (!IsThunk(rows[i])) continue;
      size_t outer = i;
      for (int depth = 0; outer != kNoRow && !IsModule(rows[outer]); ++depth) {
        outer = rows[outer].parent_id && depth < kDeepestRange
                    ? FindOr(by_id, *rows[outer].parent_id, kNoRow)
                    : kNoRow;
      }
      // CUDA graphs have repeated range ids, so an ancestor must also fit in time.
      if (outer == kNoRow || !Holds(rows[outer].time, rows[i].time)) outer = latest;
      if (outer != kNoRow && Holds(rows[outer].time, rows[i].time)) rows[i].module = outer;
    }
  }

  // Chooses the rows to import. Only thunks that contain no other thunks count as work.
  void ChooseRows(std::vector<Projected>& rows) {
    HashSet<int64_t> parents;
    for (Projected& row : rows) {
      if (!IsThunk(row)) row.meaning = labels_.Interpret(row.text, kNone);
      if (IsThunk(row) && row.parent_id) parents.insert(*row.parent_id);
    }
    const Projected* next = nullptr;
    for (auto row = rows.rbegin(); row != rows.rend(); ++row) {
      if (row->meaning.role == Role::kStep) row->shown = true;
      if (row->module == kNoRow) continue;
      row->meaning = labels_.Interpret(row->text, rows[row->module].meaning.program);
      const Op& op = builder_.trace().ops[builder_.trace().labels[row->meaning.label].op];
      const bool wraps = hlo::IsControlFlow(op.category) || hlo::IsControlFlow(op.name) ||
                         IsCommandBuffer(op.name);
      const auto before = std::next(row);
      const bool holds_another =
          (next != nullptr && Holds(row->time, next->time)) ||
          (before != rows.rend() && IsThunk(*before) && before->time == row->time);
      row->shown =
          !(wraps && holds_another) && !(nested_on_host_ && row->id && parents.contains(*row->id));
      rows[row->module].shown = true;
      next = &*row;
    }
  }

  static uint64_t LinkKey(int64_t thread, std::string_view text, int64_t which) {
    return HashOf(thread, reinterpret_cast<uintptr_t>(text.data()), which);
  }

  // A projected range is linked to the host range that it came from by its start on the host. If
  // that was not recorded, ranges of one name are linked in order.
  void AddHostTrack(int64_t id, Thread& thread) {
    if (thread.ranges.empty()) return;
    SortNearlySorted(thread.ranges.begin(), thread.ranges.end(), kInTrackOrder);
    labels_.InterpretThread(thread.ranges);
    EventId event = builder_.AddTrack(fmt::format("thread {}", id), TrackKind::kThread, kNone,
                                      thread.ranges.size());
    for (const Range& range : thread.ranges) {
      const std::string_view text = labels_.Text(range.text);
      const int64_t which = nested_on_host_ ? range.time.start : thread.host_counts[text]++;
      hints_.producers.push_back({LinkKey(id, text, which), event});
      const Meaning& meaning = labels_.MeaningOf(range);
      event = Put(event, range.time, meaning.label, meaning);
    }
  }

  EventId Put(EventId event, TimeRange time, LabelId label, const Meaning& meaning) {
    builder_.trace().events.Set(event, time, label);
    if (meaning.step_number)
      hints_.step_numbers.push_back({static_cast<uint64_t>(*meaning.step_number), event});
    return event + 1;
  }

  LabelId OnDevice(const Meaning& meaning) {
    const auto [entry, added] = device_labels_.try_emplace(meaning.label);
    if (!added) return entry->second;
    Label label = builder_.trace().labels[meaning.label];
    if (label.role == Role::kEnqueue)
      label = {.name = label.name, .role = Role::kProgramExecution, .program = label.program};
    if (label.role == Role::kOperator) {
      label.role = Role::kOp;
      label.name = builder_.trace().ops[label.op].name;
    }
    return entry.value() = builder_.AddLabel(label);
  }

  struct Placed {
    const Projected* row;
    std::optional<uint64_t> link;
  };

  void AddDevices(const std::string& model) {
    std::map<int64_t, std::map<Role, std::vector<Placed>>> devices;
    bool all_linked = true;
    for (const auto& [id, thread] : threads_) {
      const int64_t gpu =
          FindOr(device_of_thread_, id, FindOr(device_of_process_, thread.process, 0));
      HashMap<std::string_view, int64_t> counts;
      HashMap<std::string_view, int64_t> seen;
      for (const Projected& row : thread.projected) ++counts[row.text];
      for (const Projected& row : thread.projected) {
        const int64_t order = seen[row.text]++;
        if (!row.shown) continue;
        const bool linked =
            row.on_host || FindOr(thread.host_counts, row.text, 0) == counts[row.text];
        all_linked = all_linked && (linked || !IsModule(row));
        const uint64_t link = LinkKey(id, row.text, row.on_host ? row.on_host->start : order);
        devices[gpu][row.meaning.role].push_back(
            {&row, linked ? std::optional(link) : std::nullopt});
      }
    }
    for (auto& [ordinal, by_role] : devices) {
      const DeviceId device =
          builder_.AddDevice(fmt::format("GPU:{}", ordinal), DeviceKind::kGpu, model);
      AddDeviceTrack("XLA Modules", TrackKind::kPrograms, device, by_role[Role::kEnqueue]);
      AddDeviceTrack("XLA Ops", TrackKind::kConcurrentOps, device, by_role[Role::kOperator]);
      if (!all_linked) AddDeviceTrack("Steps", TrackKind::kSteps, device, by_role[Role::kStep]);
    }
  }

  void AddDeviceTrack(std::string_view name, TrackKind kind, DeviceId device,
                      const std::vector<Placed>& placed) {
    EventId event = builder_.AddTrack(name, kind, device, placed.size());
    for (const auto& [row, link] : placed) {
      if (link) hints_.consumers.push_back({*link, event});
      event = Put(event, row->time, OnDevice(row->meaning), row->meaning);
    }
  }

  TraceBuilder& builder_;
  RangeLabels labels_;
  std::map<int64_t, Thread> threads_;
  HashMap<int64_t, int64_t> device_of_thread_;
  HashMap<int64_t, int64_t> device_of_process_;
  HashMap<LabelId, LabelId> device_labels_;
  bool nested_on_host_ = false;
  Hints hints_;
  uint64_t skipped_ = 0;
};

}  // namespace

Trace ImportProjection(const std::string& host, const ProjectionTables& tables,
                       const RangeLabels::FindHlo& find_hlo) {
  TraceBuilder builder(/*keep_records=*/false);
  builder.trace().host = host;
  ProjectionReader(builder, find_hlo).Read(tables);
  return FinishImport(builder);
}

}  // namespace stepscope::nsight

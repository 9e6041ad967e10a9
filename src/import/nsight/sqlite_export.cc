#include "import/nsight/sqlite_export.h"

#include <fmt/core.h>

#include "base/error.h"
#include "base/parallel.h"
#include "base/sort.h"
#include "import/common/finish.h"
#include "import/nsight/export_rows.h"
#include "io/content.h"

namespace stepscope::nsight {
namespace {

// Moves the rows of an export into tracks. The rows' memory is given back as they are moved, so
// that both forms of all events are never held at once.
class TrackFiller {
 public:
  TrackFiller(const Database& database, ExportRows& rows, TraceBuilder& builder)
      : database_(database), rows_(rows), builder_(builder), events_(builder.trace().events) {}

  void Run() {
    AddDevices();
    AddThreads();
    std::vector<Hints> hints(tasks_.size());
    ParallelFor(tasks_.size(), [&](size_t i) { tasks_[i](hints[i]); });
    for (Hints& each : hints) builder_.AddHints(std::move(each));
  }

 private:
  static constexpr size_t kRowsBetweenDiscards = size_t{1} << 19;

  GpuUse UseOf(Ordinal ordinal) {
    GpuUse use;
    for (const auto& [stream, work] : rows_.streams[ordinal]) {
      for (const Correlated& item : work) {
        const Label& label = builder_.trace().labels[item.label];
        if (label.role != Role::kTransfer) use.kernels.push_back(item.time);
        use.communicates = use.communicates || label.activity == Activity::kCommunication;
      }
    }
    return use;
  }

  void AddDevices() {
    std::vector<Ordinal> ordinals;
    ordinals.reserve(rows_.streams.size());
    for (const auto& [ordinal, streams] : rows_.streams) ordinals.push_back(ordinal);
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
    for (auto& [stream, work] : rows_.streams[ordinal]) {
      rows_.waits.AddStream(ordinal.process, ordinal.device, stream,
                            static_cast<TrackId>(builder_.trace().tracks.size()), device);
      const EventId first =
          builder_.AddTrack(fmt::format("process {} stream {}", ordinal.process, stream),
                            TrackKind::kStream, device, work.size());
      tasks_.emplace_back([=, this, own = &work](Hints& hints) {
        FillStream(ordinal.process, std::move(*own), first, hints);
      });
    }
  }

  void FillStream(uint64_t process, Column<Correlated> work, EventId event, Hints& hints) {
    const bool has_calls = !rows_.threads.empty();
    hints.consumers.reserve(has_calls ? work.size() : 0);
    SortNearlySorted(work.begin(), work.end(), kInTrackOrder);
    for (size_t i = 0; i < work.size(); ++i) {
      if (i % kRowsBetweenDiscards == 0) work.Discard(i);
      if (has_calls && work[i].correlation != kNone)
        hints.consumers.push_back({LaunchKey(process, work[i].correlation), event});
      events_.Set(event++, work[i].time, work[i].label);
    }
  }

  void AddThreads() {
    HashMap<int64_t, std::string_view> names;
    database_.ForEach("ThreadNames", {"globalTid", "nameId"}, [&](const DatabaseRow& row) {
      const std::string_view name = names[row.Integer(0).value_or(0)] =
          rows_.String(row.Integer(1));
      if (const auto process = ParseNumber<int64_t>(RangeName(name).Last("process")))
        builder_.trace().process_index = process;
    });
    for (auto& [id, thread] : rows_.threads) {
      const std::string_view own = FindOr(names, id, "");
      const std::string name = fmt::format("process {} thread {}{}{}", ProcessOf(id), id & 0xffffff,
                                           own.empty() ? "" : " ", own);
      const EventId first = builder_.AddTrack(name, TrackKind::kThread, kNone,
                                              thread.ranges.size() + thread.calls.size());
      tasks_.emplace_back([=, this, process = ProcessOf(id), rows = &thread](Hints& hints) {
        FillThread(process, std::move(*rows), first, hints);
      });
      if (thread.crossing.empty()) continue;
      EventId event =
          builder_.AddTrack(name + " (async)", TrackKind::kOther, kNone, thread.crossing.size());
      for (const Range& range : thread.crossing)
        events_.Set(event++, range.time, builder_.AddLabel({rows_.labels.Text(range.text)}));
    }
  }

  // Merges the ranges with the calls, so that the track needs no sorting.
  void FillThread(uint64_t process, ThreadRows thread, EventId event, Hints& hints) {
    auto& [ranges, calls, crossing] = thread;
    hints.producers.reserve(calls.size());
    for (size_t r = 0, c = 0; r < ranges.size() || c < calls.size(); ++event) {
      if ((r + c) % kRowsBetweenDiscards == 0) {
        ranges.Discard(r);
        calls.Discard(c);
      }
      if (r == ranges.size() || (c < calls.size() && kInTrackOrder(calls[c], ranges[r]))) {
        const Correlated& call = calls[c++];
        if (call.correlation != kNone)
          hints.producers.push_back({LaunchKey(process, call.correlation), event});
        events_.Set(event, call.time, call.label);
        continue;
      }
      const Meaning& meaning = rows_.labels.MeaningOf(ranges[r]);
      if (meaning.step_number)
        hints.step_numbers.push_back({static_cast<uint64_t>(*meaning.step_number), event});
      events_.Set(event, ranges[r++].time, meaning.label);
    }
  }

  const Database& database_;
  ExportRows& rows_;
  TraceBuilder& builder_;
  Events& events_;
  std::vector<std::function<void(Hints&)>> tasks_;  // They run once all tracks have been added.
};

void ReadExport(const Database& database, bool skip_threads, const RangeLabels::FindHlo& find_hlo,
                TraceBuilder& builder) {
  database.ForEach("TARGET_INFO_SESSION_START_TIME", {"utcEpochNs"}, [&](const DatabaseRow& row) {
    if (row.Integer(0) > 0 && row.Integer(0) < INT64_MAX / 2)
      builder.trace().origin_unix_ns = row.Integer(0);
  });
  ExportRows rows(database, builder, find_hlo);
  if (!skip_threads) rows.ReadThreads();
  rows.ReadWork();
  TrackFiller(database, rows, builder).Run();
  builder.trace().logged_waits = rows.waits.Finish();
}

}  // namespace

bool RecognizesExport(std::string_view head) {
  return head.starts_with("SQLite format 3") &&
         ContainsAny(head, {"StringIds", "CUPTI_ACTIVITY", "NVTX_EVENTS", "TARGET_INFO"});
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
  const Database database(*input);
  if (!database.Has("StringIds"))
    throw Error(
        "is an SQLite file, but not an Nsight Systems export; make one with `nsys export --type "
        "sqlite`");
  TraceBuilder builder(/*keep_records=*/false);
  builder.trace().host = source.host;
  // Without kernels, the threads say whether the capture failed.
  const bool skip_threads =
      source.may_skip_threads && database.HasRows("CUPTI_ACTIVITY_KIND_KERNEL");
  builder.conventions().scopes_from_nesting = !skip_threads;
  builder.conventions().infer_steps = !skip_threads;
  ReadExport(database, skip_threads, find_hlo, builder);
  input->Release(input->bytes());
  return FinishImport(builder);
}

}  // namespace stepscope::nsight

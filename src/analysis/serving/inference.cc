#include <algorithm>
#include <map>

#include "analysis/analysis.h"
#include "analysis/common/event_arguments.h"
#include "base/intervals.h"
#include "base/statistics.h"
#include "table/schema.h"

namespace stepscope {
namespace {

struct Served {
  std::string host;
  std::string_view level;
  std::string model;
  double start = 0;
  double latency = 0;
  std::optional<double> device;
  std::optional<double> delay;
  std::optional<int64_t> batch_size;
  std::optional<int64_t> padding;
  TimeRange time;
};

const Schema<Served>::Fields kServedFields{
    {"host", Unit::kText, &Served::host, "The file's stem, or its rank."},
    {"model", Unit::kText, &Served::model, "Its id, where the server records one."},
    {"start_ms", Unit::kMs, &Served::start, "From the host's first event."},
    {"latency_ms", Unit::kMs, &Served::latency, "Its length on the host."},
    {"device_ms", Unit::kMs, &Served::device, "How long a device worked for it, or for its batch."},
    {"batching_delay_ms", Unit::kMs, &Served::delay,
     "From joining a batch to the batch's start. For a batch, the longest."},
    {"batch_size", Unit::kInteger, &Served::batch_size, "With padding."},
    {"padding", Unit::kInteger, &Served::padding, "Empty places in the batch."}};
const Schema<Served> kRequests{"requests", "One row for each request.", kServedFields};
const Schema<Served> kBatches{"batches", "One row for each batch.", kServedFields};

struct GroupRow {
  std::tuple<std::string_view, std::string, std::optional<int64_t>> key;
  std::vector<double> latencies;
};

using Row = const GroupRow&;
auto At(double share) {
  return [share](Row row) { return Percentile(row.latencies, share); };
}

const Schema<GroupRow> kLatency{
    "latency",
    "For each model, over all requests and then by batch size. Where a profile has no requests, "
    "its steady steps stand in, by kind.",
    {{"level", Unit::kText, [](Row r) { return std::get<0>(r.key); }, "request, batch or step."},
     {"model", Unit::kText, [](Row r) { return std::string_view(std::get<1>(r.key)); },
      "Its id, or the steps' kind."},
     {"batch_size", Unit::kInteger, [](Row r) { return std::get<2>(r.key); },
      "Null in the row for all sizes."},
     {"count", Unit::kInteger, [](Row r) { return r.latencies.size(); }, "How many."},
     {"mean_ms", Unit::kMs, [](Row r) { return Describe(r.latencies).mean; },
      "Their mean latency."},
     {"p50_ms", Unit::kMs, At(0.5), "The latency that half of them do not exceed."},
     {"p75_ms", Unit::kMs, At(0.75), "Likewise."},
     {"p90_ms", Unit::kMs, At(0.9), "Likewise."},
     {"p99_ms", Unit::kMs, At(0.99), "Likewise."},
     {"p999_ms", Unit::kMs, At(0.999), "Likewise, for 99.9%."}}};

bool IsBatch(std::string_view name) { return name == "ProcessBatch"; }
bool IsRequest(std::string_view name) {
  return IsAnyOf(name, {"SessionRun", "BatchingSessionRun", "TfrtModelRun", "ServingModelRun"});
}

// A batch's work is found by the flows that lead back to it, and its requests by the flow that they
// share with it.
class ServerTrace {
 public:
  explicit ServerTrace(const Trace& trace) : trace_(trace) {
    for (const Track& track : trace.tracks) {
      for (EventId event = track.first; track.kind == TrackKind::kThread && event < track.end;
           ++event) {
        const std::string_view name = trace.label(event).name;
        if ((IsRequest(name) || IsBatch(name)) && RootOf(trace.events.parent[event]) == kNone)
          root_of_[event] = AddRoot(event);
        if (name.starts_with("ScheduleWith")) joins_.push_back(event);
        if (IsAnyOf(name, {"ProcessBatch", "ConcatInputTensors", "MergeInputTensors"}))
          ReadSize(event);
      }
    }
    AddDeviceTime();
    JoinBatches();
  }

  std::vector<Served> served() && { return std::move(served_); }

 private:
  uint32_t AddRoot(EventId event) {
    const EventArguments arguments(trace_, event);
    const bool batch = IsBatch(trace_.label(event).name);
    if (batch && !arguments.Text("_c").empty())
      batch_of_flow_[arguments.Text("_c")] = served_.size();
    served_.push_back({trace_.host, batch ? "batch" : "request", arguments.Text("model_id"),
                       ToMs(trace_.events.start[event] - trace_.extent.start),
                       ToMs(trace_.events.duration[event])});
    served_.back().time = trace_.events.time(event);
    return static_cast<uint32_t>(served_.size() - 1);
  }

  uint32_t RootOf(EventId event, bool across_threads = false) const {
    constexpr int kLongestChain = 256;
    for (int hop = 0; event != kNone && hop < kLongestChain; ++hop) {
      if (const uint32_t* root = Find(root_of_, event)) return *root;
      const EventId cause = across_threads ? trace_.events.cause[event] : kNone;
      event = trace_.events.parent[event] != kNone && cause == kNone ? trace_.events.parent[event]
                                                                     : cause;
    }
    return kNone;
  }

  void ReadSize(EventId event) {
    const uint32_t root = RootOf(event);
    const EventArguments arguments(trace_, event);
    if (root == kNone || arguments.Text("batch_size_after_padding").empty()) return;
    served_[root].batch_size = ParseNumber<int64_t>(arguments.Text("batch_size_after_padding"));
    served_[root].padding = ParseNumber<int64_t>(arguments.Text("padding_amount"));
  }

  void AddDeviceTime() {
    std::map<uint32_t, std::vector<TimeRange>> times;
    for (const Device& device : trace_.devices) {
      for (const Execution& execution : device.executions)
        times[RootOf(execution.launch, true)].push_back(execution.time);
      for (size_t item = 0;
           !served_.empty() && device.executions.empty() && item < device.work.size(); ++item) {
        times[RootOf(device.work.event[item], true)].push_back(
            trace_.events.time(device.work.event[item]));
      }
    }
    times.erase(kNone);
    for (auto& [root, list] : times)
      served_[root].device = ToMs(IntervalSet(std::move(list)).total());
  }

  void JoinBatches() {
    for (const EventId event : joins_) {
      const uint32_t root = RootOf(event, true);
      const auto joined = batch_of_flow_.find(EventArguments(trace_, event).Text("_p"));
      if (root == kNone || joined == batch_of_flow_.end()) continue;
      Served& request = served_[root];
      Served& batch = served_[joined->second];
      request.delay =
          std::max(0.0, batch.start - ToMs(trace_.events.start[event] - trace_.extent.start));
      std::tie(request.batch_size, request.padding) = std::tie(batch.batch_size, batch.padding);
      if (batch.device) request.device = request.device.value_or(0) + *batch.device;
      batch.delay = std::max(batch.delay, request.delay);
      if (batch.model.empty()) batch.model = request.model;
    }
  }

  const Trace& trace_;
  std::vector<Served> served_;
  HashMap<EventId, uint32_t> root_of_;
  std::map<std::string, size_t> batch_of_flow_;
  std::vector<EventId> joins_;
};

class Inference {
 public:
  using Summary = std::vector<Served>;

  explicit Inference(const Request& request) : steps_(request) {}

  Summary Summarize(const Trace& trace) const {
    const SelectedSteps selected(trace, steps_);
    Summary served = ServerTrace(trace).served();
    std::stable_sort(served.begin(), served.end(),
                     [](auto& a, auto& b) { return a.start < b.start; });
    if (!served.empty()) {
      std::erase_if(served, [&](const Served& row) { return !selected.HasHostTime(row.time); });
      return served;
    }
    for (const Step& step : trace.steps) {
      if (step.phase == Phase::kSteady && steps_.Keeps(step))
        served.push_back({.level = "step",
                          .model = std::string(step.kind),
                          .latency = ToMs(step.time.duration())});
    }
    return served;
  }

  void Merge(const Summary& host) {
    for (const Served& row : host) {
      if (row.level == "request") kRequests.Append(requests_, row);
      if (row.level == "batch") kBatches.Append(batches_, row);
      groups_[{row.level, row.model, std::nullopt}].push_back(row.latency);
      if (row.batch_size) groups_[{row.level, row.model, row.batch_size}].push_back(row.latency);
    }
  }

  void Finish(Result& result) {
    std::vector<GroupRow> rows;
    rows.reserve(groups_.size());
    for (auto& [key, latencies] : groups_) rows.push_back({key, std::move(latencies)});
    std::stable_partition(rows.begin(), rows.end(),
                          [](Row r) { return std::get<0>(r.key) == "request"; });
    result.caveats.Add(
        "no-requests",
        steps_.Absence("No request of TensorFlow Serving is in the profile; they need "
                       "host_tracer_level 2. With another server, mark each request as a step."),
        requests_.rows() + batches_.rows() == 0 ? 1 : 0);
    result.tables = {kLatency.Fill(rows), std::move(requests_), std::move(batches_)};
  }

 private:
  StepFilter steps_;
  std::map<decltype(GroupRow::key), std::vector<double>> groups_;
  Table requests_{*kRequests.spec()};
  Table batches_{*kBatches.spec()};
};

}  // namespace

Command DeclareInference() {
  return {.name = "inference",
          .summary = "Latency percentiles by request and by batch.",
          .tables = {kLatency.spec(), kRequests.spec(), kBatches.spec()},
          .work = Start<Inference>,
          .reads = WithArguments};
}

}  // namespace stepscope

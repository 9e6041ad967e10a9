#include <fmt/core.h>

#include <algorithm>

#include "analysis/analysis.h"
#include "analysis/common/breakdown.h"
#include "analysis/common/rows.h"
#include "trace/work.h"

namespace stepscope {
namespace {

struct Message {
  std::string kind;
  std::optional<double> bytes;
  std::optional<uint32_t> group_size;
  auto operator<=>(const Message&) const = default;
};

// Identifies one op's executions. Devices that ran it equally often are compared one execution at a
// time.
struct SeriesKey {
  Message message;
  std::string op;
  bool steady;
  size_t length;
  auto operator<=>(const SeriesKey&) const = default;
};

struct Series {
  int64_t devices = 0;
  PicoSum exposed = 0;
  PicoSum hidden = 0;
  std::vector<Picos> quickest;  // For each execution, its shortest time on any device.

  void Add(const Series& more) {
    if (devices == 0) quickest = more.quickest;
    for (size_t i = 0; i < quickest.size(); ++i)
      quickest[i] = std::min(quickest[i], more.quickest[i]);
    devices += more.devices;
    exposed += more.exposed;
    hidden += more.hidden;
  }
};

struct Totals {
  int64_t count = 0;
  PicoSum exposed = 0;
  PicoSum hidden = 0;
  std::optional<PicoSum> waiting;
  double rate_sum = 0;  // The sum of 1 / seconds over the quickest device's executions.
  int64_t timed = 0;
};
using CollectiveRow = Keyed<Message, Totals>;

// How nccl-tests measures each kind of collective. For any other kind, such as a broadcast, a
// reduce or a send, both bandwidths are the message over the time.
struct Traffic {
  std::string_view kind;
  bool message_is_a_share;  // The whole buffer holds one message for each member.
  double crossings;         // How often the other members' part of that buffer crosses a link.
};
constexpr std::array<Traffic, 6> kTraffic{{{"all-reduce", false, 2},
                                           {"all-to-all", false, 1},
                                           {"all-gather", true, 1},
                                           {"reduce-scatter", true, 1},
                                           {"gather", true, 1},
                                           {"scatter", true, 1}}};

const Traffic* TrafficOf(std::string_view kind) {
  const auto* found = std::ranges::find(kTraffic, kind, &Traffic::kind);
  return found == kTraffic.end() ? nullptr : found;
}

std::optional<double> AlgorithmBandwidth(const CollectiveRow& row) {
  const auto& [kind, bytes, group_size] = row.key;
  const Traffic* traffic = TrafficOf(kind);
  const bool shared = traffic != nullptr && traffic->message_is_a_share;
  if (!bytes || (shared && !group_size) || row.timed == 0) return std::nullopt;
  return *bytes * (shared ? *group_size : 1) * row.rate_sum / static_cast<double>(row.timed) / 1e9;
}

// NCCL's measure, which can be compared with a link's speed whatever the kind and group.
std::optional<double> BusBandwidth(const CollectiveRow& row) {
  const std::optional<double> algorithm = AlgorithmBandwidth(row);
  const Traffic* traffic = TrafficOf(row.key.kind);
  if (!algorithm || traffic == nullptr) return algorithm;
  if (!row.key.group_size) return std::nullopt;
  const double size = *row.key.group_size;
  return Known(*algorithm * traffic->crossings * (size - 1) / size);
}

using Row = const CollectiveRow&;
const Schema<CollectiveRow> kCollectives{
    "collectives",
    "One row for each kind, message size and group size, most exposed time first. Only steady "
    "executions and steps count. Times and counts are summed over devices.",
    {{"kind", Unit::kText, [](Row r) { return std::string_view(r.key.kind); },
      "all-reduce, all-gather, reduce-scatter, all-to-all and so on."},
     {"message_bytes", Unit::kBytes, [](Row r) { return r.key.bytes; },
      "One device's share of the data, from the HLO or from NCCL's arguments."},
     {"group_size", Unit::kInteger, [](Row r) { return r.key.group_size; },
      "The number of devices in a group."},
     {"count", Unit::kInteger, &Totals::count, "The number of executions."},
     {"exposed_ms", Unit::kMs, &Totals::exposed, "Time that no compute overlaps."},
     {"hidden_ms", Unit::kMs, &Totals::hidden, "Time that compute overlaps."},
     {"wait_ms", Unit::kMs, &Totals::waiting,
      "The part of exposed_ms and hidden_ms beyond the quickest device's time, which is spent "
      "waiting for the last device to arrive. Null with only one device in the capture."},
     {"algorithm_gb_per_s", Unit::kNumber, AlgorithmBandwidth,
      "The size of the whole buffer divided by the quickest device's time, averaged over "
      "executions."},
     {"bus_gb_per_s", Unit::kNumber, BusBandwidth,
      "The bandwidth that each link carries, as nccl-tests defines it. It can be compared with a "
      "link's speed."}}};

using SeriesByKey = std::map<SeriesKey, Series>;
struct Exchanges {
  SeriesByKey series;
  int64_t devices = 0;
};

class Collectives : public SummingAnalysis<Exchanges> {
 public:
  using SummingAnalysis::SummingAnalysis;

  Summary Summarize(const Trace& trace) const {
    const SelectedSteps selected(trace, steps_);
    const std::vector<DeviceActivity> activities = ActivityOfDevices(trace);
    Summary summary;
    for (DeviceId id = 0; id < trace.devices.size(); ++id) {
      for (auto& [key, series] : OnDevice(trace, selected, id, activities[id].compute())) {
        SeriesKey paired = key;
        paired.length = series.quickest.size();
        series.devices = 1;
        summary.series[paired].Add(series);
      }
      summary.devices += trace.devices[id].times_steps() ? 1 : 0;
    }
    return summary;
  }

  void Finish(Result& result) {
    const bool any_steady =
        std::ranges::any_of(merged_.series, [](auto& entry) { return entry.first.steady; });
    std::map<Message, Totals> by_message;
    uint32_t widest = 0;
    for (const auto& [key, series] : merged_.series) {
      if (key.steady == any_steady) AddSeries(series, by_message[key.message]);
      widest = std::max(widest, key.message.group_size.value_or(0));
    }
    uint64_t unsized = 0;
    for (const auto& [message, row] : by_message)
      unsized += (message.bytes && message.group_size) || message.kind == "barrier" ? 0 : row.count;
    std::vector<CollectiveRow> rows = KeyedRows(by_message);
    SortLargestFirst(rows, &Totals::exposed);
    result.tables.push_back(kCollectives.Fill(rows));
    result.caveats.Add(
        "ranks-missing",
        fmt::format("Collectives span {} devices and the capture has {}. Waiting for the others "
                    "looks like slow transfer, so bandwidths may be too low.",
                    widest, merged_.devices),
        widest > merged_.devices ? 1 : 0);
    result.caveats.Add("no-collectives", steps_.Absence("No device communicated in the capture."),
                       rows.empty() ? 1 : 0);
    result.caveats.Add("no-steady-runs",
                       "No collective is in a steady run or step, so all are counted.",
                       rows.empty() || any_steady ? 0 : 1);
    result.caveats.Add("collective-sizes-missing",
                       "Some collectives have no recorded size or group, and so no bandwidth. "
                       "Those come from the HLO, or from the NCCL arguments of a recent PyTorch.",
                       unsized);
  }

 private:
  static SeriesByKey OnDevice(const Trace& trace, const SelectedSteps& selected, DeviceId id,
                              const IntervalSet& compute) {
    const Device& device = trace.devices[id];
    SeriesByKey found;
    const auto add = [&](EventId event, StepId step, bool begins) {
      const Label& label = trace.label(event);
      const std::string_view kind = label.collective_kind;
      const bool compiled = label.op != kNone && trace.ops[label.op].program != kNone;
      Series& series = found[{{std::string(kind.empty() ? "other" : kind),
                               label.collective.message_bytes, label.collective.group_size},
                              std::string(compiled ? trace.ops[label.op].name : ""),
                              IsSteady(trace, device, event, step)}];
      const TimeRange time = trace.events.time(event);
      if (begins || !compiled || series.quickest.empty()) series.quickest.push_back(0);
      series.quickest.back() += time.duration();
      series.hidden += compute.Covered(time);
      series.exposed += time.duration() - compute.Covered(time);
    };
    for (const EventId barrier : BarriersOf(trace, id)) {
      if (selected.HasEvent(trace.tracks[trace.TrackOf(barrier)], barrier))
        add(barrier, kNone, true);
    }
    // On a TPU, the start and done ops only bracket the span on the asynchronous line. Without that
    // line, the done op is the wait; the start op is instant, and would give an absurd bandwidth.
    bool has_spans = false;
    for (const Track& track : trace.tracks) {
      if (track.device != id || track.kind != TrackKind::kInFlight) continue;
      for (EventId event = track.first; event < track.end; ++event) {
        if (trace.label(event).activity != Activity::kCommunication) continue;
        if (selected.HasEvent(track, event)) add(event, kNone, true);
        has_spans = true;
      }
    }
    for (size_t item = 0; item < device.work.size(); ++item) {
      const Label& label = trace.label(device.work.event[item]);
      if (label.activity != Activity::kCommunication) continue;
      const NameTraits& traits = label.traits;
      const bool brackets = has_spans ? traits.async_start || traits.async_done
                                      : device.kind == DeviceKind::kTpu && traits.async_start;
      const bool only_schedules = label.role == Role::kOperator && !traits.runs_collective;
      if (brackets || only_schedules || !selected.Has(device.work.step[item])) continue;
      add(device.work.event[item], device.work.step[item], device.work.begins_op[item]);
    }
    return found;
  }

  static void AddSeries(const Series& series, Totals& row) {
    row.count += series.devices * std::ssize(series.quickest);
    row.exposed += series.exposed;
    row.hidden += series.hidden;
    PicoSum least = 0;
    for (const Picos time : series.quickest) {
      least += time;
      if (time == 0) continue;
      row.rate_sum += static_cast<double>(kSecond) / static_cast<double>(time);
      ++row.timed;
    }
    if (series.devices < 2) return;
    row.waiting = row.waiting.value_or(0) + series.exposed + series.hidden - least * series.devices;
  }
};

}  // namespace

Command DeclareCollectives() {
  return {"collectives",
          "Communication by kind and size: exposed and hidden time, waiting, and bandwidth.",
          {},
          {kCollectives.spec()},
          Start<Collectives>};
}

}  // namespace stepscope

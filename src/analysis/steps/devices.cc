#include <algorithm>

#include "analysis/analysis.h"
#include "analysis/common/breakdown.h"
#include "analysis/common/rows.h"
#include "graph/launches.h"
#include "graph/matching.h"
#include "trace/work.h"

namespace stepscope {
namespace {

using graph::ClockOffset;
using graph::LaunchTimes;
using graph::MeasureLaunches;

// This is enough for a stable median, and small enough to keep for a thousand hosts.
constexpr size_t kArrivalsForClocks = 4096;

struct DeviceRow {
  std::string host;
  std::string device;
  std::string model;
  std::string stream;
  double span = 0;
  double busy = 0;
  LaunchTimes launches;
  Breakdown parts;
  std::optional<ClockOffset> clock;
};

using Row = const DeviceRow&;

template <auto LaunchTimes::*figure>
auto LaunchFigure(Row row) {
  return row.launches.*figure;
}

template <double ClockOffset::*figure>
std::optional<double> Clock(Row row) {
  return row.clock ? std::optional(*row.clock.*figure) : std::nullopt;
}

const Schema<DeviceRow>::Fields kLaunchFields{
    {"idle_ms", Unit::kMs, [](Row r) { return r.parts.idle; },
     "span_ms less busy_ms. On a GPU, it is the sum of host_wait_ms, kernel_wait_ms and "
     "other_wait_ms."},
    {"host_wait_ms", Unit::kMs, LaunchFigure<&LaunchTimes::host_wait>,
     "Pauses that began before the host had launched the next work."},
    {"kernel_wait_ms", Unit::kMs, LaunchFigure<&LaunchTimes::kernel_wait>,
     "Pauses under 30 us before work that was already launched."},
    {"other_wait_ms", Unit::kMs, LaunchFigure<&LaunchTimes::other_wait>,
     "Longer pauses before work that was already launched, such as waits for another stream."},
    {"launch_delay_ms", Unit::kMs, LaunchFigure<&LaunchTimes::median_delay>,
     "The median time from a launch's return to its work's start."},
    {"max_launch_delay_ms", Unit::kMs, LaunchFigure<&LaunchTimes::longest_delay>,
     "The longest time from a launch's return to its work's start.", kDetail},
    {"queue_depth", Unit::kNumber, LaunchFigure<&LaunchTimes::mean_queue>,
     "The mean amount of work that is launched and not yet started. Near 0, the host sets the "
     "pace."},
    {"max_queue_depth", Unit::kInteger, LaunchFigure<&LaunchTimes::deepest_queue>,
     "The most work that was launched and not yet started at one time.", kDetail},
};

const Schema<DeviceRow> kDevices{
    "devices",
    "One row for each device with work, over the whole capture or the selected steps. Times are "
    "unions, never sums.",
    {{"host", Unit::kText, &DeviceRow::host, kHostMeaning},
     {"device", Unit::kText, &DeviceRow::device, "Its kind and number on the host."},
     {"model", Unit::kText, &DeviceRow::model, "The device's model, as the profile names it.",
      kDetail},
     {"span_ms", Unit::kMs, &DeviceRow::span, "The time from the device's first work to its last."},
     {"busy_ms", Unit::kMs, &DeviceRow::busy, "Time in which the device runs anything."},
     {"busy_fraction", Unit::kFraction, [](Row r) { return r.busy / r.span; },
      "busy_ms divided by span_ms.", kDetail},
     {"compute_ms", Unit::kMs, [](Row r) { return r.parts.compute; },
      "Time in which the device computes."},
     {"communication_ms", Unit::kMs,
      [](Row r) { return r.parts.communication + r.parts.hidden_communication; },
      "Time in which the device communicates, whether or not compute overlaps it.", kDetail},
     {"exposed_communication_ms", Unit::kMs, [](Row r) { return r.parts.communication; },
      "Time in which the device communicates and does not compute."},
     {"copy_ms", Unit::kMs, [](Row r) { return r.parts.copy; },
      "Time in which the device only copies or fills memory."},
     {"clock_offset_ms", Unit::kMs, Clock<&ClockOffset::ms>,
      "How far its host's clock is ahead of the hosts' mean, by the ends of shared collectives. "
      "Null without any. Times are shown as recorded, not corrected by it.",
      kDetail},
     {"clock_uncertainty_ms", Unit::kMs, Clock<&ClockOffset::uncertainty_ms>,
      "The median distance between clock_offset_ms and the offset that a single collective "
      "suggests.",
      kDetail}},
    kLaunchFields};

const Schema<DeviceRow> kStreams{
    "streams",
    "One row for each GPU stream with work.",
    {{"host", Unit::kText, &DeviceRow::host, kHostMeaning},
     {"device", Unit::kText, &DeviceRow::device, "The stream's device."},
     {"stream", Unit::kText, &DeviceRow::stream, "The stream's name in the profile."},
     {"span_ms", Unit::kMs, &DeviceRow::span, "The time from the stream's first work to its last."},
     {"busy_ms", Unit::kMs, &DeviceRow::busy, "Time in which the stream runs anything."}},
    kLaunchFields};

// A pause between two windows belongs to steps that were left out, so each is measured alone.
LaunchTimes LaunchTimesIn(const Trace& trace, std::span<const EventId> work,
                          const IntervalSet& windows) {
  LaunchTimes times = MeasureLaunches(trace, work);
  if (windows.ranges().size() < 2 || !times.host_wait) return times;
  times.host_wait = times.kernel_wait = times.other_wait = 0;
  times.mean_queue.reset();
  for (const TimeRange window : windows.ranges()) {
    const auto end = std::ranges::partition_point(
        work, [&](EventId event) { return trace.events.start[event] < window.end; });
    const LaunchTimes part = MeasureLaunches(trace, {work.begin(), end});
    for (const auto wait :
         {&LaunchTimes::host_wait, &LaunchTimes::kernel_wait, &LaunchTimes::other_wait})
      times.*wait = (times.*wait).value_or(0) + (part.*wait).value_or(0);
    work = {end, work.end()};
  }
  return times;
}

struct DeviceTimes {
  // These two lists have an item for each host.
  std::vector<std::vector<DeviceRow>> devices;
  std::vector<graph::HostArrivals> collectives;
  TableOf<kStreams> streams;
};

class Devices : public SummingAnalysis<DeviceTimes> {
 public:
  using SummingAnalysis::SummingAnalysis;

  Summary Summarize(const Trace& trace) const {
    const SelectedSteps selected(trace, steps_);
    const std::vector<DeviceActivity>& activities = ActivityOfDevices(trace);
    Summary summary;
    summary.collectives.push_back(graph::FindArrivals(trace, {}, kArrivalsForClocks));
    std::vector<DeviceRow>& rows = summary.devices.emplace_back();
    for (DeviceId id = 0; id < trace.devices.size(); ++id) {
      const Device& device = trace.devices[id];
      std::vector<EventId> work;
      for (size_t item = 0; item < device.work.size(); ++item) {
        if (selected.Has(device.work.step[item])) work.push_back(device.work.event[item]);
      }
      if (work.empty()) continue;
      const IntervalSet windows = WindowsOf(activities[id].span(), selected, id);
      Picos busy = 0;
      Breakdown parts;
      for (const TimeRange window : windows.ranges()) {
        busy += activities[id].busy().Covered(window);
        parts.Add(activities[id].During(window));
      }
      rows.push_back({trace.host, std::string(device.name), std::string(device.model), "",
                      ToMs(windows.total()), ToMs(busy), LaunchTimesIn(trace, work, windows),
                      parts});
    }
    for (const Track& track : trace.tracks) {
      if (track.kind == TrackKind::kStream) AddStream(trace, selected, track, summary.streams);
    }
    return summary;
  }

  void Finish(Result& result) {
    const std::vector<std::optional<ClockOffset>> clocks =
        graph::MatchCollectives(merged_.collectives).clocks;
    TableOf<kDevices> devices;
    for (size_t host = 0; host < clocks.size(); ++host) {
      for (DeviceRow& row : merged_.devices[host]) {
        row.clock = clocks[host];
        devices.Append(row);
      }
    }
    result.tables.push_back(std::move(devices));
    result.tables.push_back(std::move(merged_.streams));
  }

 private:
  // The windows that a row covers: all of its span, or the selected steps' part of that.
  IntervalSet WindowsOf(TimeRange span, const SelectedSteps& selected, DeviceId device) const {
    const IntervalSet whole({span});
    return steps_.active() ? whole.Intersection(selected.OnDevice(device)) : whole;
  }

  void AddStream(const Trace& trace, const SelectedSteps& selected, const Track& track,
                 TableOf<kStreams>& streams) const {
    std::vector<EventId> work;
    std::vector<TimeRange> times;
    TimeRange span = TimeRange::Nothing();
    for (EventId event = track.first; event < track.end; ++event) {
      if (!IsDeviceWork(trace.label(event)) || !selected.HasEvent(track, event)) continue;
      work.push_back(event);
      span.Include(times.emplace_back(trace.events.time(event)));
    }
    if (work.empty()) return;
    const IntervalSet windows = WindowsOf(span, selected, track.device);
    const Picos busy = IntervalSet(std::move(times)).total();
    streams.Append({trace.host,
                    std::string(trace.devices[track.device].name),
                    "",
                    std::string(track.name),
                    ToMs(windows.total()),
                    ToMs(busy),
                    LaunchTimesIn(trace, work, windows),
                    {.idle = ToMs(windows.total() - busy)}});
  }
};

}  // namespace

Command DeclareDevices() {
  return {"devices",
          "How busy each device was, with what, and why it was idle.",
          {},
          {kDevices.spec(), kStreams.spec()},
          Start<Devices>};
}

}  // namespace stepscope

#include <algorithm>
#include <map>

#include "analysis/analysis.h"
#include "analysis/common/rows.h"

namespace stepscope {
namespace {

struct RangeTotal {
  int64_t count = 0;
  PicoSum host = 0;
  int64_t projected = 0;
  PicoSum span = 0;
  int64_t launched = 0;
  PicoSum work = 0;
};

using RangeRow = Keyed<std::string, RangeTotal>;

const Schema<RangeRow> kRanges{
    "ranges",
    "One row for each name of an NVTX range, annotation or operator on the host, over the whole "
    "capture or the selected steps. Most device time comes first.",
    {{"range", Unit::kText, &RangeRow::key, "The range's name."},
     {"count", Unit::kInteger, &RangeTotal::count, "How often it was opened."},
     {"host_ms", Unit::kMs, &RangeTotal::host, "How long it was open."},
     {"projected", Unit::kInteger, &RangeTotal::projected, "How often it launched device work."},
     {"device_span_ms", Unit::kMs, &RangeTotal::span,
      "The time from the start of the work that it launched to the end, pauses included."},
     {"launched", Unit::kInteger, &RangeTotal::launched,
      "The number of kernels, copies and memsets that it launched."},
     {"device_ms", Unit::kMs, &RangeTotal::work,
      "The sum of the durations of the work that it launched."}}};

struct Projection {
  TimeRange span = TimeRange::Nothing();
  int64_t launched = 0;
  Picos work = 0;

  void Add(const Projection& more) {
    span.Include(more.span);
    launched += more.launched;
    work = std::min(work + more.work, kTimeLimit);
  }
};

bool IsRange(const Trace& trace, const Label& label) {
  const bool calls_driver = label.role != Role::kEnqueue && label.op != kNone &&
                            trace.ops[label.op].category == "runtime";
  return label.role != Role::kLaunch && label.role != Role::kPythonFrame && !calls_driver;
}

class Ranges : public SummingAnalysis<std::map<std::string, RangeTotal>> {
 public:
  using SummingAnalysis::SummingAnalysis;

  Summary Summarize(const Trace& trace) const {
    const SelectedSteps selected(trace, steps_);
    const Events& events = trace.events;
    // Most events launch nothing, so only those that do have a projection.
    Links projection_of;
    projection_of.Grow(events.start.size());
    Column<Projection> projections;
    const auto project = [&](EventId event, Projection more) {
      if (projection_of[event] == kNone) {
        projection_of.Set(event, static_cast<uint32_t>(projections.size()));
        projections.Append(Projection());
      }
      projections[projection_of[event]].Add(more);
    };
    for (const Device& device : trace.devices) {
      for (size_t item = 0; device.kind != DeviceKind::kCpu && item < device.work.size(); ++item) {
        const EventId event = device.work.event[item];
        if (events.cause[event] != kNone && selected.Has(device.work.step[item]))
          project(events.cause[event], {events.time(event), 1, events.duration[event]});
      }
    }
    std::vector<RangeTotal> by_label(trace.labels.size());
    for (const Track& track : trace.tracks) {
      // Children come after their parents.
      for (EventId event = track.end; track.kind == TrackKind::kThread && event-- > track.first;) {
        const TimeRange time = events.time(event);
        const bool launches = projection_of[event] != kNone;
        if (!launches && !selected.HasHostTime(time)) continue;
        RangeTotal& total = by_label[events.label[event]];
        ++total.count;
        total.host += selected.HostTimeIn(time);
        if (!launches) continue;
        const Projection own = projections[projection_of[event]];
        AddUp(total, {0, 0, 1, own.span.duration(), own.launched, own.work});
        if (events.parent[event] != kNone) project(events.parent[event], own);
      }
    }
    Summary summary;
    for (LabelId id = 0; id < by_label.size(); ++id) {
      const Label& label = trace.labels[id];
      if (by_label[id].count > 0 && IsRange(trace, label) && text_.KeepsAny({label.name}))
        AddUp(summary[std::string(label.name)], by_label[id]);
    }
    return summary;
  }

  void Finish(Result& result) {
    std::vector<RangeRow> rows = KeyedRows(merged_);
    SortLargestFirst(rows, [](const RangeRow& r) { return std::pair(r.span, r.host); });
    result.tables.push_back(kRanges.Fill(rows));
  }
};

}  // namespace

Command DeclareRanges() {
  return {"ranges",
          "NVTX ranges and annotations, projected onto the GPU work that they launched.",
          {FilterOption("Only ranges with this text, in any case, in their name.")},
          {kRanges.spec()},
          Start<Ranges>};
}

}  // namespace stepscope

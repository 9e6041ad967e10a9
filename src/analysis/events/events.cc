#include "analysis/analysis.h"
#include "analysis/common/rows.h"
#include "analysis/events/event_table.h"

namespace stepscope {
namespace {

struct EventRow {
  std::string_view host;
  std::string_view device;
  std::string_view track;
  std::string_view name;
  Picos start = 0;
  Picos duration = 0;
  std::string_view activity;
  std::string_view parent;
  std::string_view cause;
  std::optional<Picos> cause_start;
  std::string arguments;
};

const Schema<EventRow> kEvents{
    "events",
    "The recorded events, by host, track and start.",
    {{"host", Unit::kText, &EventRow::host, kHostMeaning, kDetail},
     {"device", Unit::kText, &EventRow::device, "The event's device. Null on the host's threads."},
     {"track", Unit::kText, &EventRow::track, "The thread, stream or line."},
     {"name", Unit::kText, &EventRow::name, "The event's name."},
     {"start_ms", Unit::kMs, [](const EventRow& r) { return ToMs(r.start); },
      "Its start, from the host's first event."},
     {"duration_ms", Unit::kMs, [](const EventRow& r) { return ToMs(r.duration); }, "Its length."},
     {"start_ps", Unit::kInteger, &EventRow::start, "Its exact start, in picoseconds.", kDetail},
     {"duration_ps", Unit::kInteger, &EventRow::duration, "Its exact length, in picoseconds.",
      kDetail},
     {"activity", Unit::kText, &EventRow::activity,
      "The part of the breakdown that its time counts for."},
     {"parent", Unit::kText, &EventRow::parent, "The event that encloses it.", kDetail},
     {"cause", Unit::kText, &EventRow::cause, "The event that launched or scheduled it."},
     {"cause_start_ps", Unit::kInteger, &EventRow::cause_start,
      "The start of its cause, in picoseconds.", kDetail},
     {"arguments", Unit::kText, &EventRow::arguments, "The event's arguments, as a JSON object.",
      kDetail}}};

EventRow RowOf(const Trace& trace, const Track& track, EventId event) {
  const Events& events = trace.events;
  const auto name_of = [&](EventId e) { return e == kNone ? "" : trace.label(e).name; };
  const EventId cause = events.cause[event];
  return {trace.host,
          track.device == kNone ? "" : trace.devices[track.device].name,
          track.name,
          name_of(event),
          events.start[event] - trace.extent.start,
          events.duration[event],
          NameOf(trace.label(event).activity),
          name_of(events.parent[event]),
          name_of(cause),
          cause == kNone ? std::nullopt : std::optional(events.start[cause] - trace.extent.start),
          ArgumentsJson(trace, event)};
}

class EventList : public SummingAnalysis<TableOf<kEvents>> {
 public:
  using SummingAnalysis::SummingAnalysis;

  Summary Summarize(const Trace& trace) const {
    const std::vector<bool> wanted =
        Collect(trace.labels, [&](const Label& label) { return text_.KeepsAny({label.name}); });
    const SelectedSteps selected(trace, steps_);
    Summary summary;
    for (const Track& track : trace.tracks) {
      for (EventId event = track.first; event < track.end; ++event) {
        if (!wanted[trace.events.label[event]] || !selected.HasEvent(track, event)) continue;
        if (summary.rows() < top_) {
          summary.Append(RowOf(trace, track, event));
        } else {
          summary.NoteLeftOut(1);
        }
      }
    }
    return summary;
  }

  void Finish(Result& result) { result.tables.push_back(std::move(merged_)); }

 private:
  size_t top_ = RowsWanted(request_);
};

}  // namespace

Command DeclareEvents() {
  return {.name = "events",
          .summary = "The raw events, with what launched them and their arguments.",
          .options = {FilterOption("Only events with this text, in any case, in their name.")},
          .tables = {kEvents.spec()},
          .work = Start<EventList>,
          .reads = WithArguments,
          .is_raw = true};
}

}  // namespace stepscope

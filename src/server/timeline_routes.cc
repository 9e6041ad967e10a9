#include <set>

#include "analysis/common/program_names.h"
#include "base/text.h"
#include "server/routes.h"
#include "server/timeline_parameters.h"
#include "table/data_writers.h"
#include "table/json.h"
#include "timeline/flows.h"
#include "timeline/totals.h"

namespace stepscope::server {
namespace {

using timeline::Place;
using timeline::Row;
using timeline::Timeline;

Json RowJson(const Row& row) {
  const bool recorded = row.track != kNone;
  return Json{{"host", row.host},
              {"group", OrNull(row.group)},
              {"name", OrNull(row.name)},
              {"kind", NameOf(row.kind)},
              {"recorded", recorded},
              {"drives", recorded && row.trace->tracks[row.track].drives},
              {"events", row.spans.end - row.spans.first},
              {"lanes", row.counter ? 1 : row.lanes.size()},
              {"counts_bytes", row.counts_bytes}};
}

std::string Layout(const Timeline& timeline, const HttpRequest& /*request*/) {
  std::vector<Json> hosts;
  for (size_t i = 0; i < timeline.hosts().size(); ++i) {
    const Trace& trace = *timeline.hosts()[i];
    const timeline::HostClock& clock = timeline.clocks()[i];
    const TimeRange extent = trace.extent.exists() ? trace.extent : TimeRange();
    hosts.push_back(Json{{"host", trace.host},
                         {"start_ps", extent.start + clock.shift},
                         {"end_ps", extent.end + clock.shift},
                         {"clock_correction_ms", OrNull(clock.correction_ms)}});
  }
  return Dump({{"version", timeline.version()},
               {"end_ps", timeline.end()},
               {"hosts", hosts},
               {"rows", JsonArray(timeline.rows(), RowJson)},
               {"totals_tables", TableSpecsJson(timeline::TotalsSpecs())},
               {"caveats", CaveatsJson(timeline.caveats())}});
}

Json PlaceJson(const Timeline& timeline, Place place) {
  const Row& row = timeline.rows()[place.row];
  const TimeRange time = row.spans.time(place.event);
  return Json{{"row", place.row},
              {"event", place.event},
              {"lane", row.LaneOf(place.event)},
              {"name", OrNull(row.Title(row.label(place.event)))},
              {"start_ps", time.start},
              {"duration_ps", time.duration()}};
}

Json FlowsJson(const Timeline& timeline, const std::vector<timeline::Flow>& flows) {
  return JsonArray(flows, [&](const timeline::Flow& flow) {
    return Json{{"from", PlaceJson(timeline, flow.from)}, {"to", PlaceJson(timeline, flow.to)}};
  });
}

Json OpJson(const Trace& trace, OpId id) {
  if (id == kNone) return {};
  const Op& op = trace.ops[id];
  const ProgramKey program = KeyOf(trace, op.program);
  return Json{{"op", OrNull(op.name)},
              {"program", OrNull(program.name)},
              {"program_id", OrNull(program.id)},
              {"category", OrNull(op.category)},
              {"scope", OrNull(op.scope)},
              {"source", OrNull(op.source)},
              {"expression", OrNull(op.expression)}};
}

Json StepJson(const Row& row, EventId event) {
  if (!row.derived || row.derived->steps.empty()) return {};
  const Step& step = *row.derived->steps[event];
  return Json{{"kind", OrNull(step.kind)},
              {"step", step.number},
              {"phase", NameOf(step.phase)},
              {"gap_ps", OrNull(step.gap)}};
}

Json ArgumentsJson(const Row& row, EventId event) {
  const Trace& trace = *row.trace;
  if (row.track == kNone || !trace.arguments) return Json::array();
  // Values go as text: a browser would round a large number.
  return JsonArray(trace.arguments(trace.events.record[event]), [](const Argument& argument) {
    return Json{{"name", OrNull(argument.name)}, {"json", OrNull(argument.json_value)}};
  });
}

std::string Details(const Timeline& timeline, const HttpRequest& request) {
  constexpr size_t kMostFlows = 200;
  const Place place = PlaceOf(request, timeline);
  const Row& row = timeline.rows()[place.row];
  const Label& label = row.label(place.event);
  const EventId parent = row.spans.events->parent[place.event];
  const bool is_path =
      row.kind == timeline::RowKind::kScopes || row.kind == timeline::RowKind::kSources;
  const timeline::Flows flows = FlowsOf(timeline, place, kMostFlows);
  return Dump({{"place", PlaceJson(timeline, place)},
               {"parent", parent == kNone ? Json() : PlaceJson(timeline, {place.row, parent})},
               {"recorded_name", OrNull(label.name == row.Title(label) ? "" : label.name)},
               {"activity", OrNull(NameOf(label.activity))},
               {"path", OrNull(is_path ? label.subject : "")},
               {"op", OpJson(*row.trace, label.op)},
               {"step", StepJson(row, place.event)},
               {"arguments", ArgumentsJson(row, place.event)},
               {"flows", FlowsJson(timeline, flows.kept)},
               {"flow_count", flows.total}});
}

std::string Arrows(const Timeline& timeline, const HttpRequest& request) {
  constexpr size_t kMostFlows = 600;
  timeline::Flows flows = FlowsIn(timeline, WindowOf(request, timeline), kMostFlows);
  const bool too_many = flows.total > kMostFlows;
  if (too_many) flows.kept.clear();
  return Dump({{"flows", FlowsJson(timeline, flows.kept)}, {"too_many", too_many}});
}

std::string Find(const Timeline& timeline, const HttpRequest& request) {
  const timeline::Pattern pattern = PatternOf(request);
  if (pattern.empty()) throw UsageError("a search needs text or op");
  timeline::Cursor cursor{request.Integer("from_ps", -kTimeLimit, 2 * kTimeLimit, -kTimeLimit)};
  if (!request.Text("row").empty()) {
    cursor.place = PlaceOf(request, timeline);
    cursor.time = timeline.rows()[cursor.place->row].spans.start(cursor.place->event);
  }
  const timeline::Found found =
      Search(timeline, pattern, cursor, request.Text("direction") == "previous");
  return Dump({{"place", found.place ? PlaceJson(timeline, *found.place) : Json()},
               {"rank", found.rank},
               {"total", found.total},
               {"density", found.density}});
}

std::string AddUp(const Timeline& timeline, const HttpRequest& request) {
  std::set<size_t> rows;
  const std::string wanted = request.Text("rows");
  for (size_t id = 0; wanted.empty() && id < timeline.rows().size(); ++id) rows.insert(id);
  for (const std::string_view part : Split(wanted, ',')) {
    const auto [first, last] = ParseIndexes(part, timeline.rows().size());
    for (size_t id = first; id <= last; ++id) rows.insert(id);
  }
  return ToJson(Totals(timeline, {rows.begin(), rows.end()}, WindowOf(request, timeline)));
}

Route OnTimeline(std::string name, std::string (*answer)(const Timeline&, const HttpRequest&),
                 std::string_view type = kJsonType) {
  return {std::move(name), [=](const Call& call) {
            const std::shared_ptr<OpenCapture> capture = call.Open();
            const Timeline& timeline = capture->Timeline(call.use_cache, call.job.progress());
            return HttpReply{answer(timeline, call.request), type};
          }};
}

}  // namespace

std::vector<Route> TimelineRoutes() {
  return {OnTimeline("timeline", Layout),
          OnTimeline("timeline/tile", TileBytes, "application/octet-stream"),
          OnTimeline("timeline/event", Details),
          OnTimeline("timeline/flows", Arrows),
          OnTimeline("timeline/search", Find),
          OnTimeline("timeline/totals", AddUp)};
}

}  // namespace stepscope::server

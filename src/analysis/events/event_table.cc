#include "analysis/events/event_table.h"

#include "analysis/common/rows.h"
#include "analysis/common/selection.h"
#include "table/data_writers.h"

namespace stepscope {
namespace {

Value StepOf(const Trace& trace, const Track& track, EventId event) {
  const StepId step = StepOfWork(trace, track, event).value_or(kNone);
  return step == kNone ? Value() : trace.steps[step].number;
}

}  // namespace

const TableSpec& EventCells::Spec() {
  static const TableSpec kSpec{
      "events",
      "Every recorded event, by host, track and start.",
      {{"id", Unit::kInteger, "The event's id, which is unique in the capture."},
       {"host", Unit::kText, kHostMeaning},
       {"device", Unit::kText, "The event's device. Null on the host's threads."},
       {"track", Unit::kText, "The thread, stream or line."},
       {"name", Unit::kText, "The event's name, as recorded."},
       {"start_ps", Unit::kInteger, "Its start in picoseconds, from its host's first event."},
       {"duration_ps", Unit::kInteger, "Its length in picoseconds."},
       {"end_ps", Unit::kInteger, "start_ps plus duration_ps."},
       {"start_ms", Unit::kMs, "start_ps, in milliseconds."},
       {"duration_ms", Unit::kMs, "duration_ps, in milliseconds."},
       {"activity", Unit::kText, "The part of the breakdown that its time counts for."},
       {"step", Unit::kInteger, "The number of the step whose device work it is."},
       {"program", Unit::kText, "The program that it is, or is a part of."},
       {"op", Unit::kText, "The op whose work it does."},
       {"category", Unit::kText, "The category of its op."},
       {"scope", Unit::kText, "The path of its op in the model."},
       {"source", Unit::kText, "The file and line that made its op."},
       {"parent_id", Unit::kInteger, "The event that encloses it on its track."},
       {"cause_id", Unit::kInteger, "The event that launched or scheduled it."},
       {"arguments", Unit::kText, "The event's arguments, as a JSON object."}}};
  return kSpec;
}

Value EventCells::Get(const Trace& trace, size_t host, const Track& track, EventId event,
                      Column column) {
  const Events& events = trace.events;
  const auto start = [&] { return events.start[event] - trace.extent.start; };
  const auto id = [&](EventId other) { return other == kNone ? Value() : IdOf(host, other); };
  const auto of_op = [&](std::string_view Op::*text) {
    const OpId op = trace.label(event).op;
    return op == kNone ? Value() : trace.ops[op].*text;
  };
  switch (column) {
    case kId:
      return id(event);
    case kHost:
      return std::string_view(trace.host);
    case kDevice:
      return track.device == kNone ? Value() : trace.devices[track.device].name;
    case kTrack:
      return track.name;
    case kName:
      return trace.label(event).name;
    case kStartPs:
      return start();
    case kDurationPs:
      return events.duration[event];
    case kEndPs:
      return start() + events.duration[event];
    case kStartMs:
      return ToMs(start());
    case kDurationMs:
      return ToMs(events.duration[event]);
    case kActivity:
      return NameOf(trace.label(event).activity);
    case kStep:
      return StepOf(trace, track, event);
    case kProgram: {
      const Label& label = trace.label(event);
      const ProgramId program = label.op == kNone ? label.program : trace.ops[label.op].program;
      return program == kNone ? Value() : trace.programs[program].name;
    }
    case kOp:
      return of_op(&Op::name);
    case kCategory:
      return of_op(&Op::category);
    case kScope:
      return of_op(&Op::scope);
    case kSource:
      return of_op(&Op::source);
    case kParentId:
      return id(events.parent[event]);
    case kCauseId:
      return id(events.cause[event]);
    case kArguments:
      break;
  }
  return std::string_view(arguments_ = ArgumentsJson(trace, event));
}

std::string ArgumentsJson(const Trace& trace, EventId event) {
  std::string json;
  if (!trace.arguments) return json;
  for (const Argument& argument : trace.arguments(trace.events.record[event])) {
    json += json.empty() ? "{" : ", ";
    AppendJsonString(json, argument.name);
    json += ": " + argument.json_value;
  }
  return json.empty() ? json : json + "}";
}

}  // namespace stepscope

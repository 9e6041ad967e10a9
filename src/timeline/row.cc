#include "timeline/row.h"

namespace stepscope::timeline {

std::string_view NameOf(RowKind kind) {
  constexpr std::array kNames{"steps",   "programs", "scopes", "ops",   "stream",
                              "sources", "async",    "thread", "other", "counter"};
  return kNames[static_cast<size_t>(kind)];
}

LabelId Derived::AddLabel(std::string name, Label label) {
  label.name = names.emplace_back(std::move(name));
  labels.push_back(label);
  return labels.size() - 1;
}

EventId Derived::Add(TimeRange time, LabelId label, EventId parent) {
  events.start.Append(time.start);
  events.duration.Append(time.duration());
  events.label.Append(label);
  events.parent.Append(parent);
  return events.start.size() - 1;
}

const Series& Counter::series() const {
  once_.Do([&] { series_.emplace(read_()); });
  return *series_;
}

std::string_view Row::Title(const Label& label) const {
  if (label.role == Role::kProgramExecution && label.program != kNone)
    return trace->programs[label.program].name;
  return label.role == Role::kOp && label.op != kNone ? trace->ops[label.op].name : label.name;
}

size_t Row::LaneOf(EventId event) const {
  const auto holds = [&](const Lane& l) { return std::ranges::binary_search(l.events(), event); };
  return std::ranges::find_if(lanes, holds) - lanes.begin();
}

}  // namespace stepscope::timeline

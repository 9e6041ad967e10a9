#pragma once

#include <string>

#include "base/text.h"
#include "trace/trace.h"

namespace stepscope {

// One event's arguments, by name. There are none unless the trace was read with its arguments.
class EventArguments {
 public:
  EventArguments(const Trace& trace, EventId event) {
    if (trace.arguments) list_ = trace.arguments(trace.events.record[event]);
  }

  // The text keeps its JSON escapes. It is empty if there is no such argument.
  std::string Text(std::string_view name) const {
    for (const Argument& argument : list_) {
      std::string_view value = argument.json_value;
      if (ConsumePrefix(value, "\"")) ConsumeSuffix(value, "\"");
      if (argument.name == name) return std::string(value);
    }
    return {};
  }
  std::optional<double> Number(std::string_view name) const {
    return ParseNumber<double>(Text(name));
  }

 private:
  std::vector<Argument> list_;
};

}  // namespace stepscope

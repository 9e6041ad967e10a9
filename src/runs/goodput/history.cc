#include "runs/goodput/history.h"

#include <fmt/core.h>
#include <simdjson.h>

#include <algorithm>
#include <cmath>

#include "base/text.h"
#include "runs/goodput/stacks.h"
#include "runs/series.h"

namespace stepscope::runs {
namespace {

namespace dom = simdjson::dom;

constexpr std::array<std::string_view, kTimeClasses> kClassNames{
    "productive",         "start-up",   "compilation", "data-wait",
    "garbage-collection", "checkpoint", "evaluation",  "lost-steps",
    "downtime",           "profiling",  "other"};
// A damaged line may hold any number. No time of a run is beyond this many seconds.
constexpr double kLongestSeconds = 1e10;

template <typename T>
T Get(dom::object object, std::string_view key, T fallback = {}) {
  T value;
  return object[key].get(value) == simdjson::SUCCESS ? value : fallback;
}

double SecondsOf(dom::object object, std::string_view key) {
  return std::clamp(Get<double>(object, key), 0.0, kLongestSeconds);
}

uint32_t KindIndex(std::vector<std::string>& kinds, std::string_view kind) {
  const auto found = std::ranges::find(kinds, kind);
  if (found != kinds.end()) return static_cast<uint32_t>(found - kinds.begin());
  kinds.emplace_back(kind);
  return static_cast<uint32_t>(kinds.size() - 1);
}

class HistoryReader {
 public:
  HistoryReader(const Segment& segment, bool with_steps)
      : process_(segment.process), attempt_(segment.attempt), with_steps_(with_steps) {}

  // ReadMetrics reports the lines that are damaged.
  void Read(std::string_view text) {
    dom::parser parser;
    for (size_t end = 0; (end = text.find('\n')) != std::string_view::npos;
         text.remove_prefix(end + 1)) {
      const std::string_view content = text.substr(0, end);
      const bool must_copy = text.size() - end < simdjson::SIMDJSON_PADDING;
      dom::object line;
      if ((!with_steps_ && !ContainsAny(content, {"\"event\"", "\"samples\""})) ||
          parser.parse(text.data(), end, must_copy).get(line) != simdjson::SUCCESS)
        continue;
      const double time = SecondsOf(line, "time");
      if (const auto event = Get<std::string_view>(line, "event"); !event.empty()) {
        AddPause(line, event, time);
      } else if (line["samples"].is_object()) {
        AddSamples(JsonValue::Parse(content)["samples"], time);
      } else if (with_steps_) {
        AddStep(line, time);
      }
    }
  }

  History history;
  std::vector<TimedStep> logged;  // Lines that have a step but do not time it.

 private:
  void AddStep(dom::object line, double time) {
    const auto kind = Get<std::string_view>(line, "kind");
    TimedStep step{.end = time, .attempt = attempt_, .disturbed = Get<bool>(line, "disturbed")};
    dom::object values;
    if (line["step"].get(step.number) != simdjson::SUCCESS || kind == "system" ||
        line["values"].get(values) != simdjson::SUCCESS)
      return;
    const std::string gap = MeasureName(kind, "step_gap");
    if (values[gap].is_number()) {
      step.gap = SecondsOf(values, gap);
      step.seconds = SecondsOf(values, MeasureName(kind, "step_time"));
      step.lag = SecondsOf(line, "lag");
      step.kind = KindIndex(history.kinds, kind);
      history.steps.push_back(step);
    } else if (history.steps.empty() && !IsEvaluation(kind)) {
      logged.push_back(step);
    }
  }

  void AddPause(dom::object line, std::string_view event, double time) {
    Pause pause{.start = time - SecondsOf(line, "seconds"),
                .end = time,
                .name = std::string(Get<std::string_view>(line, "name")),
                .process = process_,
                .background = Get<bool>(line, "background")};
    if (int64_t step = 0; line["step"].get(step) == simdjson::SUCCESS) pause.step = step;
    const auto* const known = std::ranges::find(kClassNames, event);
    const auto cause = static_cast<TimeClass>(known - kClassNames.begin());
    if (cause >= TimeClass::kCompilation && cause <= TimeClass::kEvaluation) {
      pause.cause = cause;
    } else {
      pause.name =
          pause.name.empty() ? std::string(event) : fmt::format("{}: {}", event, pause.name);
    }
    history.pauses.push_back(std::move(pause));
  }

  void AddSamples(const JsonValue& samples, double time) {
    const double in_gaps = samples["gap_seconds"].Number().value_or(0);
    UsualSamples usual{time, {samples["seconds"].Number().value_or(0) - in_gaps, in_gaps}};
    for (const JsonValue& listed : samples["stacks"].Items()) {
      SampledStack stack = ReadStack(listed);
      std::tie(stack.time, stack.process) = std::pair(time, process_);
      if (stack.cause == TimeClass::kDataWait && !stack.waits)
        usual.loading[stack.in_gap ? 1 : 0] += stack.seconds;
      if (samples["slow"].Flag()) history.slow_stacks.push_back(std::move(stack));
    }
    if (!samples["slow"].Flag()) history.usual.push_back(usual);
  }

  int64_t process_;
  uint32_t attempt_;
  bool with_steps_;
};

// A loop that marks no steps has ended one when it first logs a higher number.
std::vector<TimedStep> StepsFromLogs(std::vector<TimedStep> logged) {
  std::ranges::stable_sort(logged, {}, &TimedStep::end);
  std::vector<TimedStep> steps;
  for (TimedStep step : logged) {
    const bool follows = !steps.empty() && step.attempt == steps.back().attempt;
    if (follows && step.number == steps.back().number) continue;
    if (follows && step.number > steps.back().number) {
      const double count =
          static_cast<double>(step.number) - static_cast<double>(steps.back().number);
      step.count = static_cast<uint32_t>(std::clamp<double>(count, 1, UINT32_MAX));
      step.seconds = step.end - steps.back().end;
    }
    steps.push_back(step);
  }
  return steps;
}

template <typename T>
void Append(std::vector<T>& all, std::vector<T>& more) {
  std::ranges::move(more, std::back_inserter(all));
  more = {};
}

}  // namespace

std::string_view NameOf(TimeClass time_class) {
  return kClassNames[static_cast<size_t>(time_class)];
}

History ReadHistory(const std::vector<Segment>& segments, bool with_steps, Caveats& caveats) {
  std::vector<HistoryReader> readers;
  readers.reserve(segments.size());
  for (const Segment& segment : segments) readers.emplace_back(segment, with_steps);
  const std::vector<std::string> failures =
      ReadSegments(segments, [&](size_t i, std::string_view bytes) { readers[i].Read(bytes); });

  History all;
  std::vector<TimedStep> logged;
  for (size_t i = 0; i < readers.size(); ++i) {
    if (!failures[i].empty()) caveats.Add("metrics-damaged", failures[i]);
    History& part = readers[i].history;
    for (TimedStep& step : part.steps) step.kind = KindIndex(all.kinds, part.kinds[step.kind]);
    Append(all.steps, part.steps);
    Append(all.pauses, part.pauses);
    Append(all.slow_stacks, part.slow_stacks);
    Append(all.usual, part.usual);
    Append(logged, readers[i].logged);
  }
  all.marks_steps = !all.steps.empty();
  if (!all.marks_steps)
    std::tie(all.steps, all.kinds) =
        std::pair(StepsFromLogs(logged), std::vector<std::string>{"train"});
  std::ranges::stable_sort(all.steps, {}, &TimedStep::end);
  std::ranges::stable_sort(all.pauses, {}, &Pause::end);
  std::ranges::stable_sort(all.slow_stacks, {}, &SampledStack::time);
  std::ranges::stable_sort(all.usual, {}, &UsualSamples::time);
  return all;
}

}  // namespace stepscope::runs

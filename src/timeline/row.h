#pragma once

#include <deque>
#include <span>

#include "base/once.h"
#include "timeline/lane.h"
#include "timeline/series.h"

namespace stepscope::timeline {

enum class RowKind : uint8_t {
  kSteps,
  kPrograms,
  kScopes,
  kOps,
  kStream,
  kSources,
  kInFlight,
  kThread,
  kOther,
  kCounter
};
std::string_view NameOf(RowKind kind);

// Spans that were worked out from the recorded events.
struct Derived {
  Events events;
  std::vector<Label> labels;
  std::deque<std::string> names;
  std::vector<const Step*> steps;  // By span, if they are steps.
  std::vector<EventId> launches;   // By span, if they are ops or programs: what began each one.

  LabelId AddLabel(std::string name, Label label = {});
  EventId Add(TimeRange time, LabelId label, EventId parent = kNone);
};

// Values are decoded when first wanted, since most counters are never looked at.
class Counter {
 public:
  explicit Counter(std::function<std::vector<Sample>()> read) : read_(std::move(read)) {}
  const Series& series() const;

 private:
  std::function<std::vector<Sample>()> read_;
  mutable Once once_;
  mutable std::optional<Series> series_;
};

// One titled band of the timeline: a recorded track, derived spans, or a counter.
struct Row {
  std::string group;
  std::string name;
  RowKind kind = RowKind::kOther;
  TrackId track = kNone;
  std::shared_ptr<const Derived> derived;
  std::shared_ptr<const Counter> counter;
  bool counts_bytes = false;

  // The Timeline sets the rest.
  size_t host = 0;
  const Trace* trace = nullptr;
  Spans spans;
  std::span<const Label> labels;
  std::vector<Lane> lanes;

  const Label& label(EventId event) const { return labels[spans.events->label[event]]; }
  // An op's or a program's own name, where the recorded one has HLO or markup around it.
  std::string_view Title(const Label& label) const;
  size_t LaneOf(EventId event) const;
};

}  // namespace stepscope::timeline

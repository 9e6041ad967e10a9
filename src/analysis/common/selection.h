#pragma once

#include <optional>
#include <string>
#include <vector>

#include "base/intervals.h"
#include "base/text.h"
#include "command/command.h"
#include "trace/trace.h"

namespace stepscope {

constexpr std::string_view kNoStepsMessage =
    "The capture marks no steps and nothing in it repeats, so it is taken as one window, which may "
    "include start-up. Capture two or more steps to get step times.";

extern const Option<std::string> kKindOption;
extern const Option<std::string> kPhaseOption;

// The steps that the options --steps, --kind and --phase ask for.
class StepFilter {
 public:
  StepFilter() = default;
  explicit StepFilter(const Request& request);

  // Whether anything is left out. If so, work outside every step is left out too.
  bool active() const { return range_.bounded() || !kind_.empty() || !phase_.empty(); }
  StepFilter OfKind(std::string_view kind) const {
    StepFilter narrowed = *this;
    narrowed.kind_ = kind;
    return narrowed;
  }
  // Keeps only a server's steps of this kind and SizeClassOf.
  StepFilter OfSize(std::string_view kind, int size_class) const {
    StepFilter narrowed = OfKind(kind);
    narrowed.size_class_ = size_class;
    return narrowed;
  }
  bool Keeps(const Step& step) const;
  std::vector<bool> Kept(const Trace& trace) const;
  bool KeepsAnyStep(const Trace& trace) const;
  void WarnOfNoMatch(Caveats& caveats) const;
  // For a caveat that says that the capture lacks something, which a selection cannot show.
  std::string_view Absence(std::string_view in_whole_capture) const {
    return active() ? "The selected steps have nothing of this kind." : in_whole_capture;
  }

 private:
  StepRange range_;
  std::string kind_;
  std::string phase_;
  std::optional<int> size_class_;
};

// Batches of one class have within a tenth of each other's tokens. It is 0 if the size is unknown.
int SizeClassOf(const Step& step);

// The part of one host's trace that a filter selects. Without a filter, that is all of it.
class SelectedSteps {
 public:
  SelectedSteps(const Trace& trace, const StepFilter& filter);

  // Takes the step of a device's work or of a program's execution, which may be kNone.
  bool Has(StepId step) const { return all_ || (step != kNone && kept_[step]); }
  // For what a thread does: whether most of it falls in the steps, with the gaps that follow them.
  bool HasHostTime(TimeRange time) const { return all_ || IsMostlyIn(host_, time); }
  // Device work goes by its step, and any other event by its time.
  bool HasEvent(const Track& track, EventId event) const;
  // How much of a thread's time falls in the steps.
  Picos HostTimeIn(TimeRange time) const { return all_ ? time.duration() : host_.Covered(time); }
  // From the device's first work to its last, for each stretch of consecutive selected steps.
  // Only for an active filter.
  const IntervalSet& OnDevice(DeviceId device) const { return devices_[device]; }

 private:
  static bool IsMostlyIn(const IntervalSet& windows, TimeRange time);

  const Trace& trace_;
  bool all_;
  std::vector<bool> kept_;
  IntervalSet host_;
  std::vector<IntervalSet> devices_;
};

// Empty unless the event is a device's work. It is kNone for work outside every step.
std::optional<StepId> StepOfWork(const Trace& trace, const Track& track, EventId event);

// The steps that a statistic uses: of the kind with the most time, and steady if any are.
struct TypicalSteps {
  std::string kind;
  std::vector<bool> used;
  bool steady = false;
};
TypicalSteps FindTypicalSteps(const Trace& trace, const std::vector<bool>& candidates);

// The kinds of step, most time first. One that lies inside or around an earlier kind is the same
// time again, and is left out. A capture without steps has one empty entry.
std::vector<TypicalSteps> ChooseKinds(const Trace& trace, const StepFilter& filter, size_t most);

// Adds the steps that lie inside chosen ones, since work is assigned to the innermost.
std::vector<bool> WithInnerSteps(const Trace& trace, std::vector<bool> chosen);

// Work is steady if its program's execution is or, outside any execution, if its step is.
bool IsSteady(const Trace& trace, const Device& device, EventId event, StepId step);

// The option --filter, whose meaning says where the text is looked for.
Option<std::string> FilterOption(std::string_view meaning);

class TextFilter {
 public:
  explicit TextFilter(const Request& request)
      : lower_(Lowercase(request.options.Text(FilterOption("")))) {}
  bool active() const { return !lower_.empty(); }
  bool KeepsAny(Words texts) const;

 private:
  std::string lower_;
};

}  // namespace stepscope

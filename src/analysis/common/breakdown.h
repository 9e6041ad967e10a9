#pragma once

#include <array>
#include <optional>
#include <string_view>
#include <vector>

#include "base/intervals.h"
#include "trace/trace.h"

namespace stepscope {

// Where a window of a device's time went, in milliseconds. The first six add up to its length.
struct Breakdown {
  double compute = 0;
  double communication = 0;  // Exposed: no compute overlaps it.
  double copy = 0;
  double input = 0;
  double compile = 0;
  double other = 0;
  double hidden_communication = 0;
  double idle = 0;

  void Add(const Breakdown& more, double weight = 1);
};

struct BreakdownPart {
  std::string_view name;
  double Breakdown::*ms;
};
constexpr std::array<BreakdownPart, 6> kBreakdownParts{
    {{"compute", &Breakdown::compute},
     {"communication", &Breakdown::communication},
     {"copy", &Breakdown::copy},
     {"input", &Breakdown::input},
     {"compile", &Breakdown::compile},
     {"other", &Breakdown::other}}};

// What one device was doing at each instant.
class DeviceActivity {
 public:
  DeviceActivity() = default;
  DeviceActivity(const Trace& trace, DeviceId device);

  // From the start of the device's first work to the end of its last.
  TimeRange span() const { return span_; }
  const IntervalSet& busy() const { return layers_[layer_of_[kBusy]]; }
  // Busy with anything but waiting for an infeed.
  const IntervalSet& working() const { return layers_[layer_of_[kCopy]]; }
  const IntervalSet& compute() const { return layers_[layer_of_[kCompute]]; }
  Breakdown During(TimeRange window) const { return Cursor(*this).During(window); }

  // Breaks down many windows. It is fastest if they come in order of time.
  class Cursor {
   public:
    explicit Cursor(const DeviceActivity& activity);
    Breakdown During(TimeRange window);

   private:
    const DeviceActivity& activity_;
    IntervalSet::Cursor communication_;
    std::vector<IntervalSet::Cursor> layers_;
  };

 private:
  // Each layer is the union of one kind of time with all earlier layers. An instant counts for the
  // first layer that covers it.
  enum Layer : uint8_t {
    kCompute,
    kCommunication,
    kCopy,
    kInfeed,
    kInExecution,
    kBusy,
    kCompile,
    kInput,
    kCount
  };

  TimeRange span_ = TimeRange::Nothing();
  IntervalSet communication_;
  std::vector<IntervalSet> layers_{1};
  std::array<size_t, kCount> layer_of_{};
};

// The result is indexed by DeviceId.
std::vector<DeviceActivity> ActivityOfDevices(const Trace& trace);
std::vector<const IntervalSet*> ComputeOfDevices(const std::vector<DeviceActivity>& activities);

// Breaks down steps and their gaps. It is fastest if they come in order of time.
class StepBreakdowns {
 public:
  StepBreakdowns(const Trace& trace, const std::vector<DeviceActivity>& activities)
      : trace_(trace), devices_(activities.begin(), activities.end()) {}

  // Uses the device that timed the step, or the mean over devices if the host's marker did. The
  // result is empty if no device work was recorded at all.
  std::optional<Breakdown> Of(const Step& step, TimeRange window);
  Breakdown On(DeviceId device, TimeRange window) { return devices_[device].During(window); }

 private:
  const Trace& trace_;
  std::vector<DeviceActivity::Cursor> devices_;
};

}  // namespace stepscope

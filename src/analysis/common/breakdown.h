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
  DisjointSets busy() const { return Through(kBusy); }
  // Busy with anything but waiting for an infeed.
  DisjointSets working() const { return Through(kCopy); }
  const IntervalSet& compute() const { return layers_[kCompute]; }
  Breakdown During(TimeRange window) const { return Cursor(*this).During(window); }

  // Breaks down many windows. It is fastest if they come in order of time.
  class Cursor {
   public:
    explicit Cursor(const DeviceActivity& activity);
    Breakdown During(TimeRange window);

   private:
    IntervalSet::Cursor communication_;
    std::vector<IntervalSet::Cursor> layers_;
  };

 private:
  // An instant that is of several of these kinds is only in the layer of the first.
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

  DisjointSets Through(Layer last) const {
    return DisjointSets(std::span(layers_).first(last + 1));
  }

  TimeRange span_ = TimeRange::Nothing();
  IntervalSet communication_;
  std::array<IntervalSet, kCount> layers_;
};

// The result is indexed by DeviceId, and lasts as long as the trace.
const std::vector<DeviceActivity>& ActivityOfDevices(const Trace& trace);
std::vector<const IntervalSet*> ComputeOfDevices(const Trace& trace);

// Breaks down steps and their gaps. It is fastest if they come in order of time.
class StepBreakdowns {
 public:
  explicit StepBreakdowns(const Trace& trace)
      : trace_(trace), devices_(ActivityOfDevices(trace).begin(), ActivityOfDevices(trace).end()) {}

  // Uses the device that timed the step, or the mean over devices if the host's marker did. The
  // result is empty if no device work was recorded at all.
  std::optional<Breakdown> Of(const Step& step, TimeRange window);
  Breakdown On(DeviceId device, TimeRange window) { return devices_[device].During(window); }

 private:
  const Trace& trace_;
  std::vector<DeviceActivity::Cursor> devices_;
};

}  // namespace stepscope

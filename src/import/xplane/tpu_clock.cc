#include "import/xplane/tpu_clock.h"

#include <algorithm>
#include <cstdlib>
#include <ranges>

#include "base/search.h"
#include "base/sort.h"

namespace stepscope::xplane {
namespace {

// Clocks further apart than this mean that the device's counter was reset.
constexpr Picos kLargestDisagreement = kSecond;
// A step marker is distorted if the two clocks differ about its length by over this percentage.
constexpr Picos kToleratedPercent = 1;

Picos Clamped(Picos time) { return std::clamp(time, 1 - kTimeLimit, kTimeLimit - 1); }

// Maps XPlane's ordinary timestamps to corrected ones. Ops that have both an ordinary time and a
// device time are the "anchors", and times between them are interpolated.
class ClockMap {
 public:
  ClockMap(const LinePlan& ops, Events& events) : ops_(ops), events_(events) {
    for (EventId i = 0; i < ops.device_times.size(); ++i) {
      if (ops.device_times.Has(i)) anchors_.Append(ops.first + i);
    }
    if (FindEpochs()) return;
    SortNearlySorted(anchors_.Listed().begin(), anchors_.Listed().end(),
                     [&](EventId a, EventId b) { return events.start[a] < events.start[b]; });
    FindEpochs();
  }

  // Call this last, since it overwrites the anchors' ordinary times, which the map reads in place.
  void CorrectAnchors() {
    size_t i = 0;
    for (const Epoch& epoch : epochs_) {
      for (; i < epoch.end; ++i) {
        const TimeRange device = OnDevice(i);
        events_.start[anchors_[i]] = Clamped(device.start + epoch.shift);
        events_.duration.Set(anchors_[i], device.duration());
      }
    }
  }

  bool empty() const { return anchors_.size() == 0; }

  TimeRange Correct(TimeRange ordinary, TimeRange device) {
    if (device.exists()) {
      const size_t next = Seek(ordinary.start);
      for (const size_t i : {next == 0 ? 0 : next - 1, std::min(next, anchors_.size() - 1)}) {
        const Picos start = device.start + Shift(i);
        if (std::abs(start - ordinary.start) > 2 * kLargestDisagreement) continue;
        return {Clamped(start), Clamped(start) + device.duration()};
      }
    }
    const Picos start = Warp(ordinary.start);
    return {start, device.exists() ? start + device.duration()
                                   : std::clamp(Warp(ordinary.end), start, start + kTimeLimit)};
  }

 private:
  // Anchors between two resets of the device's counter.
  struct Epoch {
    size_t end;
    Picos shift;
  };

  // Returns false, and gives up, if the anchors are not in order of start.
  bool FindEpochs() {
    epochs_.clear();
    Epoch epoch{};
    Picos previous = INT64_MIN;
    for (; epoch.end < anchors_.size(); ++epoch.end) {
      const EventId event = anchors_[epoch.end];
      if (std::exchange(previous, events_.start[event]) > events_.start[event]) return false;
      const Picos lag =
          previous - ops_.device_times.Of(event - ops_.first, {previous, previous}).start;
      const bool resets = epoch.end > 0 && std::abs(lag - epoch.shift) > kLargestDisagreement;
      if (resets) epochs_.push_back(epoch);
      epoch.shift = resets || epoch.end == 0 ? lag : std::min(epoch.shift, lag);
    }
    epochs_.push_back(epoch);
    return true;
  }

  TimeRange Ordinary(size_t anchor) const { return events_.time(anchors_[anchor]); }
  TimeRange OnDevice(size_t anchor) const {
    return ops_.device_times.Of(anchors_[anchor] - ops_.first, Ordinary(anchor));
  }
  Picos Shift(size_t anchor) const {
    return std::partition_point(epochs_.begin(), epochs_.end(),
                                [&](const Epoch& epoch) { return epoch.end <= anchor; })
        ->shift;
  }
  TimeRange Corrected(size_t anchor) const {
    const TimeRange device = OnDevice(anchor);
    const Picos shift = Shift(anchor);
    return {device.start + shift, device.end + shift};
  }

  // The first anchor to start after the time. Queries mostly come in order.
  size_t Seek(Picos time) {
    const auto started = [&](size_t anchor) { return events_.start[anchors_[anchor]] <= time; };
    const auto all = std::views::iota(uint32_t{0}, static_cast<uint32_t>(anchors_.size()));
    return hint_ = PartitionPointNear(all.begin(), all.end(), all.begin() + hint_, started) -
                   all.begin();
  }

  static Picos Interpolate(Picos time, TimeRange from, TimeRange to) {
    if (from.duration() == 0) return to.start;
    const double part =
        static_cast<double>(time - from.start) / static_cast<double>(from.duration());
    return to.start + static_cast<Picos>(part * static_cast<double>(to.duration()));
  }

  Picos Warp(Picos time) {
    const size_t next = Seek(time);
    if (next == 0) return Clamped(time - Ordinary(0).start + Corrected(0).start);
    const size_t last = next - 1;
    const TimeRange from = Ordinary(last);
    const TimeRange to = Corrected(last);
    if (time <= from.end) return Clamped(Interpolate(time, from, to));
    if (next == anchors_.size()) return Clamped(time - from.end + to.end);
    return Clamped(
        Interpolate(time, {from.end, Ordinary(next).start}, {to.end, Corrected(next).start}));
  }

  const LinePlan& ops_;
  Events& events_;
  IdList anchors_;  // In order of start.
  std::vector<Epoch> epochs_;
  size_t hint_ = 0;
};

// A step's duration is defined by its marker, so a marker without a device time is moved but never
// resized. If the two clocks disagree about the markers' lengths, none is moved.
void CorrectSteps(const LinePlan& line, ClockMap& clock, TraceBuilder& builder) {
  Events& events = builder.trace().events;
  std::vector<TimeRange> corrected;
  uint64_t distorted = 0;
  for (EventId i = 0; i < line.device_times.size(); ++i) {
    const TimeRange recorded = events.time(line.first + i);
    corrected.push_back(clock.Correct(recorded, line.device_times.Of(i, recorded)));
    if (line.device_times.Has(i)) continue;
    if (std::abs(corrected[i].duration() - recorded.duration()) >
        recorded.duration() / 100 * kToleratedPercent) {
      ++distorted;
    }
    corrected[i].end = corrected[i].start + recorded.duration();
  }
  builder.AddCaveat("step-markers-distorted",
                    "Some step markers differ by over 1% from the device's own clock. Step times "
                    "follow the markers; `programs` has the times on the device's clock.",
                    distorted);
  for (EventId i = 0; distorted == 0 && i < corrected.size(); ++i) {
    events.start[line.first + i] = corrected[i].start;
    events.duration.Set(line.first + i, corrected[i].duration());
  }
}

}  // namespace

void UseDeviceClock(std::span<LinePlan> lines, TraceBuilder& builder) {
  Events& events = builder.trace().events;
  const auto ops = std::ranges::find(lines, LineKind::kTpuOps, &LinePlan::kind);
  if (ops == lines.end()) return;
  ClockMap clock(*ops, events);
  if (clock.empty()) return;
  for (LinePlan& line : lines) {
    if (line.kind == LineKind::kSteps) {
      CorrectSteps(line, clock, builder);
      continue;
    }
    for (EventId i = 0; i < line.device_times.size(); ++i) {
      if (&line == &*ops && line.device_times.Has(i)) continue;
      const TimeRange recorded = events.time(line.first + i);
      const TimeRange time = clock.Correct(recorded, line.device_times.Of(i, recorded));
      events.start[line.first + i] = time.start;
      events.duration.Set(line.first + i, time.duration());
    }
  }
  clock.CorrectAnchors();
  for (LinePlan& line : lines) line.device_times = {};
}

}  // namespace stepscope::xplane

#include "import/xplane/tpu_clock.h"

#include <algorithm>
#include <cstdlib>

namespace stepscope::xplane {
namespace {

// Clocks further apart than this mean that the device's counter was reset.
constexpr Picos kLargestDisagreement = kSecond;

Picos Clamped(Picos time) { return std::clamp(time, 1 - kTimeLimit, kTimeLimit - 1); }

// Maps ordinary time to corrected time, through the ops that have both.
class ClockMap {
 public:
  ClockMap(const LinePlan& ops, const Events& events) {
    anchors_.Reserve(ops.device_times.size());
    for (EventId i = 0; i < ops.device_times.size(); ++i) {
      if (ops.device_times[i].exists())
        anchors_.Append({events.time(ops.first + i), ops.device_times[i]});
    }
    const auto earlier = [](const Anchor& a, const Anchor& b) {
      return a.ordinary.start < b.ordinary.start;
    };
    if (!std::is_sorted(anchors_.begin(), anchors_.end(), earlier)) {
      std::stable_sort(anchors_.begin(), anchors_.end(), earlier);
    }
    for (size_t first = 0, end = 0; first < anchors_.size(); first = end) {
      const auto lag = [&](size_t i) {
        return anchors_[i].ordinary.start - anchors_[i].device.start;
      };
      Picos shift = lag(first);
      for (; end < anchors_.size() && std::abs(lag(end) - shift) <= kLargestDisagreement; ++end) {
        shift = std::min(shift, lag(end));
      }
      for (size_t i = first; i < end; ++i) anchors_[i].shift = shift;
    }
  }

  bool empty() const { return anchors_.empty(); }

  TimeRange Correct(TimeRange ordinary, TimeRange device) {
    if (device.exists()) {
      const size_t next = Seek(ordinary.start);
      for (const size_t i : {next == 0 ? 0 : next - 1, std::min(next, anchors_.size() - 1)}) {
        const Picos start = device.start + anchors_[i].shift;
        if (std::abs(start - ordinary.start) > 2 * kLargestDisagreement) continue;
        return {Clamped(start), Clamped(start) + device.duration()};
      }
    }
    const Picos start = Warp(ordinary.start);
    return {start, device.exists() ? start + device.duration()
                                   : std::clamp(Warp(ordinary.end), start, start + kTimeLimit)};
  }

 private:
  struct Anchor {
    TimeRange ordinary;
    TimeRange device;
    Picos shift = 0;

    TimeRange corrected() const { return {device.start + shift, device.end + shift}; }
  };

  // The first anchor to start after the time. Queries mostly come in order.
  size_t Seek(Picos time) {
    const auto started = [&](const Anchor& anchor) { return anchor.ordinary.start <= time; };
    size_t low = hint_;
    size_t high = hint_;
    for (size_t step = 1; low > 0 && !started(anchors_[low - 1]); step *= 2) {
      low -= std::min(step, low);
    }
    for (size_t step = 1; high < anchors_.size() && started(anchors_[high]); step *= 2) {
      high = std::min(high + step, anchors_.size());
    }
    return hint_ = std::partition_point(anchors_.begin() + low, anchors_.begin() + high, started) -
                   anchors_.begin();
  }

  static Picos Interpolate(Picos time, TimeRange from, TimeRange to) {
    if (from.duration() == 0) return to.start;
    const double part =
        static_cast<double>(time - from.start) / static_cast<double>(from.duration());
    return to.start + static_cast<Picos>(part * static_cast<double>(to.duration()));
  }

  Picos Warp(Picos time) {
    const size_t next = Seek(time);
    if (next == 0)
      return Clamped(time - anchors_[0].ordinary.start + anchors_[0].corrected().start);
    const Anchor& last = anchors_[next - 1];
    if (time <= last.ordinary.end)
      return Clamped(Interpolate(time, last.ordinary, last.corrected()));
    if (next == anchors_.size()) return Clamped(time - last.ordinary.end + last.corrected().end);
    return Clamped(Interpolate(time, {last.ordinary.end, anchors_[next].ordinary.start},
                               {last.corrected().end, anchors_[next].corrected().start}));
  }

  Column<Anchor> anchors_;
  size_t hint_ = 0;
};

// A step lasts as long as its marker says, so markers without device times are only moved, and
// not even that if the two clocks disagree about their lengths.
void CorrectSteps(const LinePlan& line, ClockMap& clock, TraceBuilder& builder) {
  Events& events = builder.trace().events;
  std::vector<TimeRange> corrected;
  uint64_t distorted = 0;
  for (EventId i = 0; i < line.device_times.size(); ++i) {
    const TimeRange recorded = events.time(line.first + i);
    corrected.push_back(clock.Correct(recorded, line.device_times[i]));
    if (line.device_times[i].exists()) continue;
    if (std::abs(corrected[i].duration() - recorded.duration()) > recorded.duration() / 100) {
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
    events.duration[line.first + i] = corrected[i].duration();
  }
}

}  // namespace

void UseDeviceClock(std::span<LinePlan> lines, TraceBuilder& builder) {
  Events& events = builder.trace().events;
  const auto ops = std::find_if(lines.begin(), lines.end(), [](const LinePlan& line) {
    return line.kind == LineKind::kTpuOps;
  });
  if (ops == lines.end()) return;
  ClockMap clock(*ops, events);
  if (clock.empty()) return;
  for (LinePlan& line : lines) {
    if (line.kind == LineKind::kSteps) {
      CorrectSteps(line, clock, builder);
      continue;
    }
    for (EventId i = 0; i < line.device_times.size(); ++i) {
      const TimeRange time = clock.Correct(events.time(line.first + i), line.device_times[i]);
      events.start[line.first + i] = time.start;
      events.duration[line.first + i] = time.duration();
    }
    line.device_times = {};
  }
}

}  // namespace stepscope::xplane

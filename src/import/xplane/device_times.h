#pragma once

#include <cstdint>
#include <cstdlib>

#include "base/column.h"
#include "base/picos.h"

namespace stepscope::xplane {

// The times of a TPU line's events on the device's own clock. From one op to the next, that clock
// keeps nearly the same offset from the ordinary one, so most events need only two small
// differences.
class DeviceTimes {
 public:
  static constexpr size_t kBlock = 64;

  // Sets the times of a stretch of events, in order. The stretch must start with a block. Threads
  // may have a Writer each.
  class Writer {
   public:
    Writer(DeviceTimes& times, size_t end) : times_(times), end_(end) {}

    void Set(size_t index, TimeRange ordinary, TimeRange device) {
      Picos& offset = times_.offsets_[index / kBlock];
      if (offset == kUnset) offset = device.start - ordinary.start;
      const Picos later = device.start - ordinary.start - offset;
      const Picos longer = device.duration() - ordinary.duration();
      if (std::abs(later) < kReach && std::abs(longer) < kReach) [[likely]] {
        times_.cells_[index] = static_cast<uint32_t>((later + kReach) << kBits | (longer + kReach));
        return;
      }
      if (room_ == 0) {
        // Room is taken for many at once, since threads that share a counter slow each other down.
        room_ = std::min<size_t>(1024, end_ - index);
        place_ = std::atomic_ref(times_.used_).fetch_add(room_);
        if (place_ + room_ > kWhole) throw std::bad_alloc();
      }
      --room_;
      times_.whole_[place_] = device;
      times_.cells_[index] = static_cast<uint32_t>(kWhole + place_++);
    }

   private:
    DeviceTimes& times_;
    size_t end_;
    size_t place_ = 0;
    size_t room_ = 0;
  };

  DeviceTimes() = default;
  explicit DeviceTimes(size_t size) : offsets_((size + kBlock - 1) / kBlock, kUnset), whole_(size) {
    cells_.GrowZeroed(size);
  }

  size_t size() const { return cells_.size(); }
  bool Has(size_t index) const { return cells_[index] != 0; }

  // Takes the ordinary time that Set was given. The result does not exist if the event has none.
  TimeRange Of(size_t index, TimeRange ordinary) const {
    const uint32_t cell = cells_[index];
    if (cell == 0) return TimeRange::Nothing();
    if (cell >= kWhole) return whole_[cell - kWhole];
    const Picos start = ordinary.start + offsets_[index / kBlock] + (cell >> kBits) - kReach;
    return {start, start + ordinary.duration() + (cell & (2 * kReach - 1)) - kReach};
  }

 private:
  static constexpr int kBits = 15;
  static constexpr Picos kReach = Picos{1} << (kBits - 1);
  static constexpr uint32_t kWhole = uint32_t{1} << 31;
  static constexpr Picos kUnset = INT64_MIN;

  Column<Picos> offsets_;   // Of each block's first event that has a device time.
  Column<uint32_t> cells_;  // Zero, the two differences, or kWhole and an index into whole_.
  Column<TimeRange> whole_;
  size_t used_ = 0;  // Of whole_.
};

}  // namespace stepscope::xplane

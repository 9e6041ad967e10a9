#pragma once

#include <algorithm>
#include <cstdint>

namespace stepscope {

using Picos = int64_t;
// Totals over thousands of devices pass the 106 days that 64 bits of picoseconds hold.
using PicoSum = __int128;

constexpr Picos kNanosecond = 1'000;
constexpr Picos kMicrosecond = 1'000'000;
constexpr Picos kMillisecond = 1'000'000'000;
constexpr Picos kSecond = 1'000'000'000'000;
// About 13 days. Starts and durations within it can be added and subtracted freely.
constexpr Picos kTimeLimit = Picos{1} << 60;

constexpr double ToMs(PicoSum time) {
  // Converting 128 bits takes a slow library call, and most times fit in 64.
  const auto narrow = static_cast<Picos>(time);
  return (narrow == time ? static_cast<double>(narrow) : static_cast<double>(time)) / 1e9;
}

// Half open: [start, end).
struct TimeRange {
  Picos start = 0;
  Picos end = 0;

  // An empty range, to be widened by Include.
  static constexpr TimeRange Nothing() { return {3 * kTimeLimit, -3 * kTimeLimit}; }

  constexpr bool exists() const { return start <= end; }
  constexpr Picos duration() const { return exists() ? end - start : 0; }
  constexpr Picos middle() const { return start + duration() / 2; }
  constexpr bool Contains(Picos time) const { return start <= time && time < end; }
  constexpr TimeRange ClippedTo(TimeRange other) const {
    return {std::max(start, other.start), std::min(end, other.end)};
  }
  constexpr void Include(TimeRange other) {
    start = std::min(start, other.start);
    end = std::max(end, other.end);
  }
  bool operator==(const TimeRange&) const = default;
};

}  // namespace stepscope

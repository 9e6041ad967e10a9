#pragma once

#include <span>
#include <vector>

#include "runs/goodput/pause_index.h"

namespace stepscope::runs {

// A step, with the time since the device finished the one before it.
struct Period {
  const TimedStep* step;
  // These are in order. The device may be idle only between `start` and `host_end`.
  double start = 0;
  double begin = 0;  // Of the step's block, or `start` if the host began it before that.
  double host_end = 0;
  double end = 0;
  // The rest are in seconds, and leave out recorded pauses.
  double gap = 0;
  double work = 0;
  std::array<double, 2> on_host{};  // In the block and before it, also while the device is busy.
  // The medians of the periods of its kind around it.
  double usual_length = 0;
  double usual_gap = 0;
  double usual_work = 0;
  bool is_first = false;  // Of its kind, in this attempt.
  bool is_slow = false;

  double length() const { return end - start; }
};

// The periods of one attempt's steps, between its start and its end. They follow each other with
// no time between them.
std::vector<Period> FindPeriods(std::span<const TimedStep* const> steps, const PauseIndex& pauses,
                                double start, double end);

}  // namespace stepscope::runs

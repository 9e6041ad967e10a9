#pragma once

#include <algorithm>
#include <vector>

#include "runs/goodput/history.h"

namespace stepscope::runs {

// Pauses, cut so that no two overlap. Time that several hold goes to the one that explains the
// others: a checkpoint holds its collections, but a collection is no fault of the loader's.
class PauseIndex {
 public:
  // The pauses must outlive it.
  explicit PauseIndex(const std::vector<const Pause*>& pauses);

  // Calls `visit` with each pause and its seconds between the two times, and returns their sum.
  template <typename Visit>
  double ForEach(double from, double to, Visit visit) const {
    double total = 0;
    for (auto at = std::ranges::upper_bound(pieces_, from, {}, &Piece::end);
         from < to && at != pieces_.end() && at->start < to; ++at) {
      const double seconds = std::min(at->end, to) - std::max(at->start, from);
      visit(*at->pause, seconds);
      total += seconds;
    }
    return total;
  }
  double Seconds(double from, double to) const {
    return ForEach(from, to, [](const Pause&, double) {});
  }

 private:
  struct Piece {
    double start;
    double end;
    const Pause* pause;
  };

  std::vector<Piece> pieces_;
};

}  // namespace stepscope::runs

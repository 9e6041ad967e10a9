#pragma once

#include "analysis/diff/diff_side.h"

namespace stepscope {

struct ScopeChange {
  std::string scope;
  Amount before;
  Amount after;
  bool work_changed = false;
  bool rolled_up = false;
  std::string_view blamed_for;  // "FLOPs", "time" or nothing.
};

struct Blame {
  std::vector<ScopeChange> changes;  // Largest first.
  bool same_work = false;
  double slowdown = 1;  // The median factor by which the scopes' times changed.
};

Blame FindBlame(const DiffSide& before, const DiffSide& after);

}  // namespace stepscope

#pragma once

#include <functional>
#include <string_view>
#include <vector>

#include "runs/goodput/periods.h"

namespace stepscope::runs {

// A part of a period. Its texts point into the histories.
struct Share {
  TimeClass cause = TimeClass::kOther;
  double seconds = 0;
  std::string_view name;
  std::string_view stack;
  int64_t process = 0;
  bool is_sampled = false;  // No hook has timed it.
  bool is_excess = false;   // It is beyond the usual period.
};

// What can explain a slow period, besides the pauses of the training thread.
struct Clues {
  PauseIndex background;
  const std::vector<SampledStack>* stacks;
};

struct Explainer {
  int64_t process;
  const PauseIndex& pauses;
  const Clues& own;
  // Reading the other processes takes time, so it is put off until a period needs them.
  std::function<const Clues&()> of_others;
  std::array<double, 2> loading{};  // The loader's share of the host's time, as Period::on_host.

  // Divides the whole of a period. The productive share comes last.
  void Divide(const Period& period, std::vector<Share>& shares) const;
};

}  // namespace stepscope::runs

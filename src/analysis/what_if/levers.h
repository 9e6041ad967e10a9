#pragma once

#include <string>
#include <vector>

#include "analysis/diagnosis/judge.h"

namespace stepscope {

// A change that is worth trying.
struct Lever {
  std::string kind;
  std::string option;  // "fix" or "scale".
  std::string value;
  std::string meaning;
  double predicted = 0;
  double gain = 0;
};

// The findings whose causes `--fix CODE` removes. If only a straggler has that cause, it is one.
std::vector<const diagnosis::Finding*> FixedBy(const diagnosis::JobFacts& job,
                                               std::string_view code);

// Replays each finding's fix, and speed-ups of what takes the most time. The best come first.
std::vector<Lever> FindLevers(const diagnosis::JobFacts& job);

}  // namespace stepscope

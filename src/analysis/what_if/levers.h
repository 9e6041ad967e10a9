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

// The change that removes the causes of the findings with this code.
graph::Change FixOf(const diagnosis::JobFacts& job, std::string_view code);

// Replays each finding's fix, and speed-ups of what takes the most time. The best come first.
std::vector<Lever> FindLevers(const diagnosis::JobFacts& job);

}  // namespace stepscope

#pragma once

#include <fmt/core.h>

#include <algorithm>

#include "analysis/diagnosis/facts.h"
#include "analysis/ops/op_totals.h"
#include "table/text_writer.h"

// What every rule works with. A rule is a function in rules/ that is listed in verdict.cc.
namespace stepscope::diagnosis {

// These are shares of the mean cycle.
constexpr double kNotableShare = 0.05;    // A smaller cost is not worth the reader's attention.
constexpr double kRareEventShare = 0.01;  // A capture may show a rare event at far below its cost.
constexpr double kHighShare = 0.10;       // A job is healthy only if no fix would gain this much.
constexpr double kLargeShare = 0.20;      // A job is not healthy while this much is in doubt.

struct Finding {
  std::string subject;
  std::string evidence;
  std::string advice;
  std::string_view code;
  double cost = 0;  // In milliseconds of the mean cycle.
  bool high = false;
  bool large = false;  // If it is large but too noisy to be high, the verdict is "unknown".
  // Where in the capture to look.
  std::string host;
  std::optional<int64_t> step;
  double start = 0;
  double end = 0;
};

// The time that one host's cycles spend in one part.
struct PartCost {
  const HostFacts* host;
  const Cycle* worst;
  double mean = 0;
  double lower_bound = 0;  // The mean less its standard error.
};

PartCost CostOn(const HostFacts& host, Part part);

// The input and the output of the rules. They run in order, and each claims the time that it
// explains by taking it out of the cycles, so that no time is in two findings.
struct JobFacts {
  std::vector<HostFacts> hosts;  // Only those that have cycles of the kind with the most time.
  std::vector<AllocatorFacts> allocators;
  std::vector<OpRow> ops;
  Peaks peaks;
  double mean_cycle = 0;  // Claims do not change it.
  std::vector<Finding> findings;

  bool IsNotable(double cost) const { return cost > 0 && cost >= mean_cycle * kNotableShare; }
  bool IsHigh(double cost) const { return cost >= mean_cycle * kHighShare; }
  // The part's cost on each host, and on the host that spends the most in it.
  std::vector<PartCost> Costs(Part part) const;
  PartCost LargestCost(Part part) const {
    return std::ranges::max(Costs(part), {}, &PartCost::mean);
  }
  // For each step that all hosts have, its cycle on each host.
  std::vector<std::vector<Cycle*>> SharedCycles();
  // The op of this activity with the most time in a step, or null.
  const OpRow* TopOp(Activity activity) const;
  // Ops that run side by side add up to more than the time that they take. This factor, of at most
  // 1, turns a sum of compute ops' times into elapsed time.
  double OpTimeScale() const;

  // Adds a finding that points at the cycle. It is high if its cost is.
  Finding& Add(double cost, const HostFacts& host, const Cycle& cycle, Finding texts);
  // Adds a finding that points at the worst cycle. It is high if the cost's lower bound is.
  Finding& Add(const PartCost& cost, Finding texts);
  // Takes the part out of all cycles, with the time that other hosts spent waiting for this host.
  void Claim(const HostFacts& host, Part part);
};

// The innermost host range that covers this share of the given idle time, or empty if none does.
// The default is a clear majority, which is enough to blame the range.
std::string RangeCovering(const HostFacts& host, double idle_per_cycle, double share = 0.6);

struct FrameworkTexts {
  std::string_view jax, pytorch, tensorflow, other;
};
std::string ByFramework(const HostFacts& host, const FrameworkTexts& texts);

// What a rule returns: why it could not check, or empty text if it could.
using Unchecked = std::string_view;
constexpr Unchecked kNoHostEvents = "the profile has no events of the host";

}  // namespace stepscope::diagnosis

#pragma once

#include <fmt/core.h>

#include <functional>

#include "analysis/diagnosis/facts.h"
#include "analysis/ops/op_totals.h"
#include "table/text_writer.h"

namespace stepscope::diagnosis {

// Shares of a cycle: from the first a cost is listed, and from the second it is high.
constexpr double kNotableShare = 0.05;
constexpr double kHighShare = 0.10;

struct Finding {
  std::string_view code;  // Set from the rule.
  bool high = false;
  double cost = 0;
  std::string subject;
  std::string evidence;
  std::string advice;
  // Where to look.
  std::string host;
  std::optional<int64_t> step;
  double start = 0;
  double end = 0;
  bool unsure = false;  // It would be high, but for how it varies.

  void PointAt(const HostFacts& where, const Cycle& cycle);
};

// What a rule works on. Rules run in order, and each takes the time that it claims out of the
// cycles' ledgers, so that none is claimed twice.
struct Case {
  std::vector<HostFacts> hosts;  // Those with cycles of the leading kind.
  std::vector<AllocatorFacts> allocators;
  std::vector<std::string> allocator_hosts;
  std::vector<OpRow> ops;
  Peaks peaks;
  double cycle = 0;  // The mean, before any claim.
  std::vector<Finding> findings;

  bool IsNotable(double cost) const { return cost > 0 && cost >= cycle * kNotableShare; }
  bool IsHigh(double gain) const { return gain >= cycle * kHighShare; }
  // The same step on every host, for the steps that all have.
  std::vector<std::vector<Cycle*>> SharedCycles();
  const OpRow* TopOp(Activity activity) const;
  // Takes one host's part out, and with it whatever the other hosts lost in that time.
  void Claim(const HostFacts& host, Part part);
};

// One part of one host's cycles.
struct Loss {
  HostFacts* host;
  const Cycle* worst;
  double mean = 0;
  double assured = 0;  // The mean less its standard error.

  static Loss Of(HostFacts& host, Part part);
  // On the host with the most.
  static Loss Largest(Case& in, Part part);
};

// The innermost range that covers this share of the time that a host's devices wait for it; or
// empty.
std::string BusiestRange(const HostFacts& host, double idle_per_cycle, double share = 0.6);
// The advice for the host's framework, in the order JAX, PyTorch, TensorFlow and any other.
std::string ByFramework(const HostFacts& host, std::array<std::string_view, 4> advice);
// A finding of the loss, which points at its worst cycle.
Finding FindingOf(const Case& in, const Loss& loss, std::string subject, std::string evidence,
                  std::string advice);

// A rule adds its findings, and returns why it could not check, or nothing if it could.
using Unchecked = std::string_view;
Unchecked FindRecompile(Case& in);
Unchecked FindStraggler(Case& in);
Unchecked FindInputBound(Case& in);
Unchecked FindSlowStep(Case& in);
Unchecked FindPythonTracer(Case& in);
Unchecked FindHostSync(Case& in);
Unchecked FindHostGap(Case& in);
Unchecked FindExposedCommunication(Case& in);
Unchecked FindLaunchBound(Case& in);
Unchecked FindCopyBound(Case& in);
Unchecked FindUnfusedOps(Case& in);
Unchecked FindLowUtilization(Case& in);
Unchecked FindMemoryPressure(Case& in);

constexpr Unchecked kNoHostEvents = "the profile has no events of the host";

}  // namespace stepscope::diagnosis

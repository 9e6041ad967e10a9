#pragma once

#include <fmt/core.h>

#include <algorithm>
#include <deque>

#include "analysis/diagnosis/evidence.h"
#include "graph/job_graph.h"
#include "table/text_writer.h"

// What every rule works with. A rule is a function in rules/ that is listed in judge.cc.
namespace stepscope::diagnosis {

// These are shares of the mean cycle.
constexpr double kNotableShare = 0.05;     // A smaller cost is not worth the reader's attention.
constexpr double kRareEventShare = 0.01;   // A capture may show a rare event at far below its cost.
constexpr double kHighShare = 0.10;        // A job is healthy only if no fix would gain this much.
constexpr double kLargeShare = 0.20;       // A job is not healthy while this much is in doubt.
constexpr double kReplayTolerance = 0.05;  // If an unchanged replay is further off, none is used.

// What removing a cause changes in the graph.
struct Fix {
  graph::Change change;
  // Whether the time that the rule claims is taken out of the graph too. If not, the rule sets the
  // change itself.
  bool removes_claims = true;
  bool speeds_up_ops = false;  // It needs graphs whose ops are not joined.
  // The claimed time in the mean cycle, of all cycles and of those that the graph has.
  double claimed = 0;
  double claimed_in_graph = 0;
};

// One figure of a finding's evidence.
struct Measurement {
  std::string_view name;
  double value = 0;
  Unit unit = Unit::kMs;
};

struct Finding {
  std::string subject;
  std::string evidence;
  std::string advice;
  std::vector<Measurement> measurements;
  std::string_view cause;
  std::string_view code;
  // For a straggler, the code that its cause would get if all members had it.
  std::string_view code_of_cause;
  // These are in milliseconds of the mean cycle.
  double measured = 0;
  double certain = 0;  // The part of `measured` that is beyond doubt, which decides the severity.
  double cost = 0;     // What the fix would gain.
  bool replayed = false;
  bool varies = false;     // Noise between steps is why less is certain.
  bool is_choice = false;  // It is a choice or is not to be avoided, and leaves the job healthy.
  bool costs_latency = false;  // Requests lose the time, and the devices do not.
  Fix fix;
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

// One arrival at a collective, and where it lies in the job's cycles.
struct CycleArrival {
  uint32_t host;
  uint32_t arrival;
  uint32_t cycle;
  uint32_t device;
};

// The input and the output of the rules, for one kind of step. They run in order, and each claims
// the time that it explains by taking it out of the cycles, so that no time is in two findings.
struct JobFacts {
  std::string kind;
  std::vector<HostFacts> hosts;  // Their graphs have moved into `graph`.
  std::vector<AllocatorFacts> allocators;
  std::vector<OpRow> ops;
  Peaks peaks;
  double mean_cycle = 0;  // Claims do not change it.
  graph::JobGraph graph;
  graph::JobArrivals all_arrivals;
  const graph::Matching* matching = nullptr;
  std::vector<CycleArrival> arrivals;
  // For each host, the parts of the cycles that the graph has, before any claim.
  std::vector<std::vector<PartTimes>> unclaimed;

  double notable_share = kNotableShare;  // Zero while a rule runs whose fix was asked for.
  std::deque<Finding> findings;
  Fix* fix = nullptr;     // It records the claims. Adding a finding points it at that one's.
  bool in_doubt = false;  // A rule saw time that it could neither explain nor dismiss.

  bool IsNotable(double cost) const { return cost > 0 && cost >= mean_cycle * notable_share; }
  bool IsHigh(double cost) const { return cost > 0 && cost >= mean_cycle * kHighShare; }
  // "12 ms a step", or for a capture without steps, "12 ms in all".
  std::string PerStep(double ms) const;
  // The part's cost on each host, and on the host that spends the most in it.
  std::vector<PartCost> Costs(Part part) const;
  PartCost LargestCost(Part part) const {
    return std::ranges::max(Costs(part), {}, &PartCost::mean);
  }
  // For each step that all hosts have, its cycle on each host.
  std::vector<std::vector<Cycle*>> SharedCycles();
  // The op with the most time of this activity in a step, or null.
  const OpRow* TopOp(Activity activity) const;
  // Ops that run side by side add up to more than the time that they take. This factor, of at most
  // 1, turns a sum of compute ops' times into elapsed time.
  double OpTimeScale() const;
  // The host, with the device if it has several.
  std::string NameOf(size_t host, size_t device) const;

  const graph::Arrival& ArrivalOf(const CycleArrival& at) const;
  const graph::Channel& ChannelOf(const CycleArrival& at) const;
  const graph::Match& MatchOf(const CycleArrival& at) const;
  // How many members of an arrival's collective the capture has.
  size_t MembersOf(const CycleArrival& at) const;
  // Whether some collective is known to have members that the capture lacks.
  bool LacksMembers() const;

  // Adds a finding that points at the cycle. All of its cost is certain.
  Finding& Add(double measured, const HostFacts& host, const Cycle& cycle, Finding texts);
  // Adds a finding that points at the worst cycle. The cost's lower bound is certain.
  Finding& Add(const PartCost& cost, Finding texts);

  // These claim time of one device, or of the mean device, and return how much there was to take.
  double TakeFromDevice(size_t host, Cycle& cycle, size_t device, Part part, double ms);
  double Take(size_t host, Cycle& cycle, Part part, double ms);
  // Claims the part in all cycles, with the time that other hosts lost while this host was in it.
  void Claim(const HostFacts& host, Part part);
  // Makes the latest finding's fix remove all of the host's time in this activity, and not only the
  // part of it in which devices are idle.
  void RemoveHostWork(Activity activity);
  // Makes the latest finding's fix save these shares of the ops' times.
  void SpeedUp(const std::vector<std::pair<const OpRow*, double>>& shares);
};

// An op's time of one activity in a step. PyTorch's copy_ both computes and transfers.
double TimeOf(const OpRow& op, Activity activity);

struct FrameworkTexts {
  std::string_view jax, pytorch, tensorflow, other;
};
std::string ByFramework(const HostFacts& host, const FrameworkTexts& texts);

// What a rule returns. Its reason is empty if the rule could check, and is sure of what it found.
struct Doubt {
  std::string reason;
  bool unsure = false;  // It could check, but cannot tell whether what it saw is a fault.
};
constexpr const char* kFrequencyDoubt =
    " The cost holds if it is as frequent outside this capture.";
constexpr const char* kNoHostEvents = "the profile has no events of the host";

}  // namespace stepscope::diagnosis

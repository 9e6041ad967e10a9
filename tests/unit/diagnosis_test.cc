// Each test plants a cause in a job whose cycles last 100 ms, unless it says otherwise, so that a
// cost in milliseconds is also a percentage.
#include <gtest/gtest.h>

#include "analysis/diagnosis/verdict.h"
#include "traces.h"

namespace stepscope::diagnosis {
namespace {

using Parts = std::map<Part, double>;

// Compute fills the cycle up to 100 ms, unless it is given.
PartTimes Times(const Parts& parts) {
  PartTimes times{};
  for (const auto& [part, ms] : parts) times[part] = ms;
  if (!parts.contains(kCompute)) times[kCompute] = 100 - times.Total();
  return times;
}

HostFacts Host(const std::vector<Parts>& cycles, const std::string& name = "a") {
  HostFacts host{.host = name,
                 .kind = "train",
                 .device_kind = DeviceKind::kGpu,
                 .host_recorded = true,
                 .devices = {"gpu:0"}};
  for (const Parts& parts : cycles)
    host.cycles.push_back(
        {.number = std::ssize(host.cycles), .parts = Times(parts), .by_device = {Times(parts)}});
  return host;
}

// Eight equal cycles.
HostFacts Steady(const Parts& parts = {}, const std::string& name = "a") {
  return Host(std::vector(8, parts), name);
}

// One cycle for each of the part's times.
HostFacts Varying(Part part, const std::vector<double>& times, const std::string& name = "a") {
  std::vector<Parts> cycles;
  cycles.reserve(times.size());
  for (const double ms : times) cycles.push_back({{part, ms}});
  return Host(cycles, name);
}

HostFacts On(DeviceKind kind, HostFacts host) {
  host.device_kind = kind;
  return host;
}

Verdict Diagnose(const std::vector<HostFacts>& hosts, const std::vector<OpRow>& ops = {}) {
  Peaks peaks{.bandwidth = 1e12};
  peaks.flops.fill(1e14);
  return MakeVerdict(hosts, ops, peaks, {});
}

// One column of the first row that has the code.
std::string Cell(const Table& table, std::string_view code, std::string_view column) {
  for (size_t row = 0; row < table.rows(); ++row) {
    if (table.Get<std::string_view>(row, "code") == code)
      return std::string(table.Get<std::string_view>(row, column));
  }
  return "no such row";
}

// A rule's findings, as "high 12 ms: load_batch", or else "clear" or "unchecked".
std::string Outcome(std::string_view code, const Verdict& verdict) {
  const Table& findings = verdict.findings;
  std::string text;
  for (size_t row = 0; row < findings.rows(); ++row) {
    if (findings.Get<std::string_view>(row, "code") != code) continue;
    text += fmt::format("{} {:.4g} ms: {}", findings.Get<std::string_view>(row, "severity"),
                        findings.Get<double>(row, "cost_ms"),
                        findings.Get<std::string_view>(row, "subject"));
  }
  const std::string check = Cell(verdict.checks, code, "outcome");
  EXPECT_EQ(check == "found", !text.empty());
  return text.empty() ? check : text;
}

std::string Outcome(std::string_view code, const std::vector<HostFacts>& hosts,
                    const std::vector<OpRow>& ops = {}) {
  return Outcome(code, Diagnose(hosts, ops));
}

bool Says(std::string_view code, const HostFacts& host, std::string_view words) {
  const Table findings = Diagnose({host}).findings;
  return Contains(Cell(findings, code, "evidence") + Cell(findings, code, "advice"), words);
}

// An op that runs once in a step and reaches this share of its roof.
OpRow TimedOp(const std::string& name, double ms, double efficiency = 1) {
  return {.key = {.name = name},
          .total = {.count = 1,
                    .self = Ms(ms),
                    .in_typical_steps = Ms(ms),
                    .typical_cost = {.roofed_ms = ms, .roof_ms = ms * efficiency, .working_ms = ms},
                    .activity = Activity::kCompute},
          .per_step = ms};
}

TEST(Rules, ListACostFromFivePercentAndCallItHighFromTen) {
  const std::vector<std::tuple<std::string, Part, std::string>> rules{
      {"input-bound", kInput, "load_batch"},
      {"host-sync", kSync, "item"},
      {"host-gap", kHostGap, "a"},
      {"launch-bound", kLaunch, "a"},
      {"copy-bound", kCopy, "a"},
      {"exposed-communication", kCommunication, "a"}};
  for (const auto& rule : rules) {
    const auto outcome = [&](double ms) {
      HostFacts host = Steady({{std::get<Part>(rule), ms}});
      host.loader = "load_batch";
      host.read = "item";
      return Outcome(std::get<0>(rule), {host});
    };
    const auto& [code, part, subject] = rule;
    SCOPED_TRACE(code);
    EXPECT_EQ(outcome(4.9), "clear");
    EXPECT_EQ(outcome(5.1), "low 5.1 ms: " + subject);
    EXPECT_EQ(outcome(9.9), "low 9.9 ms: " + subject);
    EXPECT_EQ(outcome(10.1), "high 10.1 ms: " + subject);
  }
}

TEST(Rules, TakeTheStandardErrorOffBeforeCallingACostHigh) {
  // The mean of two values less its standard error is the smaller value.
  EXPECT_EQ(Outcome("host-gap", {Varying(kHostGap, {9, 17})}), "low 13 ms: a");
  EXPECT_EQ(Outcome("host-gap", {Varying(kHostGap, {11, 15})}), "high 13 ms: a");
}

TEST(Rules, ThatNeedTheHostsEventsAreUncheckedWithoutThem) {
  HostFacts host = Steady();
  host.host_recorded = false;
  for (const std::string_view code : {"recompile", "input-bound", "host-sync"}) {
    EXPECT_EQ(Outcome(code, {host}), "unchecked") << code;
    EXPECT_EQ(Outcome(code, {Steady()}), "clear") << code;
  }
}

TEST(Rules, DoNotClaimOneHostsStallAgainAsTheOthersCommunication) {
  const Verdict verdict = Diagnose(
      {Steady({{kCompile, 30}, {kCommunication, 2}}), Steady({{kCommunication, 32}}, "b")});
  EXPECT_EQ(Outcome("recompile", verdict), "high 30 ms: a program");
  EXPECT_EQ(verdict.findings.rows(), 1);
}

TEST(Recompile, IsListedFromOnePercentAndIsNeverNoise) {
  EXPECT_EQ(Outcome("recompile", {Varying(kCompile, {0, 3.9, 0, 0})}), "clear");
  EXPECT_EQ(Outcome("recompile", {Varying(kCompile, {0, 4.4, 0, 0})}), "low 1.1 ms: a program");
  EXPECT_EQ(Outcome("recompile", {Varying(kCompile, {0, 39, 0, 0})}), "low 9.75 ms: a program");
  EXPECT_EQ(Outcome("recompile", {Varying(kCompile, {0, 44, 0, 0})}), "high 11 ms: a program");
}

TEST(Recompile, CountsTheStepsThatCompile) {
  // The mean is about 10 ms, and a step counts from a tenth of that.
  EXPECT_TRUE(Says("recompile", Varying(kCompile, {0, 39, 0.9, 0}), "in 1 of 4 steps"));
  EXPECT_TRUE(Says("recompile", Varying(kCompile, {0, 39, 1.1, 0}), "in 2 of 4 steps"));
}

TEST(Recompile, IncludesAGpusAutotuningInAStepThatMostlyCompiles) {
  const auto host = [](double compile) {
    const Parts usual{{kCompute, 10}};
    return Host({usual, {{kCompute, 50}, {kCompile, compile}}, usual, usual});
  };
  EXPECT_EQ(Outcome("recompile", {host(52)}), "high 23 ms: a program");  // (52 + 40) / 4
  EXPECT_EQ(Outcome("recompile", {host(48)}), "high 12 ms: a program");
  EXPECT_EQ(Outcome("recompile", {On(DeviceKind::kTpu, host(52))}), "high 13 ms: a program");
}

// Host b is late by these times, which it spends in the part, and host a waits for it.
std::string LateHost(const std::vector<double>& waits, Part part = kCompute) {
  const HostFacts late =
      Varying(part, part == kCompute ? std::vector(waits.size(), 100.0) : waits, "b");
  return Outcome("straggler", {Varying(kCommunication, waits), late});
}

TEST(Straggler, CostsWhatTheOthersWait) {
  EXPECT_EQ(LateHost({4.9, 4.9}), "clear");
  EXPECT_EQ(LateHost({5.1, 5.1}), "low 5.1 ms: b");
  EXPECT_EQ(LateHost({10.1, 10.1}), "high 10.1 ms: b");
  // With one step, a quarter is taken off as its error.
  EXPECT_EQ(LateHost({13.2}), "low 13.2 ms: b");
  EXPECT_EQ(LateHost({13.5}), "high 13.5 ms: b");
}

TEST(Straggler, LeavesOnlyTheTransferToLaterRules) {
  const Verdict verdict =
      Diagnose({Steady({{kCommunication, 26}}), Steady({{kCommunication, 6}, {kInput, 20}}, "b")});
  EXPECT_EQ(Outcome("straggler", verdict), "high 20 ms: b");
  EXPECT_EQ(Outcome("exposed-communication", verdict), "low 6 ms: a");
  EXPECT_EQ(Outcome("input-bound", verdict), "clear");
}

TEST(Straggler, MustBeLateSteadilyOrStallTwiceOnItsHost) {
  // Two waits have a mean of three standard errors if one is twice the other.
  EXPECT_EQ(LateHost({12, 23}), "high 17.5 ms: b");
  EXPECT_EQ(LateHost({12, 25}), "clear");
  EXPECT_EQ(LateHost({0, 0, 0, 26, 26}, kHostGap), "low 10.4 ms: b");
  EXPECT_EQ(LateHost({0, 0, 0, 24, 24}, kHostGap), "clear");
  EXPECT_EQ(LateHost({0, 0, 0, 0, 52}, kHostGap), "clear");
  const auto stalling = [](double on_host) {
    return Outcome("straggler", {Varying(kCommunication, {0, 0, 0, 50, 50}),
                                 Varying(kHostGap, {0, 0, 0, on_host, on_host}, "b")});
  };
  EXPECT_EQ(stalling(34), "clear");
  EXPECT_EQ(stalling(36), "low 20 ms: b");
}

TEST(Straggler, MustSpendMostOfTheWaitOnSomethingElse) {
  const HostFacts waiting = Steady({{kCommunication, 20}});
  EXPECT_EQ(Outcome("straggler", {waiting, Steady({{kCompute, 89}}, "b")}), "clear");
  EXPECT_EQ(Outcome("straggler", {waiting, Steady({{kCompute, 91}}, "b")}), "high 20 ms: b");
}

TEST(Straggler, OnACpuMustComputeHalfAsLongAgain) {
  const auto outcome = [](double wait) {
    return Outcome("straggler", {On(DeviceKind::kCpu, Steady({{kCommunication, wait}})),
                                 On(DeviceKind::kCpu, Steady({}, "b"))});
  };
  EXPECT_EQ(outcome(33), "clear");  // 100 ms against 67.
  EXPECT_EQ(outcome(34), "high 34 ms: b");
}

TEST(Straggler, IsADeviceUnlessItsWholeHostIsLate) {
  const auto host = [](const std::string& name, double first_waits, double second_waits) {
    HostFacts facts = Steady({{kCommunication, (first_waits + second_waits) / 2}}, name);
    facts.devices = {"gpu:0", "gpu:1"};
    for (Cycle& cycle : facts.cycles)
      cycle.by_device = {Times({{kCommunication, first_waits}}),
                         Times({{kCommunication, second_waits}})};
    return facts;
  };
  EXPECT_EQ(Outcome("straggler", {host("a", 20, 20), host("b", 17, 0)}), "high 20 ms: b gpu:1");
  EXPECT_EQ(Outcome("straggler", {host("a", 20, 20), host("b", 15, 0)}), "high 12.5 ms: b");
}

TEST(Straggler, IsUncheckedWithoutOthersToCompareWith) {
  EXPECT_EQ(Outcome("straggler", {Steady({{kCommunication, 20}})}), "unchecked");
  HostFacts later = Steady({}, "b");
  for (Cycle& cycle : later.cycles) cycle.number += 100;
  EXPECT_EQ(Outcome("straggler", {Steady({{kCommunication, 20}}), later}), "unchecked");
  EXPECT_EQ(Outcome("straggler", {Steady()}), "clear");  // Nothing communicates.
}

TEST(InputBound, IsHighDespiteItsNoiseIfAStallOutlastsAStep) {
  const auto outcome = [](double stall) {
    return Outcome("input-bound", {Host({{}, {}, {}, {{kCompute, 100}, {kInput, stall}}})});
  };
  EXPECT_EQ(outcome(96), "low 24 ms: infeed");
  EXPECT_EQ(outcome(104), "high 26 ms: infeed");
}

TEST(InputBound, GivesTheFrameworksOwnAdvice) {
  HostFacts host = Steady({{kInput, 20}});
  for (const auto& [framework, words] : {std::pair(Framework::kJax, "device_put"),
                                         {Framework::kPyTorch, "num_workers"},
                                         {Framework::kTensorFlow, "AUTOTUNE"},
                                         {Framework::kUnknown, "Prefetch batches"}}) {
    host.framework = framework;
    EXPECT_TRUE(Says("input-bound", host, words)) << words;
  }
}

// In step 1, the devices wait this long for the host, and the host runs this range.
HostFacts Stalled(double ms, const NamedTime& range, size_t steps = 8) {
  std::vector<Parts> cycles(steps);
  cycles[1] = {{kCompute, 100}, {kHostGap, ms}};
  HostFacts host = Host(cycles);
  host.cycles[1].named_times = {range};
  return host;
}

TEST(SlowStep, SpreadsItsExcessOverAllSteps) {
  const auto saving = [](double ms, size_t steps) {
    return Stalled(ms, {"save", ms, ms, /*rare=*/true}, steps);
  };
  EXPECT_EQ(Outcome("slow-step", {saving(600, 8)}), "high 75 ms: save");
  EXPECT_EQ(Outcome("host-gap", {saving(600, 8)}), "clear");
  EXPECT_EQ(Outcome("slow-step", {saving(29, 8)}), "clear");
  EXPECT_EQ(Outcome("slow-step", {saving(31, 8)}), "low 3.875 ms: save");
  // It is listed from 1% of the mean cycle, which is about 101 ms.
  EXPECT_EQ(Outcome("slow-step", {saving(42, 40)}), "low 1.05 ms: save");
  EXPECT_EQ(Outcome("slow-step", {saving(39, 40)}), "clear");
  EXPECT_EQ(Outcome("slow-step", {saving(600, 2)}), "unchecked");
  EXPECT_EQ(Outcome("slow-step", {saving(600, 3)}), "high 200 ms: save");
}

TEST(SlowStep, IsLowUnlessARangeExplainsMostOfIt) {
  EXPECT_EQ(Outcome("slow-step", {Stalled(200, {"save", 99, 99, true})}), "low 25 ms: step 1");
  EXPECT_EQ(Outcome("slow-step", {Stalled(200, {"save", 101, 101, true})}), "high 25 ms: save");
}

TEST(SlowStep, BlamesACommonRangeOnlyIfItBlocksTheDevicesInThatStepAlone) {
  const auto outcome = [](double length, double usual_idle) {
    HostFacts host = Stalled(200, {"log", length, 200});
    for (Cycle& cycle : host.cycles) {
      if (cycle.named_times.empty()) cycle.named_times = {{"log", usual_idle, usual_idle}};
    }
    return Outcome("slow-step", {host});
  };
  EXPECT_EQ(outcome(249, 9), "high 25 ms: log");
  EXPECT_EQ(outcome(251, 9), "low 25 ms: step 1");
  EXPECT_EQ(outcome(249, 11), "low 25 ms: step 1");
}

TEST(SlowStep, BlamesFlopsIfTheyGrewHalfAsMuchAsTheTime) {
  const auto outcome = [](double flops) {
    HostFacts host = Varying(kCompute, {100, 200, 100, 100});
    for (Cycle& cycle : host.cycles) cycle.flops = cycle.number == 1 ? flops : 100;
    return Outcome("slow-step", {host});
  };
  EXPECT_EQ(outcome(149), "low 25 ms: step 1");
  EXPECT_EQ(outcome(151), "high 25 ms: 1.5 times the FLOPs");
}

TEST(SlowStep, WithNoCauseMustStandOutFromUnevenSteps) {
  // The median is 100 and the median deviation 10.
  EXPECT_EQ(Outcome("slow-step", {Varying(kCompute, {90, 110, 100, 100, 159})}), "clear");
  EXPECT_EQ(Outcome("slow-step", {Varying(kCompute, {90, 110, 100, 100, 161})}),
            "low 12.2 ms: step 4");
}

TEST(SlowStep, CostsOnlyItsStallIfThatIsMostOfTheExcess) {
  const auto outcome = [](double stall) {
    return Outcome("slow-step", {Host({{}, {{kCompute, 200 - stall}, {kHostGap, stall}}, {}, {}})});
  };
  EXPECT_EQ(outcome(68), "low 25 ms: step 1");
  EXPECT_EQ(outcome(72), "low 18 ms: step 1");
}

TEST(SlowStep, LeavesRecurringStallsToHostGap) {
  const Parts stall{{kCompute, 100}, {kHostGap, 100}};
  const Verdict verdict = Diagnose({Host({{}, stall, {}, stall, {}})});
  EXPECT_EQ(Outcome("slow-step", verdict), "clear");
  EXPECT_EQ(Outcome("host-gap", verdict), "high 40 ms: a");
}

TEST(HostSync, SaysWhenOverlapCannotHideAllOfIt) {
  EXPECT_TRUE(Says("host-sync", Steady({{kSync, 51}}), "Overlap can hide 49"));
  EXPECT_FALSE(Says("host-sync", Steady({{kSync, 49}}), "Overlap can hide"));
}

TEST(PythonTracer, ClaimsItsOverheadFromLaunchesAndThenFromHostGaps) {
  HostFacts host = Steady({{kLaunch, 6}, {kHostGap, 20}});
  host.idle_python_calls = 40'000;  // Each takes 0.3 microseconds.
  EXPECT_EQ(Outcome("python-tracer", {host}), "high 12 ms: Python tracer");
  EXPECT_EQ(Outcome("launch-bound", {host}), "clear");
  EXPECT_EQ(Outcome("host-gap", {host}), "high 14 ms: a");
  host.idle_python_calls = 17'000;
  EXPECT_EQ(Outcome("python-tracer", {host}), "low 5.1 ms: Python tracer");
  host.idle_python_calls = 16'000;
  EXPECT_EQ(Outcome("python-tracer", {host}), "clear");
}

TEST(HostGap, BlamesTheInnermostRangeThatCoversMostOfIt) {
  const auto host = [](const std::vector<NamedTime>& ranges) {
    HostFacts facts = Steady({{kHostGap, 50}});
    for (Cycle& cycle : facts.cycles) cycle.named_times = ranges;
    return facts;
  };
  EXPECT_EQ(Outcome("host-gap", {host({{"outer", 50, 50}, {"log", 31, 31}})}), "high 50 ms: log");
  EXPECT_EQ(Outcome("host-gap", {host({{"outer", 50, 50}, {"log", 29, 29}})}), "high 50 ms: outer");
  EXPECT_TRUE(Says("host-gap", host({{"log", 13, 13}}), "a quarter or more is in log"));
  EXPECT_TRUE(Says("host-gap", host({{"log", 12, 12}}), "no range in the profile says why"));
}

TEST(ExposedCommunication, IsMeasuredOnTheHostWithTheLeast) {
  EXPECT_EQ(Outcome("exposed-communication",
                    {Steady({{kCommunication, 24}}), Steady({{kCommunication, 20}}, "b")}),
            "high 20 ms: b");
}

TEST(ExposedCommunication, PointsAtALateWorkerIfMostOfItIsAtBarriers) {
  HostFacts host = Steady({{kCommunication, 20}});
  host.barriers = 11;
  EXPECT_TRUE(Says("exposed-communication", host, "comes late"));
  host.barriers = 9;
  EXPECT_FALSE(Says("exposed-communication", host, "comes late"));
}

TEST(LaunchBound, CountsHalfOnACpu) {
  const auto outcome = [](double ms) {
    return Outcome("launch-bound", {On(DeviceKind::kCpu, Steady({{kLaunch, ms}}))});
  };
  EXPECT_EQ(outcome(9.9), "clear");
  EXPECT_EQ(outcome(10.1), "low 10.1 ms: a");
  EXPECT_EQ(outcome(19.9), "low 19.9 ms: a");
  EXPECT_EQ(outcome(20.1), "high 20.1 ms: a");
}

TEST(LaunchBound, AdvisesFusionOnlyForManyLaunches) {
  HostFacts host = Steady({{kLaunch, 20}});
  host.work_items = 5;
  EXPECT_TRUE(Says("launch-bound", host, "5 launches a step, of 16"));
  EXPECT_TRUE(Says("launch-bound", host, "Fuse"));
  host.work_items = 4;
  EXPECT_FALSE(Says("launch-bound", host, "Fuse"));
}

TEST(CopyBound, CountsHalfTowardHighOnACpu) {
  EXPECT_EQ(Outcome("copy-bound", {On(DeviceKind::kCpu, Steady({{kCopy, 19}}))}), "low 19 ms: a");
  EXPECT_EQ(Outcome("copy-bound", {On(DeviceKind::kCpu, Steady({{kCopy, 21}}))}), "high 21 ms: a");
}

TEST(CopyBound, NamesTheLongestCopyUnlessItIsTinyOrTheHostTakesMostOfTheTime) {
  const auto outcome = [](double op_ms, double staging) {
    HostFacts host = Steady({{kCopy, 20}});
    host.staging = staging;
    OpRow op = TimedOp("copy.1", op_ms);
    op.total.activity = Activity::kCopy;
    return Outcome("copy-bound", {host}, {op});
  };
  EXPECT_EQ(outcome(1.1, 9), "high 20 ms: copy.1");
  EXPECT_EQ(outcome(0.9, 9), "high 20 ms: a");
  EXPECT_EQ(outcome(1.1, 11), "high 20 ms: a");
}

OpRow FusibleOp(double ms, double saving, double efficiency = 1) {
  OpRow op = TimedOp("add", ms, efficiency);
  op.total.typical_unfused = Ms(saving);
  return op;
}

TEST(UnfusedOps, CostsWhatFusionWouldSave) {
  EXPECT_EQ(Outcome("unfused-ops", {Steady()}, {FusibleOp(30, 4.9)}), "clear");
  EXPECT_EQ(Outcome("unfused-ops", {Steady()}, {FusibleOp(30, 5.1)}), "low 5.1 ms: add");
  EXPECT_EQ(Outcome("unfused-ops", {Steady()}, {FusibleOp(30, 10.1)}), "high 10.1 ms: add");
  // These ops add up to twice the compute time, so they must run side by side.
  EXPECT_EQ(Outcome("unfused-ops", {Steady()}, {FusibleOp(60, 40), TimedOp("mm", 140)}),
            "high 20 ms: add");
}

TEST(UnfusedOps, AreNotAlsoLowUtilization) {
  EXPECT_EQ(Outcome("low-utilization", {Steady()}, {FusibleOp(60, 40, 0.15)}), "clear");
  EXPECT_EQ(Outcome("low-utilization", {Steady()}, {FusibleOp(60, 0, 0.15)}), "high 45 ms: add");
}

TEST(UnfusedOps, AreUncheckedIfMostKernelsHaveNoOperator) {
  OpRow bare = TimedOp("kernel_7", 50);
  bare.key.category = "kernel";
  EXPECT_EQ(Outcome("unfused-ops", {Steady()}, {bare, TimedOp("mm", 49)}), "unchecked");
  EXPECT_EQ(Outcome("unfused-ops", {Steady()}, {bare, TimedOp("mm", 51)}), "clear");
}

std::string Utilization(const OpRow& op, const HostFacts& host = Steady()) {
  return Outcome("low-utilization", {host}, {op});
}

TEST(LowUtilization, CostsWhatSlowOpsWouldSaveAtSixtyPercentOfTheirRoof) {
  EXPECT_EQ(Utilization(TimedOp("mm", 60, 0.29)), "high 31 ms: mm");
  EXPECT_EQ(Utilization(TimedOp("mm", 60, 0.31)), "clear");
  EXPECT_EQ(Utilization(TimedOp("mm", 12, 0.15)), "low 9 ms: mm");
  EXPECT_EQ(Utilization(TimedOp("mm", 6, 0.15)), "clear");
}

TEST(LowUtilization, LeavesOutKernelsUnderTwentyMicroseconds) {
  OpRow op = TimedOp("mm", 60, 0.15);
  op.total.count = 2900;
  EXPECT_EQ(Utilization(op), "high 45 ms: mm");
  op.total.count = 3100;
  EXPECT_EQ(Utilization(op), "clear");
}

TEST(LowUtilization, IsLowForRematerialisationOrALaunchBoundJob) {
  EXPECT_EQ(Utilization(TimedOp("mm.remat", 30)), "low 30 ms: mm.remat");
  EXPECT_EQ(Utilization(TimedOp("mm", 60, 0.15), Steady({{kLaunch, 26}})), "low 45 ms: mm");
  EXPECT_EQ(Utilization(TimedOp("mm", 60, 0.15), Steady({{kLaunch, 24}})), "high 45 ms: mm");
}

TEST(LowUtilization, CountsPaddingOfAQuarterOrMore) {
  OpRow op = TimedOp("mm", 64);
  op.total.precision = Precision::k16Bit;
  op.total.expression = "%mm = bf16[8,95]{1,0:T(8,128)} fusion(%x)";
  EXPECT_EQ(Utilization(op), "high 16.5 ms: mm");  // 33 of 128 columns are padding.
  op.total.expression = "%mm = bf16[8,97]{1,0:T(8,128)} fusion(%x)";
  EXPECT_EQ(Utilization(op), "clear");
}

TEST(LowUtilization, CountsHalfOfAGpusWideProducts) {
  OpRow op = TimedOp("mm", 60);
  op.total.typical_cost.wide_product_ms = 31;
  EXPECT_EQ(Utilization(op), "high 15.5 ms: mm");
  EXPECT_EQ(Utilization(op, On(DeviceKind::kTpu, Steady())), "clear");
  op.total.typical_cost.wide_product_ms = 29;
  EXPECT_EQ(Utilization(op), "clear");
}

TEST(LowUtilization, SaysWhyItCouldNotCheck) {
  const auto reason = [](const Verdict& verdict) {
    return Cell(verdict.checks, "low-utilization", "reason");
  };
  OpRow unknown = TimedOp("custom", 50);
  unknown.total.typical_cost = {.working_ms = 50};
  EXPECT_EQ(Utilization(unknown), "unchecked");
  EXPECT_EQ(reason(Diagnose({Steady()}, {unknown})), "no op's cost is known");
  EXPECT_EQ(reason(Diagnose({Steady()}, {unknown, TimedOp("mm", 49)})),
            "most of the compute time has no known cost");
  EXPECT_EQ(reason(Diagnose({Steady()}, {unknown, TimedOp("mm", 51)})), "");
  EXPECT_EQ(reason(MakeVerdict({Steady()}, {unknown}, {}, {})), "the device's peaks are unknown");
}

TEST(MemoryPressure, FindsAnAllocatorThatIsNearlyFullOrLeaks) {
  const auto outcome = [](double peak, double capacity, double growth) {
    HostFacts host = Host({});  // This rule needs no steps.
    host.allocators = {{"a", "other", 1, 1e9}, {"a", "hbm", peak, capacity, 0, growth}};
    return Outcome("memory-pressure", {host});
  };
  EXPECT_EQ(outcome(89e6, 1e8, 0), "clear");
  EXPECT_EQ(outcome(91e6, 1e8, 0), "low 0 ms: hbm");
  EXPECT_EQ(outcome(1e6, 0, 999), "clear");
  EXPECT_EQ(outcome(1e6, 0, 1001), "low 0 ms: hbm");
  // After 100,000 steps it would hold 201e6 bytes.
  EXPECT_EQ(outcome(1e6, 200e6, 2000), "low 0 ms: hbm");
  EXPECT_EQ(outcome(1e6, 202e6, 2000), "clear");
  EXPECT_EQ(Outcome("memory-pressure", {Steady()}), "unchecked");
}

TEST(Verdict, IsSlowOnlyWithAHighFinding) {
  EXPECT_EQ(Diagnose({Steady()}).name, "healthy");
  EXPECT_EQ(Diagnose({Steady({{kInput, 9}, {kCopy, 9}})}).name, "healthy");
  EXPECT_EQ(Diagnose({Steady({{kInput, 11}})}).name, "slow");
  EXPECT_EQ(Diagnose({Steady({{kInput, 11}, {kUnexplained, 50}})}).name, "slow");
}

TEST(Verdict, IsUnknownWithoutStepsAndNoRuleIsClear) {
  const Verdict verdict = Diagnose({Host({})});
  EXPECT_EQ(verdict.name, "unknown");
  ASSERT_GT(verdict.checks.rows(), 0);
  for (size_t row = 0; row < verdict.checks.rows(); ++row) {
    EXPECT_EQ(verdict.checks.Get<std::string_view>(row, "outcome"), "unchecked");
    EXPECT_NE(verdict.checks.Get<std::string_view>(row, "reason"), "");
  }
}

TEST(Verdict, IsUnknownIfAFifthOfTheStepIsInDoubt) {
  EXPECT_EQ(Diagnose({Varying(kHostGap, {1, 37})}).name, "healthy");
  EXPECT_EQ(Diagnose({Varying(kHostGap, {1, 41})}).name, "unknown");
  EXPECT_EQ(Diagnose({Steady({{kUnexplained, 19}})}).name, "healthy");
  const Verdict unexplained = Diagnose({Steady({{kUnexplained, 21}})});
  EXPECT_EQ(unexplained.name, "unknown");
  EXPECT_EQ(CaveatCount(unexplained.caveats, "time-unexplained"), 1);
  HostFacts unread = Steady();
  unread.unread_device_events = true;
  EXPECT_EQ(Diagnose({unread}).name, "unknown");
}

TEST(Verdict, ListsTheCostliestFindingFirstAndPointsAtItsWorstStep) {
  const Table findings =
      Diagnose({Host({{{kInput, 6}, {kCopy, 20}}, {{kInput, 6}, {kCopy, 30}}})}).findings;
  ASSERT_EQ(findings.rows(), 2);
  EXPECT_EQ(findings.Get<std::string_view>(0, "code"), "copy-bound");
  EXPECT_EQ(findings.Get<double>(0, "share"), 0.25);
  EXPECT_EQ(findings.Get<int64_t>(0, "step"), 1);
}

TEST(Verdict, JudgesOnlyTheKindOfStepWithTheMostTime) {
  HostFacts evaluating = Varying(kInput, {50, 50}, "b");
  evaluating.kind = "eval";
  EXPECT_EQ(Diagnose({Steady(), evaluating}).name, "healthy");
}

TEST(ProfilerCost, ComesOutOfLaunchesAndThenOutOfTheHostsOtherTime) {
  const auto verdict = [](const UnprofiledSteps& steps) {
    return MakeVerdict({Steady({{kLaunch, 10}, {kHostGap, 30}, {kInput, 10}})}, {}, {}, {steps});
  };
  const Verdict slowed = verdict({.kind = "train", .usual = 70, .slow = 99});
  EXPECT_EQ(slowed.profiler.added, 30);
  EXPECT_EQ(Outcome("launch-bound", slowed), "clear");
  EXPECT_EQ(Outcome("host-gap", slowed), "high 15 ms: a");
  EXPECT_EQ(Outcome("input-bound", slowed), "low 5 ms: infeed");
  EXPECT_EQ(verdict({.kind = "train", .usual = 70, .slow = 101}).profiler.added, 0);
  EXPECT_EQ(verdict({.kind = "train", .usual = 96, .slow = 96}).profiler.added, 0);
  EXPECT_EQ(verdict({.kind = "train", .usual = 94, .slow = 94}).profiler.added, 6);
  EXPECT_FALSE(verdict({.kind = "eval", .usual = 70, .slow = 70}).profiler.added);
}

// Each step starts with a range on the host, and then one kernel takes the rest of the step.
HostFacts FactsOfTrace(std::string_view range, double range_ms, double step_ms = 100) {
  TestTrace built;
  const TrackId thread = built.Thread();
  const TrackId stream = built.Stream();
  for (int i = 0; i < 6; ++i) {
    const double start = i * step_ms;
    built.Step(thread, start, step_ms);
    built.Range(thread, start, range_ms, range);
    built.Launch(thread, start + range_ms,
                 built.Kernel(stream, start + range_ms + 0.001, step_ms - range_ms - 0.001));
  }
  const Trace trace = built.Finish();
  return GatherFacts(trace, ActivityOfDevices(trace), {});
}

TEST(Facts, CarryAPlantedWaitFromATraceToItsFinding) {
  EXPECT_EQ(Outcome("input-bound", {FactsOfTrace("load_batch", 40)}), "high 40 ms: load_batch");
  EXPECT_EQ(Outcome("host-gap", {FactsOfTrace("load_batch", 40)}), "clear");
  EXPECT_EQ(Outcome("host-gap", {FactsOfTrace("log", 40)}), "high 40 ms: log");
}

TEST(Facts, CountAPauseAsAHostGapFromOneMillisecondOrATwentiethOfTheCycle) {
  const auto host_gap = [](double pause, double step) {
    return MedianParts(FactsOfTrace("log", pause, step))[kHostGap];
  };
  EXPECT_EQ(host_gap(0.9, 100), 0);
  EXPECT_NEAR(host_gap(1.1, 100), 1.1, 1e-6);
  EXPECT_EQ(host_gap(0.4, 10), 0);
  EXPECT_NEAR(host_gap(0.6, 10), 0.6, 1e-6);
}

}  // namespace
}  // namespace stepscope::diagnosis

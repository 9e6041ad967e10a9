#include <gtest/gtest.h>

#include "rule_tests.h"

namespace stepscope::diagnosis {
namespace {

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
    return Stalled(ms, {"save", ms, ms, /*cycles=*/1}, steps);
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

TEST(SlowStep, BlamesARangeThatExplainsMostOfIt) {
  EXPECT_EQ(Outcome("slow-step", {Stalled(200, {"save", 99, 99, 1})}), "high 25 ms: step 1");
  EXPECT_EQ(Outcome("slow-step", {Stalled(200, {"save", 101, 101, 1})}), "high 25 ms: save");
}

TEST(SlowStep, BlamesACommonRangeOnlyIfItBlocksTheDevicesInThatStepAlone) {
  const auto outcome = [](double length, double usual_idle) {
    HostFacts host = Stalled(200, {"log", length, 200, 8});
    for (Cycle& cycle : host.cycles) {
      if (cycle.named_times.empty()) cycle.named_times = {{"log", usual_idle, usual_idle, 8}};
    }
    return Outcome("slow-step", {host});
  };
  EXPECT_EQ(outcome(249, 9), "high 25 ms: log");
  EXPECT_EQ(outcome(251, 9), "high 25 ms: step 1");
  EXPECT_EQ(outcome(249, 11), "high 25 ms: step 1");
}

TEST(SlowStep, BlamesFlopsIfTheyGrewHalfAsMuchAsTheTime) {
  const auto outcome = [](double flops) {
    HostFacts host = Varying(kCompute, {100, 200, 100, 100});
    for (Cycle& cycle : host.cycles) cycle.devices[0].work.flops = cycle.number == 1 ? flops : 100;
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
  EXPECT_EQ(outcome(72), "high 18 ms: step 1");
}

TEST(SlowStep, LeavesRecurringStallsToHostGap) {
  const Parts stall{{kCompute, 100}, {kHostGap, 100}};
  const Verdict verdict = Diagnose({Host({{}, stall, {}, stall, {}})});
  EXPECT_EQ(Outcome("slow-step", verdict), "clear");
  EXPECT_EQ(Outcome("host-gap", verdict), "high 40 ms: a");
}

TEST(HostSync, SaysWhenOverlapCannotHideAllOfIt) {
  EXPECT_TRUE(Says("host-sync", Steady({{kSync, 51}}), "must shrink too"));
  EXPECT_FALSE(Says("host-sync", Steady({{kSync, 49}}), "must shrink too"));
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
  // Of 50 ms, this much is in "log" inside "outer", and the rest is in the other range.
  const auto host = [](double in_log, uint32_t other) {
    HostFacts facts = Steady({{kHostGap, 50}});
    facts.names = {{""}, {"outer"}, {"log"}};
    const uint32_t outer = other == 0 ? 2 : other;
    for (Cycle& cycle : facts.cycles)
      cycle.host_shares = {{kHostGap, {outer, 2}, in_log}, {kHostGap, {other, other}, 50 - in_log}};
    return facts;
  };
  EXPECT_EQ(Outcome("host-gap", {host(31, 1)}), "high 50 ms: log");
  EXPECT_EQ(Outcome("host-gap", {host(29, 1)}), "high 50 ms: outer");
  EXPECT_EQ(Outcome("host-gap", {host(13, 0)}), "high 50 ms: log");
  EXPECT_EQ(Outcome("host-gap", {host(12, 0)}), "high 50 ms: a");
  EXPECT_TRUE(Says("host-gap", host(12, 0), "24% of that is in log, and 76% in no range"));
  EXPECT_TRUE(Says("host-gap", host(4, 0), "no range in the profile says why"));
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
  EXPECT_TRUE(Says("launch-bound", host, "5 launches, of 16"));
  EXPECT_TRUE(Says("launch-bound", host, "Fuse"));
  host.work_items = 4;
  EXPECT_FALSE(Says("launch-bound", host, "Fuse"));
}

}  // namespace
}  // namespace stepscope::diagnosis

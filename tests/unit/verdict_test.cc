#include <gtest/gtest.h>

#include "rule_tests.h"

namespace stepscope::diagnosis {
namespace {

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
  const Verdict verdict = Diagnose({Steady({{kCompile, 30}, {kCommunication, 2}}),
                                    Steady({{kWaiting, 30}, {kCommunication, 2}}, "b")});
  EXPECT_EQ(Outcome("recompile", verdict), "high 30 ms: a program");
  EXPECT_EQ(verdict.findings.rows(), 1);
}

TEST(Verdict, IsSlowOnlyWithAHighFinding) {
  EXPECT_EQ(Diagnose({Steady()}).name, "healthy");
  EXPECT_EQ(Diagnose({Steady({{kInput, 9}, {kCopy, 9}})}).name, "healthy");
  EXPECT_EQ(Diagnose({Steady({{kInput, 11}})}).name, "slow");
  EXPECT_EQ(Diagnose({Steady({{kInput, 11}, {kUnexplained, 50}})}).name, "slow");
}

TEST(Verdict, IsUnknownWithoutDeviceWorkAndNoRuleIsClear) {
  const Verdict verdict = Diagnose({});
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

TEST(Verdict, JudgesEachKindOfStep) {
  HostFacts evaluating = Varying(kInput, {50, 50}, "b");
  evaluating.kind = "eval";
  const Verdict verdict = Diagnose({Steady(), evaluating});
  EXPECT_EQ(verdict.name, "slow");
  EXPECT_EQ(Cell(verdict.findings, "input-bound", "kind"), "eval");
  EXPECT_TRUE(Cell(verdict.findings, "input-bound", "evidence").starts_with("In eval steps"));
}

TEST(ProfilerCost, ComesOutOfLaunchesAndThenOutOfTheHostsOtherTime) {
  const auto verdict = [](const UnprofiledSteps& steps) {
    return Diagnose({Steady({{kLaunch, 10}, {kHostGap, 30}, {kInput, 10}})}, {},
                    {.unprofiled = {steps}});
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
  const graph::Detail no_graph;
  return GatherFacts({trace, graph::HostActivity(trace), {}, no_graph},
                     FindTypicalSteps(trace, std::vector(trace.steps.size(), true)));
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

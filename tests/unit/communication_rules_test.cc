#include <gtest/gtest.h>

#include "rule_tests.h"

namespace stepscope::diagnosis {
namespace {

// Host b is late by these times, which it spends in the part, and host a waits for it.
std::string LateHost(const std::vector<double>& waits, Part part = kCompute) {
  const HostFacts late =
      Varying(part, part == kCompute ? std::vector(waits.size(), 100.0) : waits, "b");
  return Outcome("straggler", {Varying(kWaiting, waits), late});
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
  const Verdict verdict = Diagnose({Steady({{kWaiting, 20}, {kCommunication, 6}}),
                                    Steady({{kCommunication, 6}, {kInput, 20}}, "b")});
  EXPECT_EQ(Outcome("straggler", verdict), "high 20 ms: b");
  EXPECT_EQ(Outcome("exposed-communication", verdict), "low 6 ms: a");
  EXPECT_EQ(Outcome("input-bound", verdict), "clear");
}

TEST(Straggler, MustBeLateSteadilyOrStallTwiceOnItsHost) {
  // Two waits have a mean of three standard errors if one is twice the other.
  EXPECT_EQ(LateHost({12, 23}), "high 17.5 ms: b");
  EXPECT_EQ(LateHost({12, 25}), "unsure");
  EXPECT_EQ(LateHost({0, 0, 0, 26, 26}, kHostGap), "high 10.4 ms: b");
  EXPECT_EQ(LateHost({0, 0, 0, 16, 16}, kHostGap), "low 6.4 ms: b");
  EXPECT_EQ(LateHost({0, 0, 0, 14, 14}, kHostGap), "unsure");
  EXPECT_EQ(LateHost({0, 0, 0, 0, 52}, kHostGap), "unsure");
  const auto stalling = [](double on_host) {
    return Outcome("straggler", {Varying(kWaiting, {0, 0, 0, 50, 50}),
                                 Varying(kHostGap, {0, 0, 0, on_host, on_host}, "b")});
  };
  EXPECT_EQ(stalling(24), "unsure");
  EXPECT_EQ(stalling(26), "high 20 ms: b");
}

TEST(Straggler, MustSpendMostOfTheWaitOnSomethingElse) {
  const HostFacts waiting = Steady({{kWaiting, 20}});
  EXPECT_EQ(Outcome("straggler", {waiting, Steady({{kCompute, 89}}, "b")}), "unsure");
  EXPECT_EQ(Outcome("straggler", {waiting, Steady({{kCompute, 91}}, "b")}), "high 20 ms: b");
}

TEST(Straggler, OnACpuMustComputeHalfAsLongAgain) {
  const auto outcome = [](double wait) {
    return Outcome("straggler", {On(DeviceKind::kCpu, Steady({{kWaiting, wait}})),
                                 On(DeviceKind::kCpu, Steady({}, "b"))});
  };
  EXPECT_EQ(outcome(33), "unsure");  // 100 ms against 67.
  EXPECT_EQ(outcome(34), "high 34 ms: b");
}

TEST(Straggler, IsADeviceUnlessItsWholeHostIsLate) {
  const auto host = [](const std::string& name, double first_waits, double second_waits) {
    HostFacts facts = Steady({{kWaiting, (first_waits + second_waits) / 2}}, name);
    facts.devices = {"gpu:0", "gpu:1"};
    facts.device_ids = {0, 1};
    for (Cycle& cycle : facts.cycles)
      cycle.devices = {{Times({{kWaiting, first_waits}}), {0, Ms(100)}},
                       {Times({{kWaiting, second_waits}}), {0, Ms(100)}}};
    return facts;
  };
  EXPECT_EQ(Outcome("straggler", {host("a", 20, 20), host("b", 17, 0)}), "high 20 ms: b gpu:1");
  EXPECT_EQ(Outcome("straggler", {host("a", 20, 20), host("b", 15, 0)}), "high 12.5 ms: b");
}

TEST(Straggler, IsUncheckedWithoutOthersToCompareWith) {
  EXPECT_EQ(Outcome("straggler", {Steady({{kWaiting, 20}})}), "unchecked");
  HostFacts later = Steady({}, "b");
  for (Cycle& cycle : later.cycles) cycle.number += 100;
  EXPECT_EQ(Outcome("straggler", {Steady({{kWaiting, 20}}), later}), "unchecked");
  EXPECT_EQ(Outcome("straggler", {Steady()}), "clear");  // Nothing communicates.
}

TEST(ExposedCommunication, IsMeasuredOnTheHostWithTheLeast) {
  EXPECT_EQ(Outcome("exposed-communication",
                    {Steady({{kCommunication, 24}}), Steady({{kCommunication, 20}}, "b")}),
            "high 20 ms: b");
}

TEST(ExposedCommunication, GivesAdviceForItsKindOfCollective) {
  HostFacts host = Steady({{kCommunication, 20}});
  host.framework = Framework::kPyTorch;
  host.setup.ddp = true;
  for (const auto& [kind, words] : {std::pair("barrier", "comes late"),
                                    {"all-reduce", "bucket_cap_mb"},
                                    {"send-recv", "Post each receive"},
                                    {"all-gather", "async_op"}}) {
    const Table findings = Diagnose({host}, {}, {.collective = kind}).findings;
    EXPECT_TRUE(Contains(Cell(findings, "exposed-communication", "advice"), words)) << kind;
  }
}

}  // namespace
}  // namespace stepscope::diagnosis

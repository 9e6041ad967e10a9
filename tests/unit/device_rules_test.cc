#include <gtest/gtest.h>

#include "rule_tests.h"

namespace stepscope::diagnosis {
namespace {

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
  bare.key.framework_op.clear();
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

TEST(LowUtilization, IsLowForRematerialisation) {
  EXPECT_EQ(Utilization(TimedOp("mm.remat", 30)), "low 30 ms: mm.remat");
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
  EXPECT_EQ(reason(Diagnose({Steady()}, {unknown}, {.knows_peaks = false})),
            "the device's peaks are unknown");
}

TEST(MemoryPressure, FindsAnAllocatorThatIsNearlyFullOrLeaks) {
  const auto outcome = [](double peak, double capacity, double growth) {
    const Context context{{{"a", "other", 1, 1e9}, {"a", "hbm", peak, capacity, 0, growth}}};
    return Outcome("memory-pressure", Diagnose({}, {}, context));  // This rule needs no steps.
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

}  // namespace
}  // namespace stepscope::diagnosis

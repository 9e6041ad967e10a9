// The builder's passes that order, nest, link and attribute events.

#include <gtest/gtest.h>

#include <algorithm>
#include <random>

#include "trace/unrecorded_time.h"
#include "trace/work.h"
#include "traces.h"

namespace stepscope {
namespace {

constexpr double kHour = 3'600'000;

std::string_view ParentOf(const Trace& trace, std::string_view name) {
  const EventId parent = trace.events.parent[EventNamed(trace, name)];
  return parent == kNone ? "none" : trace.label(parent).name;
}

double DurationOf(const Trace& trace, std::string_view name) {
  return ToMs(trace.events.duration[EventNamed(trace, name)]);
}

const Op& OpOf(const Trace& trace, std::string_view name) {
  return trace.ops.at(trace.label(EventNamed(trace, name)).op);
}

TEST(Nesting, RecoversARandomTreeFromShuffledEvents) {
  struct Node {
    double start;
    double end;
    std::string name;
    std::string parent;
  };
  for (uint32_t seed = 0; seed < 50; ++seed) {
    std::mt19937 random(seed);
    std::vector<Node> nodes{{0, 4096, "root", "none"}};
    for (size_t i = 0; i < nodes.size(); ++i) {
      const Node outer = nodes[i];
      const double quarter = (outer.end - outer.start) / 4;
      for (int part = 0; part < 4 && quarter >= 1; ++part) {
        if (random() % 2 == 0) continue;
        const double start = outer.start + part * quarter;
        nodes.push_back({start, start + quarter, std::to_string(nodes.size()), outer.name});
      }
    }
    std::shuffle(nodes.begin(), nodes.end(), random);
    TestTrace test;
    const TrackId thread = test.Thread();
    for (const Node& node : nodes) test.Add(thread, node.start, node.end - node.start, {node.name});
    const Trace trace = test.Finish();
    for (const Node& node : nodes) ASSERT_EQ(ParentOf(trace, node.name), node.parent) << seed;
    EXPECT_TRUE(std::is_sorted(trace.events.start.begin(), trace.events.start.end()));
    EXPECT_EQ(trace.extent, (TimeRange{0, Ms(4096)}));
  }
}

TEST(Nesting, AChildNeedsItsMiddleInsideTheParent) {
  for (const auto& [duration, parent] : {std::pair{3.9, "outer"}, {4.0, "none"}}) {
    TestTrace test;
    const TrackId thread = test.Thread();
    test.Add(thread, 0, 10, {"outer"});
    test.Add(thread, 8, duration, {"inner"});
    EXPECT_EQ(ParentOf(test.Finish(), "inner"), parent);
  }
}

size_t UntimedWithStrayAt(double time, const Conventions& conventions) {
  TestTrace test(conventions);
  const TrackId thread = test.Thread();
  for (int i = 0; i < 20; ++i) test.Add(thread, i, 0.5, {"usual"});
  test.Add(thread, time, 1, {"stray"});
  return test.Finish().untimed.size();
}

TEST(Nesting, SetsAsideAnEventOverSixHoursFromTheRest) {
  EXPECT_EQ(UntimedWithStrayAt(5.9 * kHour, {}), 0);
  EXPECT_EQ(UntimedWithStrayAt(6.1 * kHour, {}), 1);
  EXPECT_EQ(UntimedWithStrayAt(-6.1 * kHour, {}), 1);
}

TEST(Nesting, ACompactCaptureAllowsAMinute) {
  EXPECT_EQ(UntimedWithStrayAt(59'000, {.compact = true}), 0);
  EXPECT_EQ(UntimedWithStrayAt(61'000, {.compact = true}), 1);
}

TEST(Nesting, KernelsThatAllLackADurationAreAFailedCapture) {
  for (const double last : {0.0, 1.0}) {
    TestTrace test;
    const TrackId stream = test.Stream();
    test.Kernel(stream, 1, 0);
    test.Kernel(stream, 2, last);
    const Trace trace = test.Finish();
    EXPECT_EQ(CaveatCount(trace.caveats, "device-events-missing"), last == 0 ? 1 : 0);
    EXPECT_EQ(trace.devices[0].work.size(), last == 0 ? 0 : 2);
  }
}

TEST(Overlong, ClipsAKernelThatCoversTwoOthersAndTakesOverTwentyMedians) {
  for (const auto& [recorded, kept] : {std::pair{20.0, 20.0}, {21.0, 2.0}}) {
    TestTrace test;
    const TrackId stream = test.Stream();
    test.Kernel(stream, 0, recorded);
    for (const double start : {2, 4, 30}) test.Kernel(stream, start, 1);
    EXPECT_EQ(DurationOf(test.Finish(), "gemm"), kept);
  }
}

TEST(Overlong, ClipsAnOperatorThatHoldsTheWholeOfTheNextStep) {
  for (const auto& [recorded, kept] : {std::pair{14.0, 14.0}, {15.0, 5.0}}) {
    TestTrace test;
    const TrackId thread = test.Thread();
    for (const double start : {0, 10, 20}) test.Step(thread, start, 10);
    test.Operator(thread, 5, recorded, "aten::mm");
    EXPECT_EQ(DurationOf(test.Finish(), "aten::mm"), kept);
  }
}

TEST(Overlong, AMarkerThatCoversLaterStepsIsClippedAndPartial) {
  TestTrace test;
  const TrackId thread = test.Thread();
  test.Step(thread, 0, 100);
  for (const double start : {10, 20}) test.Step(thread, start, 10);
  const Trace trace = test.Finish();
  ASSERT_EQ(trace.steps.size(), 3);
  EXPECT_EQ(trace.steps[0].time, (TimeRange{0, Ms(10)}));
  EXPECT_EQ(trace.steps[0].phase, Phase::kPartial);
  EXPECT_EQ(trace.steps[1].phase, Phase::kSteady);
}

// With this many flows, the ends are spread over several buckets and threads.
TEST(Links, EachConsumerGetsTheLatestEarlierProducerOfItsId) {
  std::mt19937 random(1);
  TestTrace test;
  const TrackId thread = test.Thread();
  const TrackId stream = test.Stream();
  std::map<uint64_t, int> latest;
  std::vector<int> expected;
  for (int time = 0; time < 6000; ++time) {
    const uint64_t produced = random() % 2000;
    test.Hint(&Hints::producers, test.Add(thread, time, 0.1, {"launch"}), produced);
    latest[produced] = time;
    const auto consumed = latest.lower_bound(random() % (latest.rbegin()->first + 1));
    test.Hint(&Hints::consumers, test.Kernel(stream, time + 0.5, 0.1), consumed->first);
    expected.push_back(consumed->second);
  }
  const Trace trace = test.Finish();
  for (size_t i = 0; i < expected.size(); ++i) {
    const EventId cause = trace.events.cause[trace.tracks[stream].first + i];
    ASSERT_NE(cause, kNone);
    ASSERT_EQ(trace.events.start[cause], Ms(expected[i]));
  }
}

TEST(UncorrelatedKernels, AreMatchedInOrderAndTheLaunchesLeftAreLost) {
  TestTrace test;
  const TrackId thread = test.Thread();
  const TrackId stream = test.Stream();
  for (const double start : {1, 2, 3})
    test.Hint(&Hints::unmatched_launches, test.Add(thread, start, 0.1, {"launch", Role::kLaunch}));
  test.Hint(&Hints::unmatched_kernels, test.Kernel(stream, 5, 1, "first"));
  test.Hint(&Hints::unmatched_kernels, test.Kernel(stream, 7, 1, "second"));
  const Trace trace = test.Finish();
  EXPECT_EQ(trace.events.start[trace.events.cause[EventNamed(trace, "first")]], Ms(1));
  EXPECT_EQ(trace.events.start[trace.events.cause[EventNamed(trace, "second")]], Ms(2));
  EXPECT_EQ(CaveatCount(trace.caveats, "kernels-missing"), 1);
}

TEST(Attribution, AGradientGoesUnderTheScopeOfItsForwardOp) {
  TestTrace test({.scopes_from_nesting = true});
  const TrackId thread = test.Thread();
  test.Range(thread, 0, 10, "forward");
  test.Range(thread, 1, 8, "layer_1");
  const auto forward = test.Operator(thread, 2, 5, "aten::mm");
  test.Launch(thread, 3, test.Kernel(test.Stream(), 4, 1));
  test.Range(thread, 10, 10, "backward");
  test.Link(forward, test.Operator(thread, 11, 5, "MmBackward0"));
  const Trace trace = test.Finish();
  EXPECT_EQ(OpOf(trace, "gemm").name, "aten::mm");
  EXPECT_EQ(OpOf(trace, "gemm").scope, "forward/layer_1");
  EXPECT_EQ(OpOf(trace, "MmBackward0").scope, "backward/layer_1");
}

TEST(Attribution, TheLauncherOverridesOnlyAGuessFromTheKernelsName) {
  struct Case {
    const char* launcher;
    const char* kernel;
    Activity activity;
    const char* kind;
  };
  for (const Case& each :
       {Case{"c10d::allreduce_", "kernel", Activity::kCommunication, ""},
        Case{"c10d::allreduce_", "gemm", Activity::kCompute, ""},
        Case{"aten::sum", "all_reduce_kernel", Activity::kCompute, ""},
        Case{"my::op", "all_reduce_kernel", Activity::kCommunication, "all-reduce"},
        Case{"aten::sum", "ncclKernel_AllGather", Activity::kCommunication, "all-gather"}}) {
    TestTrace test({.scopes_from_nesting = true});
    const TrackId thread = test.Thread();
    test.Operator(thread, 0, 2, each.launcher);
    test.Launch(thread, 1, test.Kernel(test.Stream(), 3, 1, each.kernel));
    const Trace trace = test.Finish();
    const Label& label = trace.label(EventNamed(trace, each.kernel));
    EXPECT_EQ(label.activity, each.activity) << each.launcher << ' ' << each.kernel;
    EXPECT_EQ(label.collective_kind, each.kind) << each.launcher << ' ' << each.kernel;
  }
}

Activity ActivityOfLoader(std::string_view name, int products_inside, int products_outside) {
  TestTrace test({.scopes_from_nesting = true});
  const TrackId thread = test.Thread();
  test.Range(thread, 0, 10, name);
  for (int i = 0; i < products_inside; ++i) test.Operator(thread, 1 + i, 1, "aten::mm");
  for (int i = 0; i < products_outside; ++i) test.Operator(thread, 11 + i, 1, "aten::mm");
  const Trace trace = test.Finish();
  return trace.label(EventNamed(trace, name)).activity;
}

TEST(FalseLoaders, ARangeWithOverHalfOfTheProductsIsNoLoader) {
  EXPECT_EQ(ActivityOfLoader("get_batch", 2, 2), Activity::kInput);
  EXPECT_EQ(ActivityOfLoader("get_batch", 3, 2), Activity::kNone);
  EXPECT_EQ(ActivityOfLoader("enumerate(DataLoader)", 3, 2), Activity::kInput);
}

TEST(DeviceWork, WithoutAnAcceleratorOperatorsAreWorkAndHaveSelfTime) {
  TestTrace test;
  const TrackId thread = test.Thread();
  test.Operator(thread, 0, 10, "aten::linear");
  test.Operator(thread, 1, 6, "aten::addmm");
  test.Add(thread, 20, 10, {"Iterator::Map", Role::kInputStage, Activity::kInput});
  test.Operator(thread, 21, 5, "aten::add");
  const Trace trace = test.Finish();
  const Work& work = trace.devices.at(0).work;
  std::map<std::string_view, double> self;
  ForEachSelfRange(trace, work, [&](size_t item, TimeRange time) {
    self[trace.label(work.event[item]).name] += ToMs(time.duration());
  });
  EXPECT_EQ(self, (std::map<std::string_view, double>{{"aten::linear", 4}, {"aten::addmm", 6}}));
}

TEST(DeviceWork, InAThreadPoolOnlyControlFlowEnclosesOps) {
  for (const std::string_view outer : {"while", "dot"}) {
    TestTrace test;
    const TrackId pool = test.DeviceTrack(TrackKind::kConcurrentOps, DeviceKind::kCpu);
    const auto add = [&](std::string_view opcode, double start, double duration) {
      const OpId op = test.builder().AddOp({.name = opcode, .category = opcode});
      test.Add(pool, start, duration, {opcode, Role::kOp, Activity::kCompute, op});
    };
    add(outer, 0, 10);
    add("add", 1, 2);
    const Trace trace = test.Finish();
    const Work& work = trace.devices[0].work;
    EXPECT_EQ(!work.parent.empty() && work.parent[1] == 0, outer == "while");
  }
}

TEST(DeviceWork, LaunchesWithoutKernelsAreAFailedGpuCapture) {
  TestTrace test;
  test.Add(test.Thread(), 0, 1, {"cudaLaunchKernel", Role::kLaunch});
  const Trace trace = test.Finish();
  EXPECT_EQ(trace.device_kind, DeviceKind::kGpu);
  EXPECT_EQ(CaveatCount(trace.caveats, "device-events-missing"), 1);
}

TEST(Executions, AreToldApartByRepeatedOpsUnlessTheyHaveIds) {
  for (const bool has_ids : {false, true}) {
    TestTrace test;
    const TrackId pool = test.DeviceTrack(TrackKind::kConcurrentOps, DeviceKind::kCpu);
    const ProgramId program = test.builder().AddProgram("jit_f", 1);
    for (int i = 0; i < 6; ++i) {
      const std::string_view name = i % 2 == 0 ? "a" : "b";
      const OpId op = test.builder().AddOp({.program = program, .name = name});
      const auto event = test.Add(pool, 10 * i, 4, {name, Role::kOp, Activity::kCompute, op});
      if (has_ids) test.Hint(&Hints::execution_ids, event, i / 2);
    }
    const Trace trace = test.Finish();
    ASSERT_EQ(trace.devices[0].executions.size(), 3);
    EXPECT_EQ(trace.devices[0].executions[1].time, (TimeRange{Ms(20), Ms(34)}));
    EXPECT_EQ(CaveatCount(trace.caveats, "runs-inferred"), has_ids ? 0 : 3);
  }
}

TEST(UnrecordedGpuTime, IsAWaitOfOver200MicrosecondsWithNoKernel) {
  for (const auto& [idle, expected] : {std::pair{0.2, 0.0}, {0.25, 0.25}}) {
    TestTrace test;
    const TrackId thread = test.Thread();
    test.Step(thread, 0, 10);
    test.Launch(thread, 0, test.Kernel(test.Stream(), 1, 4));
    test.Add(thread, 2, 3 + idle, {"cudaDeviceSynchronize"});
    EXPECT_EQ(UnrecordedGpuTime(test.Finish()).total(), Ms(expected));
  }
}

}  // namespace
}  // namespace stepscope

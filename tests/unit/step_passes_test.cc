// The builder's passes that find steps, time them and give them phases.

#include <gtest/gtest.h>

#include <random>

#include "traces.h"

namespace stepscope {
namespace {

using Times = std::vector<double>;

Times Durations(const Trace& trace) {
  Times durations;
  for (const Step& step : trace.steps) durations.push_back(ToMs(step.time.duration()));
  return durations;
}

// One letter for each step: w(armup), s(teady) or p(artial).
std::string Phases(const Trace& trace) {
  std::string phases;
  for (const Step& step : trace.steps) phases += NameOf(step.phase)[0];
  return phases;
}

// A step of 100 ms that launches this many kernels of 1 ms.
void AddStep(TestTrace& test, TrackId thread, TrackId stream, double start, int kernels) {
  test.Step(thread, start, 100);
  for (int i = 0; i < kernels; ++i)
    test.Launch(thread, start + 2 * i, test.Kernel(stream, start + 2 * i + 1, 1));
}

TEST(Markers, TimeStepsUnlessWorkOutlastsThemByOverFivePercent) {
  for (const auto& [lag, expected] : {std::pair{4.0, 100.0}, {6.0, 56.0}}) {
    TestTrace test({.markers_time_steps = true});
    const TrackId thread = test.Thread();
    const TrackId stream = test.Stream();
    for (const double start : {0, 100}) {
      test.Step(thread, start, 100);
      test.Launch(thread, start + 1, test.Kernel(stream, start + 50, 50 + lag));
    }
    EXPECT_EQ(Durations(test.Finish()), Times(2, expected));
  }
}

TEST(Markers, WorkBelongsToTheStepThatLaunchedItAndNotTheOneItRunsIn) {
  TestTrace test;
  const TrackId thread = test.Thread();
  const TrackId stream = test.Stream();
  for (int i = 0; i < 3; ++i) {
    test.Hint(&Hints::step_numbers, test.Step(thread, i, 1), 7 + i);
    test.Launch(thread, i, test.Kernel(stream, 2 + 12 * i, 10));
  }
  const Trace trace = test.Finish();
  EXPECT_EQ(Durations(trace), Times(3, 10));
  EXPECT_EQ(trace.steps[1].number, 8);
  EXPECT_EQ(trace.steps[1].time.start, Ms(14));
  EXPECT_EQ(trace.steps[1].gap, Ms(2));
  EXPECT_EQ(trace.steps[2].gap, std::nullopt);
}

TEST(Markers, TheSlowestDeviceTimesEachStep) {
  TestTrace test;
  const TrackId thread = test.Thread();
  const std::array streams{test.Stream(0), test.Stream(1)};
  for (int step = 0; step < 2; ++step) {
    test.Step(thread, 100 * step, 100);
    for (int gpu = 0; gpu < 2; ++gpu) {
      test.Launch(thread, 100 * step + gpu,
                  test.Kernel(streams[gpu], 100 * step + 5, gpu == step ? 30 + step : 20));
    }
  }
  const Trace trace = test.Finish();
  EXPECT_EQ(Durations(trace), (Times{30, 31}));
  EXPECT_EQ(trace.steps[1].timed_by, 1);
}

TEST(Markers, SideWorkLengthensAStepOnlyUntilTheNextBegins) {
  for (const auto& [collective, expected] : {std::pair{5.0, 85.0}, {30.0, 100.0}}) {
    TestTrace test;
    const TrackId thread = test.Thread();
    const TrackId main = test.Stream();
    const TrackId side = test.Stream();
    for (const double start : {0, 100, 200}) {
      test.Step(thread, start, 100);
      test.Launch(thread, start, test.Kernel(main, start + 1, 80));
      test.Launch(thread, start + 1, test.Kernel(side, start + 81, collective, "ncclAllReduce"));
    }
    EXPECT_EQ(Durations(test.Finish()).at(1), expected);
  }
}

TEST(Markers, StepsAndGapsAddUpToTheWallTimeHoweverDevicesDrift) {
  for (uint32_t seed = 0; seed < 100; ++seed) {
    std::mt19937 random(seed);
    TestTrace test;
    const TrackId thread = test.Thread();
    const std::array streams{test.Stream(0), test.Stream(0), test.Stream(1)};
    std::array<double, 3> free_at{};
    const size_t count = 2 + random() % 6;
    for (int step = 0; step < static_cast<int>(count); ++step) {
      test.Step(thread, 5 * step, 5);
      for (int i = 0; i < 3; ++i) {
        const double start =
            std::max<double>(free_at[i], 5 * step + 4) + static_cast<int>(random() % 4);
        free_at[i] = start + 1 + static_cast<int>(random() % 12);
        test.Launch(thread, 5 * step + i, test.Kernel(streams[i], start, free_at[i] - start));
      }
    }
    const Trace trace = test.Finish();
    ASSERT_EQ(trace.steps.size(), count) << seed;
    for (size_t i = 0; i + 1 < count; ++i)
      ASSERT_EQ(trace.steps[i].cycle().end, trace.steps[i + 1].time.start) << seed;
  }
}

TEST(InferredSteps, ARecurringProgramJoinsTheStepOnItsSideOfTheLongestPause) {
  for (const auto& [offset, expected] : {std::pair{61.0, 66.0}, {93.0, 67.0}}) {
    TestTrace test;
    for (const double start : {0, 100, 200}) {
      test.Execute("jit_train", start, 60);
      test.Execute("jit_small", start + offset, 5);
    }
    const Trace trace = test.Finish();
    EXPECT_TRUE(trace.steps_inferred);
    EXPECT_EQ(trace.steps.at(1).kind, "jit_train");
    EXPECT_EQ(Durations(trace).at(1), expected);
  }
}

TEST(InferredSteps, MustHoldATenthOfTheWork) {
  for (const auto& [once, steps] : {std::pair{18.0, 2}, {18.1, 0}}) {
    TestTrace test;
    test.Execute("jit_small", 0, 1);
    test.Execute("jit_small", 2, 1);
    test.Execute("jit_generate", 4, once);
    EXPECT_EQ(test.Finish().steps.size(), steps);
  }
}

// Without an update, the last step takes as many trailing programs as the one before it: none.
TEST(InferredSteps, OnlyAnUpdateJoinsAccumulatedSteps) {
  for (const auto& [name, expected] :
       {std::pair{"jit_apply_gradients", Times(2, 21)}, {"jit_metrics", Times{10, 11, 10, 10}}}) {
    TestTrace test;
    for (const double start : {0, 30}) {
      test.Execute("jit_grad", start, 10);
      test.Execute("jit_grad", start + 10, 10);
      test.Execute(name, start + 20, 1);
    }
    EXPECT_EQ(Durations(test.Finish()), expected) << name;
  }
}

TEST(InferredSteps, EndAtEachStepOfTheOptimizer) {
  TestTrace test;
  const TrackId thread = test.Thread();
  for (const double start : {0, 20, 40}) {
    test.Operator(thread, start, 10, "aten::mm");
    test.Add(thread, start + 10, 5, {"Optimizer.step#SGD.step", Role::kOptimizerStep});
    test.Operator(thread, start + 11, 3, "aten::add_");
  }
  EXPECT_EQ(Durations(test.Finish()), Times(3, 14));
}

size_t StepsInOps(std::string_view letters) {
  TestTrace test;
  const TrackId thread = test.Thread();
  for (int i = 0; i < std::ssize(letters); ++i) test.Operator(thread, i, 1, letters.substr(i, 1));
  return test.Finish().steps.size();
}

TEST(InferredSteps, AreExactRepeatsThatReachTheEndAndCoverOverHalfOfTheOps) {
  EXPECT_EQ(StepsInOps("abcabcabc"), 3);
  EXPECT_EQ(StepsInOps("xyzabab"), 2);
  EXPECT_EQ(StepsInOps("wxyzabab"), 0);
  EXPECT_EQ(StepsInOps("abababz"), 0);
  EXPECT_EQ(StepsInOps("aaaa"), 0);
}

TEST(Phases, ACompilationMakesOnlyALeadingStepWarmUp) {
  for (const auto& [compiling, expected] : {std::pair{0, "wss"}, {1, "sss"}}) {
    TestTrace test;
    const TrackId thread = test.Thread();
    const TrackId stream = test.Stream();
    for (int step = 0; step < 3; ++step) AddStep(test, thread, stream, 100 * step, 1);
    test.Add(thread, 100 * compiling + 10, 50,
             {"backend_compile", Role::kCompile, Activity::kCompile});
    EXPECT_EQ(Phases(test.Finish()), expected);
  }
}

TEST(Phases, ACompilationStartsAtItsDispatchAndWarmsUpItsProgram) {
  TestTrace test;
  const TrackId thread = test.Thread();
  test.Add(thread, 0, 50,
           {.name = "PjitFunction(<lambda>)", .role = Role::kDispatch, .subject = "<lambda>"});
  test.Add(thread, 20, 25, {"backend_compile", Role::kCompile, Activity::kCompile});
  test.Execute("jit_other", 47, 1);
  for (const double start : {50, 70, 90}) test.Execute("jit__lambda_", start, 10);
  const Trace trace = test.Finish();
  ASSERT_EQ(trace.compilations.size(), 1);
  EXPECT_EQ(trace.compilations[0].time, (TimeRange{0, Ms(45)}));
  EXPECT_EQ(trace.compilations[0].program, "jit__lambda_");
  EXPECT_EQ(Phases(trace), "wss");
}

TEST(Phases, AStepAtTheEdgeWithUnderHalfOfTheUsualWorkIsPartial) {
  struct Case {
    int last;
    bool cut;
    const char* phases;
  };
  for (const Case& each : {Case{5, false, "sss"}, Case{4, false, "ssp"}, Case{9, true, "ssp"}}) {
    TestTrace test({.cut = each.cut});
    const TrackId thread = test.Thread();
    const TrackId stream = test.Stream();
    for (int step = 0; step < 3; ++step)
      AddStep(test, thread, stream, 100 * step, step == 2 ? each.last : 10);
    EXPECT_EQ(Phases(test.Finish()), each.phases) << each.last;
  }
}

TEST(Phases, AnExecutionAtTheEdgeThatLacksOpsIsPartial) {
  TestTrace test;
  for (int i = 0; i < 4; ++i) test.Execute("jit_train", 20 * i, 10, i == 0 ? 4 : 5);
  EXPECT_EQ(Phases(test.Finish()), "psss");
}

TEST(Phases, AStepThatLostOverATenthOfItsKernelsIsPartial) {
  for (const auto& [lost, expected] : {std::pair{1, "sss"}, {2, "sps"}}) {
    TestTrace test;
    const TrackId thread = test.Thread();
    const TrackId stream = test.Stream();
    for (int step = 0; step < 3; ++step) AddStep(test, thread, stream, 100 * step, 10);
    for (int i = 0; i < lost; ++i)
      test.Hint(&Hints::unmatched_launches,
                test.Add(thread, 150 + i, 0.1, {"launch", Role::kLaunch}));
    EXPECT_EQ(Phases(test.Finish()), expected);
  }
}

TEST(Phases, AGraphReplayWithAtMostHalfOfItsKernelsIsPartial) {
  for (const auto& [recorded, expected] : {std::pair{6, "sss"}, {4, "sps"}}) {
    TestTrace test({.markers_time_steps = true});
    const TrackId thread = test.Thread();
    const TrackId stream = test.Stream();
    for (int step = 0; step < 3; ++step) {
      test.Step(thread, 100 * step, 100);
      const auto launch = test.Add(thread, 100 * step, 1, {"cudaGraphLaunch", Role::kLaunch});
      for (int i = 0; i < (step == 1 ? recorded : 10); ++i)
        test.Link(launch, test.Kernel(stream, 100 * step + 1 + 9 * i, 9));
    }
    EXPECT_EQ(Phases(test.Finish()), expected);
  }
}

TEST(Phases, AMarkerThatIsMostlyAfterTheRecordingWindowIsPartial) {
  for (const auto& [window_end, expected] : {std::pair{151.0, "ss"}, {149.0, "sp"}}) {
    TestTrace test;
    const TrackId thread = test.Thread();
    const TrackId stream = test.Stream();
    for (const double start : {0, 100}) AddStep(test, thread, stream, start, 1);
    test.Add(test.Thread(), window_end, 0, {"Record Window End"});
    EXPECT_EQ(Phases(test.Finish()), expected);
  }
}

// On a CPU, where the later steps take 100 ms and do one FLOP.
std::string PhasesAfterFirstStep(double duration, double in_calls, double flops) {
  TestTrace test;
  const TrackId thread = test.Thread();
  test.Step(thread, 0, duration);
  test.Operator(thread, 1, in_calls, "aten::mm", {.flops = flops});
  for (const double start : {duration, duration + 100}) {
    test.Step(thread, start, 100);
    test.Operator(thread, start + 1, 90, "aten::mm", {.flops = 1});
  }
  return Phases(test.Finish());
}

TEST(Phases, AFirstStepIsWarmUpIfItIsSlowInsideCallsForTheSameWork) {
  EXPECT_EQ(PhasesAfterFirstStep(301, 290, 1), "wss");
  EXPECT_EQ(PhasesAfterFirstStep(299, 290, 1), "sss");
  EXPECT_EQ(PhasesAfterFirstStep(301, 90, 1), "sss");
  EXPECT_EQ(PhasesAfterFirstStep(301, 290, 2), "sss");
}

Times InputWaits(const Trace& trace) {
  Times waits;
  for (const HostWait& wait : trace.host_waits) {
    if (wait.activity == Activity::kInput) waits.push_back(ToMs(wait.time.duration()));
  }
  return waits;
}

TEST(InputWaits, CountOnlyOnTheTrainingThreadAndNeverAroundAStep) {
  TestTrace test;
  const TrackId thread = test.Thread();
  test.Range(thread, 0, 101, "data_pipeline");
  test.Step(thread, 1, 100);
  test.Range(thread, 2, 30, "get_batch");
  test.Range(test.Thread(), 2, 70, "prefetch_batch");
  EXPECT_EQ(InputWaits(test.Finish()), Times{30});
}

TEST(InputWaits, ABatchAfterAStepsLastTrainingIsAnEvaluations) {
  for (const bool trains_on_it : {false, true}) {
    TestTrace test;
    const TrackId thread = test.Thread();
    test.Step(thread, 0, 100);
    test.Range(thread, 1, 10, "get_batch");
    test.Operator(thread, 11, 10, "MmBackward0");
    test.Range(thread, 30, 20, "get_batch");
    test.Operator(thread, 50, 10, trains_on_it ? "MmBackward0" : "aten::mm");
    const Trace trace = test.Finish();
    EXPECT_EQ(InputWaits(trace), (trains_on_it ? Times{10, 20} : Times{10}));
    ASSERT_EQ(trace.evaluations.size(), trains_on_it ? 0 : 1);
    for (const TimeRange time : trace.evaluations) EXPECT_EQ(time, (TimeRange{Ms(30), Ms(60)}));
  }
}

}  // namespace
}  // namespace stepscope

// Graphs whose ops are joined to save memory, against the whole graphs.

#include <gtest/gtest.h>

#include <random>

#include "analysis/diagnosis/judge.h"
#include "traces.h"

namespace stepscope::diagnosis {
namespace {

constexpr int kHosts = 3;
// In a step. Each replays a graph of kernels and ends in an all-reduce.
constexpr int kLaunches = 4;
constexpr int kKernels = 50;

// Every host draws the same times, so that their collectives meet.
Trace RandomHost(int seed) {
  std::mt19937 random(seed);
  const auto between = [&](double low, double high) {
    return std::uniform_real_distribution(low, high)(random);
  };
  TestTrace built;
  const TrackId thread = built.Thread();
  const TrackId stream = built.Stream();
  const OpId reshape = built.builder().AddOp({.name = "reshape", .reformat = Reformat::kReshape});
  double now = 0;
  for (int step = 0; step < 6; ++step) {
    const double start = now;
    built.Range(thread, now, 2, "load_batch");
    now += 2;
    for (int launch = 0; launch < kLaunches; ++launch) {
      const TestTrace::Handle call =
          built.Add(thread, start + 2 + launch * 0.01, 0.005, {"cudaGraphLaunch", Role::kLaunch});
      for (int kernel = 0; kernel <= kKernels; ++kernel) {
        now += between(0.001, 0.004) + (launch + kernel == 0 ? 0.01 : 0);
        const double duration = between(0.01, 0.1);
        Label label{"gemm", Role::kKernel, Activity::kCompute};
        if (random() % 3 == 0) label = {"copy", Role::kKernel, Activity::kCopy};
        if (kernel % 10 == 5) label = {"reshape", Role::kKernel, Activity::kCompute, reshape};
        if (kernel == kKernels) label = {"ncclAllReduce", Role::kKernel, Activity::kCommunication};
        built.Link(call, built.Add(stream, now, duration, label));
        now += duration;
      }
    }
    built.Add(thread, start + 2.1, now - start - 2.1, {"cudaDeviceSynchronize"});
    built.Step(thread, start, (now += 0.01) - start);
  }
  return built.Finish();
}

Evidence JobWithin(size_t nodes, int seed, bool names = false) {
  const Needs needs{.detail = {.events = 100'000, .steps = 1, .names = names}, .job_nodes = nodes};
  Evidence job;
  for (int host = 0; host < kHosts; ++host) job.Add({RandomHost(seed), {}, {}, needs});
  return job;
}

TEST(JoinedOps, ReplayAsTheWholeGraphDoes) {
  for (int seed = 0; seed < 10; ++seed) {
    Evidence whole_evidence = JobWithin(SIZE_MAX, seed);
    Evidence joined_evidence = JobWithin(1, seed);
    Jobs whole(whole_evidence, /*steady_only=*/true);
    Jobs joined(joined_evidence, /*steady_only=*/true);
    const graph::JobGraph& large = whole.list.at(0).graph;
    const graph::JobGraph& small = joined.list.at(0).graph;
    ASSERT_TRUE(small.has_joined_ops() && !large.has_joined_ops());
    for (int host = 0; host < kHosts; ++host)
      EXPECT_LT(small.hosts()[host].nodes.size() * 3, large.hosts()[host].nodes.size());

    std::mt19937 random(seed);
    const auto predict = [&](JobFacts& job, Fix fix) {
      job.fix = &fix;
      if (seed % 2 == 0) job.RemoveHostWork(Activity::kInput);
      return job.graph.Predict(fix.change);
    };
    Fix fix{.change = {std::vector<graph::HostChange>(kHosts)}};
    for (graph::HostChange& host : fix.change.hosts) {
      for (double& factor : host.by_cycle.emplace_back())
        factor = std::uniform_real_distribution(0.0, 3.0)(random);
    }
    EXPECT_EQ(small.Predict({}), large.Predict({}));
    EXPECT_NEAR(predict(joined.list[0], fix), predict(whole.list[0], fix), 1e-6);
    EXPECT_GT(std::abs(predict(whole.list[0], fix) - large.Predict({})), 0.01);
  }
}

TEST(JoinedOps, LeaveAFixOfSomeOpsWithItsMeasuredCost) {
  for (const size_t nodes : {SIZE_MAX, size_t{1}}) {
    Evidence evidence = JobWithin(nodes, 0);
    Jobs jobs(evidence, /*steady_only=*/true);
    Caveats caveats;
    const std::array<std::string, 1> code{"unfused-ops"};
    const Judgement judgement = Judge(std::move(jobs.list.at(0)), {}, caveats, code);
    const auto finding = std::ranges::find(judgement.job.findings, code[0], &Finding::code);
    ASSERT_NE(finding, judgement.job.findings.end());
    EXPECT_EQ(finding->replayed, nodes == SIZE_MAX);
    // A step has 20 reshapes, which take 0.055 ms on average.
    EXPECT_NEAR(finding->cost, 1.1, 0.3);
  }
}

TEST(JoinedOps, AreNotMadeWhereOpsGoByName) {
  for (const HostFacts& host : JobWithin(1, 0, /*names=*/true).facts)
    EXPECT_FALSE(host.graph.ops_joined);
}

}  // namespace
}  // namespace stepscope::diagnosis

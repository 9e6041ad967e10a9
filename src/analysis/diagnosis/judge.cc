#include "analysis/diagnosis/judge.h"

#include <algorithm>

#include "analysis/common/rows.h"
#include "base/parallel.h"

namespace stepscope::diagnosis {

// Each rule is defined in its own file in rules/.
// NOLINTBEGIN(readability-redundant-declaration): clang-tidy reads several files as one.
using RuleFunction = Doubt(JobFacts&);
RuleFunction FindRecompile, FindPipelineBubble, FindSlowLink, FindStraggler, FindInputBound,
    FindSlowStep, FindHostSync, FindPythonTracer, FindHostGap, FindExposedCommunication,
    FindLaunchBound, FindUnfusedOps, FindCopyBound, FindLowUtilization, FindMemoryPressure,
    FindPrefillStall, FindGraphPadding, FindThrottling;
// NOLINTEND(readability-redundant-declaration)

namespace {

struct Rule {
  std::string_view code;
  RuleFunction* find;
  bool costs_time = true;
  // A rule for few jobs is not listed among the checks of the others.
  bool (*applies)(const HostFacts&) = nullptr;
};

bool IsServer(const HostFacts& host) { return host.engine != Engine::kNone; }

bool RecordsThrottling(const HostFacts& host) {
  return std::ranges::any_of(host.cycles, [](const Cycle& cycle) {
    return std::ranges::any_of(cycle.devices,
                               [](auto& each) { return each.throttled.has_value(); });
  });
}

// Rules run in this order, so an earlier rule claims time before a later one can.
constexpr auto kRules =
    std::to_array<Rule>({{"recompile", FindRecompile},
                         {"throttling", FindThrottling, /*costs_time=*/true, RecordsThrottling},
                         {"pipeline-bubble", FindPipelineBubble},
                         {"slow-link", FindSlowLink},
                         {"straggler", FindStraggler},
                         {"input-bound", FindInputBound},
                         {"slow-step", FindSlowStep},
                         {"host-sync", FindHostSync},
                         {"python-tracer", FindPythonTracer},
                         {"host-gap", FindHostGap},
                         {"exposed-communication", FindExposedCommunication},
                         {"launch-bound", FindLaunchBound},
                         {"prefill-stall", FindPrefillStall, /*costs_time=*/false, IsServer},
                         {"graph-padding", FindGraphPadding, /*costs_time=*/true, IsServer},
                         {"unfused-ops", FindUnfusedOps},
                         {"copy-bound", FindCopyBound},
                         {"low-utilization", FindLowUtilization},
                         {"memory-pressure", FindMemoryPressure, /*costs_time=*/false}});

// The graph has only the first cycles. It speaks for the rest if its cycles have at least this
// share of the claimed time of the mean cycle.
constexpr double kRepresentedShare = 0.5;

void ReplayFixes(JobFacts& job, const graph::Change& base) {
  const double before = job.graph.Predict(base);
  ParallelFor(job.findings.size(), [&](size_t i) {
    Finding& finding = job.findings[i];
    const Fix& fix = finding.fix;
    if (fix.change.hosts.empty() || fix.claimed_in_graph < kRepresentedShare * fix.claimed) return;
    if (fix.speeds_up_ops && job.graph.has_joined_ops()) return;
    graph::Change change = base;
    AddChange(change, fix.change);
    const double scale = fix.claimed_in_graph > 0 ? fix.claimed / fix.claimed_in_graph : 1;
    finding.cost = std::clamp((before - job.graph.Predict(change)) * scale, 0.0, job.mean_cycle);
    finding.replayed = true;
  });
}

}  // namespace

std::vector<std::string_view> FixableCodes() {
  std::vector<std::string_view> codes;
  for (const Rule& rule : kRules) {
    if (rule.costs_time) codes.push_back(rule.code);
  }
  return codes;
}

void AddChange(graph::Change& sum, const graph::Change& more) {
  for (size_t part = 0; part < sum.by_part.size(); ++part) sum.by_part[part] *= more.by_part[part];
  sum.launching *= more.launching;
  sum.skips_reads |= more.skips_reads;
  sum.frees_pairs |= more.frees_pairs;
  sum.hosts.resize(std::max(sum.hosts.size(), more.hosts.size()));
  for (size_t host = 0; host < more.hosts.size(); ++host) {
    auto& [by_task, by_cycle, by_arrival] = sum.hosts[host];
    const graph::HostChange& added = more.hosts[host];
    by_task.resize(std::max(by_task.size(), added.by_task.size()), 1);
    for (size_t i = 0; i < added.by_task.size(); ++i) by_task[i] *= added.by_task[i];
    by_cycle.resize(std::max(by_cycle.size(), added.by_cycle.size()));
    for (size_t i = 0; i < added.by_cycle.size(); ++i) {
      for (size_t part = 0; part < kParts; ++part)
        by_cycle[i][part] = std::max(0.0, by_cycle[i][part] + added.by_cycle[i][part] - 1);
    }
    for (const auto& [arrival, factor] : added.by_arrival)
      by_arrival.try_emplace(arrival, 1).first.value() *= factor;
  }
}

Judgement Judge(JobFacts facts, const std::vector<UnprofiledSteps>& unprofiled, Caveats& caveats,
                std::span<const std::string> wanted) {
  Judgement judgement{std::move(facts)};
  JobFacts& job = judgement.job;
  Fix without_profiler{.change = {std::vector<graph::HostChange>(job.hosts.size())}};
  job.fix = &without_profiler;
  judgement.profiler = DiscountProfiler(job, unprofiled, caveats);
  std::vector<Doubt> doubts;
  std::vector<Rule> rules(kRules.begin(), kRules.end());
  std::erase_if(rules, [&](const Rule& rule) {
    return rule.applies != nullptr && std::ranges::none_of(job.hosts, rule.applies);
  });
  for (const auto& [code, find, costs_time, applies] : rules) {
    const size_t before = job.findings.size();
    job.fix = nullptr;
    job.notable_share = std::ranges::count(wanted, code) > 0 ? 0 : kNotableShare;
    doubts.push_back(costs_time && job.hosts.empty()
                         ? Doubt{"the capture has no steady step with device work"}
                         : find(job));
    for (size_t i = before; i < job.findings.size(); ++i) {
      Finding& finding = job.findings[i];
      if (finding.code.empty()) finding.code = code;
      finding.cost = finding.measured;
    }
  }
  job.fix = nullptr;

  if (job.graph.is_complete() && job.graph.MeasuredCycle() > 0)
    judgement.replay_error = job.graph.Predict({}) / job.graph.MeasuredCycle() - 1;
  if (judgement.can_replay() && !job.findings.empty()) ReplayFixes(job, without_profiler.change);
  // A small loss that something else would hide at once is not worth the reader's attention.
  std::erase_if(job.findings, [&](const Finding& finding) {
    return finding.cost < finding.measured / 2 && finding.code != "graph-padding" &&
           !job.IsHigh(finding.measured) && finding.cost < job.mean_cycle * kNotableShare &&
           wanted.empty();
  });
  SortLargestFirst(job.findings, &Finding::cost);

  for (size_t i = 0; i < rules.size(); ++i) {
    const bool found = std::ranges::count(job.findings, rules[i].code, &Finding::code) > 0;
    const auto& [reason, unsure] = doubts[i];
    const std::string_view doubt = unsure ? "unsure" : "unchecked";
    judgement.checks.push_back(
        {rules[i].code, found ? "found" : (reason.empty() ? "clear" : doubt), found ? "" : reason});
  }
  return judgement;
}

}  // namespace stepscope::diagnosis

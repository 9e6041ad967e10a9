#include "analysis/what_if/levers.h"

#include <map>
#include <set>

#include "analysis/common/names.h"
#include "analysis/what_if/selector.h"
#include "base/parallel.h"
#include "graph/critical_path.h"

namespace stepscope {
namespace {

constexpr size_t kTriedOfEachKind = 4;
constexpr int kDeepestRange = 32;     // How far up an annotation is looked for.
constexpr double kLeastGain = 0.005;  // As a share of the cycle.

using Times = std::map<std::string, PicoSum>;

std::vector<std::string> Longest(const Times& times) {
  std::vector<std::pair<std::string, PicoSum>> all(times.begin(), times.end());
  SortLargestFirst(all, [](const auto& entry) { return entry.second; });
  all.resize(std::min(all.size(), kTriedOfEachKind));
  return Collect(all, [](const auto& entry) { return entry.first; });
}

// Only what is on the critical path can shorten the step by itself.
void AddScales(const graph::JobGraph& job, std::vector<Lever>& levers) {
  std::map<std::pair<uint32_t, graph::TaskId>, PicoSum> by_task;
  for (const std::vector<graph::Link>& path : FindCriticalPaths(job)) {
    for (const graph::Link& link : path) {
      if (!link.is_latency)
        by_task[{link.ref.host, job.hosts()[link.ref.host].nodes[link.ref.node].task}] +=
            link.time.duration();
    }
  }
  Times ops;
  RepeatedScopes scopes;
  Times ranges;
  for (const auto& [key, time] : by_task) {
    const graph::HostGraph& host = job.hosts()[key.first];
    const graph::Task& task = host.tasks[key.second];
    if (task.op != 0) ops[ShortName(host.texts[task.op])] += time;
    if (task.scope != 0) scopes.Add(host.texts[task.scope], ToMs(time));
    if (!task.on_host || task.op != 0) continue;
    const graph::Task* range = &task;
    for (int depth = 0; depth < kDeepestRange && !range->is_annotation && range->parent != kNone;
         ++depth)
      range = &host.tasks[range->parent];
    if (range->is_annotation) ranges[host.texts[range->name]] += time;
  }
  for (const std::string& name : Longest(ops))
    levers.push_back({"", "scale", Scale::Of("op", name, 0.5), "This op is twice as fast."});
  std::vector<RepeatedScopes::Entry> globs = scopes.LongestFirst();
  globs.resize(std::min(globs.size(), kTriedOfEachKind));
  for (const auto& [glob, time] : globs)
    levers.push_back({"", "scale", fmt::format("scope:{}=0.5", glob),
                      "The ops of this scope are twice as fast."});
  for (const std::string& name : Longest(ranges))
    levers.push_back(
        {"", "scale", Scale::Of("range", name, 0.5), "The host is twice as fast in this range."});
  levers.push_back({"", "scale", "class:compute=0.5", "All compute is twice as fast."});
  levers.push_back(
      {"", "scale", "class:communication=0", "Transfers between devices take no time."});
  levers.push_back({"", "scale", "class:copy=0", "Copies take no time."});
}

}  // namespace

std::vector<const diagnosis::Finding*> FixedBy(const diagnosis::JobFacts& job,
                                               std::string_view code) {
  // The fix of a finding that `diagnose` lists must gain what is listed, and no more.
  const bool is_listed = std::ranges::any_of(job.findings, [&](const diagnosis::Finding& finding) {
    return finding.code == code && finding.measured >= job.mean_cycle * diagnosis::kNotableShare;
  });
  std::vector<const diagnosis::Finding*> fixed;
  for (const diagnosis::Finding& finding : job.findings) {
    if (finding.code == code || (!is_listed && finding.code_of_cause == code))
      fixed.push_back(&finding);
  }
  return fixed;
}

std::vector<Lever> FindLevers(const diagnosis::JobFacts& job) {
  std::vector<Lever> levers;
  std::set<std::string_view> codes;
  for (const diagnosis::Finding& finding : job.findings) {
    if (codes.insert(finding.code).second)
      levers.push_back({"", "fix", std::string(finding.code),
                        fmt::format("The finding about {} is fixed.", ShortName(finding.subject))});
  }
  AddScales(job.graph, levers);
  const double unchanged = job.graph.Predict({});
  ParallelFor(levers.size(), [&](size_t i) {
    Lever& lever = levers[i];
    graph::Change change;
    if (lever.option == "fix") {
      for (const diagnosis::Finding* finding : FixedBy(job, lever.value))
        diagnosis::AddChange(change, finding->fix.change);
    } else {
      Scale(lever.value).AddTo(change, job.graph);
    }
    lever.kind = job.kind;
    lever.predicted = job.graph.Predict(change);
    lever.gain = unchanged - lever.predicted;
  });
  std::erase_if(levers, [&](const Lever& lever) { return lever.gain <= kLeastGain * unchanged; });
  SortLargestFirst(levers, &Lever::gain);
  return levers;
}

}  // namespace stepscope

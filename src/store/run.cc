#include "store/run.h"

#include <fmt/format.h>

#include <algorithm>

#include "analysis/diagnosis/verdict.h"
#include "base/error.h"
#include "base/parallel.h"
#include "runs/unprofiled.h"
#include "sql/query.h"
#include "store/cache.h"
#include "store/cluster.h"
#include "store/hosts.h"

namespace stepscope {
namespace {

void CheckOptions(const Analysis& analysis, const Request& request) {
  for (const auto& option : request.options) {
    const auto spec = std::find_if(analysis.options.begin(), analysis.options.end(),
                                   [&](const OptionSpec& s) { return s.name == option.first; });
    if (spec == analysis.options.end()) {
      throw UsageError(fmt::format("{} has no option --{}", analysis.name, option.first));
    }
  }
  CheckChoices(request.options, analysis.options);
  request.Count("top");
  if (analysis.start != nullptr) {
    analysis.start(request);
  } else if (request.Text("query").empty() || !request.ray_address.empty()) {
    throw UsageError("sql takes a PATH and a QUERY, and runs on this machine alone");
  }
}

std::vector<UnprofiledSteps> FindUnprofiled(const Analysis& analysis, const Capture& capture) {
  if (std::ranges::count(analysis.tables, diagnosis::FindingsSpec()) == 0) return {};
  std::vector<UnprofiledSteps> all;
  for (const runs::StepsAround& steps : runs::FindStepsAround(capture.name)) {
    all.push_back({steps.kind, steps.captured, steps.count, steps.usual_seconds * 1e3,
                   steps.slow_seconds * 1e3});
  }
  return all;
}

Caveats Reduce(const Analysis& analysis, const Request& request, const Capture& capture,
               Reduction& reduction, Progress& progress, Uncached& uncached) {
  const auto summarize = [&](const Hosts& hosts) {
    std::vector<std::function<void()>> merges(hosts.size());
    ParallelFor(hosts.size(), [&](size_t i) { merges[i] = reduction.Summarize(*hosts[i]); });
    for (const auto& merge : merges) merge();
  };
  if (!request.ray_address.empty())
    return ReduceOnCluster(analysis, request, capture, reduction, progress);
  const Reading reading{analysis.reads_arguments, request.use_cache,
                        analysis.gpu_events_suffice(request)};
  if (capture.hosts.empty()) return ReadBatches(capture, reading, progress, summarize, &uncached);
  summarize(capture.hosts);
  return capture.caveats;
}

Result Answer(const Analysis& analysis, const Request& request,
              const std::vector<Capture>& captures, Progress& progress) {
  for (const Capture& capture : captures) {
    for (const HostFile& file : capture.files) progress.total += file.size;
  }
  const std::unique_ptr<Reduction> reduction = analysis.start(request);
  Result result{.analysis = analysis.name};
  Uncached uncached;
  for (size_t i = 0; i < captures.size(); ++i) {
    if (i > 0) reduction->NextCapture();
    const Caveats caveats = Reduce(analysis, request, captures[i], *reduction, progress, uncached);
    const std::string side = i == 0 ? "Before: " : "After: ";
    for (const Caveat& caveat : caveats.list())
      result.caveats.Add(caveat.code, analysis.compares ? side + caveat.message : caveat.message,
                         caveat.count);
  }
  reduction->Finish(result);
  for (Table& table : result.tables) {
    if (!table.spec().indivisible) table.KeepFirst(request.Count("top").value_or(SIZE_MAX));
  }
  uncached.StartWriting();
  return result;
}

// Hosts are read only if the query has a table that needs them all at once.
Result AnswerQuery(const Request& request, Capture capture, Progress& progress) {
  const auto load = [&] {
    if (capture.hosts.empty()) capture = LoadCapture(capture, request.use_cache, progress);
    return std::pair(capture.hosts, capture.caveats);
  };
  const auto run = [&](const Analysis& analysis, Request inner) {
    inner.use_cache = request.use_cache;
    return RunAnalysis(
        analysis, std::move(inner), [&] { return std::vector{capture}; }, progress);
  };
  return sql::Answer(request, {load, run});
}

}  // namespace

Capture LoadCapture(Capture capture, bool use_cache, Progress& progress) {
  for (const HostFile& file : capture.files) progress.total += file.size;
  Hosts all;
  capture.caveats = ReadBatches(capture, {true, use_cache}, progress, [&](const Hosts& hosts) {
    all.insert(all.end(), hosts.begin(), hosts.end());
  });
  capture.hosts = std::move(all);
  return capture;
}

std::vector<Capture> FindCaptures(const Analysis& analysis, const std::vector<std::string>& paths) {
  if (!analysis.compares) return {FindCapture(paths)};
  if (paths.size() != 2)
    throw UsageError(fmt::format("{} takes two paths, BEFORE and AFTER", analysis.name));
  return {FindCapture({paths[0]}), FindCapture({paths[1]})};
}

Result RunAnalysis(const Analysis& analysis, Request request,
                   const std::function<std::vector<Capture>()>& find_captures, Progress& progress) {
  CheckOptions(analysis, request);
  const std::vector<Capture> captures = find_captures();
  request.capture = captures[0].name;
  if (analysis.start == nullptr) return AnswerQuery(request, captures[0], progress);
  request.unprofiled = FindUnprofiled(analysis, captures[0]);
  const std::string key = AnswerKey(analysis, request, captures);
  if (std::optional<Result> known = CachedAnswer(key, analysis)) return std::move(*known);
  Result result = Answer(analysis, request, captures, progress);
  CacheAnswer(key, result);
  return result;
}

}  // namespace stepscope

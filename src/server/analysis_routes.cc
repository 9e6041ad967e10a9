#include <fmt/core.h>

#include "base/text.h"
#include "server/catalog.h"
#include "server/child_process.h"
#include "server/routes.h"
#include "sql/query.h"
#include "store/run.h"
#include "table/data_writers.h"

namespace stepscope::server {
namespace {

Request OptionsOf(const Analysis& analysis, const HttpRequest& http) {
  Request request;
  for (const auto& [name, value] : http.parameters) {
    if (IsAnyOf(name, {"path", "token"})) continue;
    if (analysis.compares && IsAnyOf(name, {"before", "after"})) continue;
    request.options[name] = value;
  }
  for (const OptionSpec& spec : analysis.options) {
    const auto flag = request.options.find(spec.name);
    if (!spec.value_name.empty() || flag == request.options.end()) continue;
    if (IsAnyOf(flag->second, {"0", "false"})) request.options.erase(flag);
  }
  // It has a row for each event, so it must stop before it has made them all.
  if (analysis.name == "events" && request.Count("top").value_or(SIZE_MAX) > kMostRows)
    request.options["top"] = std::to_string(kMostRows + 1);
  return request;
}

std::string Run(const Analysis& analysis, const Request& request,
                const std::function<std::vector<Capture>()>& load) {
  Progress unwatched;
  const Result result = RunAnalysis(analysis, request, load, unwatched);
  for (const Table& table : result.tables) {
    if (table.rows() <= kMostRows) continue;
    throw Error(
        fmt::format("the table {} has more than {} rows; add top=N, or use the command line",
                    table.spec().name, kMostRows));
  }
  return ToJson(result);
}

// SQLite can be interrupted only between rows, and its limit on memory is the whole process's.
std::string RunQuery(const Analysis& analysis, const Request& request,
                     const std::shared_ptr<OpenCapture>& capture, Job& job) {
  const Capture& loaded = capture->Loaded();
  const auto work = [&] { return Run(analysis, request, [&] { return std::vector{loaded}; }); };
  std::optional<std::string> answer = AnswerInChild(work, sql::kLongestQuery, job);
  if (!answer) sql::FailForTime();
  return *std::move(answer);
}

HttpReply Compare(const Analysis& analysis, const Call& call) {
  std::vector<std::string> paths = call.request.All("before");
  for (const std::string_view name : {"path", "after"}) {
    for (const std::string& path : call.request.All(name)) paths.push_back(path);
  }
  if (paths.size() != 2)
    throw UsageError(fmt::format("{} takes two paths: path=BEFORE&path=AFTER", analysis.name));
  const auto sides = call.OpenEach({{paths[0]}, {paths[1]}});
  return {Run(analysis, OptionsOf(analysis, call.request), [&] {
    return std::vector{sides[0]->Loaded(), sides[1]->Loaded()};
  })};
}

HttpReply Analyze(const Analysis& analysis, const Call& call) {
  const Request request = OptionsOf(analysis, call.request);
  std::string question(analysis.name);
  for (const auto& [name, value] : request.options) question += Json::Array({name, value}).text();
  const std::shared_ptr<OpenCapture> capture = call.Open();
  return {capture->Remembered(question, [&] {
    return analysis.name == "sql"
               ? RunQuery(analysis, request, capture, call.job)
               : Run(analysis, request, [&] { return std::vector{capture->Loaded()}; });
  })};
}

}  // namespace

std::vector<Route> AnalysisRoutes() {
  std::vector<Route> routes{
      {"analyses", [](const Call&) { return HttpReply{CatalogJson().text()}; }}};
  for (const Analysis& analysis : Analyses()) {
    routes.push_back({std::string(analysis.name), [&analysis](const Call& call) {
                        return analysis.compares ? Compare(analysis, call)
                                                 : Analyze(analysis, call);
                      }});
  }
  return routes;
}

}  // namespace stepscope::server

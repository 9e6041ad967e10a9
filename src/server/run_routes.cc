// Reading runs. Each route answers as `stepscope runs` does.

#include <algorithm>
#include <set>

#include "server/run_replies.h"
#include "store/runs.h"

namespace stepscope::server {
namespace {

std::optional<int64_t> Optional(const Call& call, std::string_view name, int64_t least,
                                int64_t most = INT32_MAX) {
  if (call.request.Text(name).empty()) return std::nullopt;
  return call.request.Integer(name, least, most);
}

std::string RunOf(const Call& call) { return ResolveRun(call.roots, call.request.Text("path")); }

// One folder that cannot be read must not hide the runs of the others.
std::vector<Result> ListEach(const Call& call, Caveats& caveats) {
  const std::string under = call.request.Text("path");
  const std::vector<std::string> folders =
      under.empty() ? call.roots.Folders() : std::vector{call.roots.Resolve(under)};
  std::vector<Result> lists;
  for (const std::string& folder : folders) {
    try {
      lists.push_back(ListRuns(folder, call.request.Text("group")));
      caveats.Add(lists.back().caveats);
    } catch (const Error& error) {
      if (folders.size() == 1) throw;
      caveats.Add("root-unreadable", std::string(error.what()) + ". Its runs are left out.");
    }
  }
  return lists;
}

HttpReply List(const Call& call) {
  AcceptOnly(call.request, {"path", "group"});
  static const TableSpec kNoRuns{"runs", "One row for each run, newest first.", {}};
  Result all{"runs list"};
  const std::vector<Result> lists = ListEach(call, all.caveats);
  std::vector<std::pair<const Table*, size_t>> rows;
  std::set<std::string> seen;
  for (const Result& list : lists) {
    const Table& table = list.tables[0];
    for (size_t row = 0; row < table.rows(); ++row) {
      const std::string path(table.Get<std::string_view>(row, "path"));
      if (!call.roots.Holds(path + "/run.json") || !call.roots.Holds(path + "/processes")) {
        all.caveats.Add("run-outside", "A run that links out of the served paths is left out.");
      } else if (lists.size() == 1 || seen.insert(RealPath(path)).second) {
        rows.emplace_back(&table, row);
      }
    }
  }
  const auto created = [](const auto& row) {
    return row.first->template Get<std::string_view>(row.second, "created");
  };
  if (lists.size() > 1) {
    std::stable_sort(rows.begin(), rows.end(),
                     [&](const auto& a, const auto& b) { return created(a) > created(b); });
  }
  Table& merged = all.tables.emplace_back(lists.empty() ? kNoRuns : lists[0].tables[0].spec());
  for (const auto& row : rows)
    merged.AddRow([&](size_t column) { return row.first->At(row.second, column); });
  return ResultReply(call, all);
}

HttpReply Show(const Call& call) {
  AcceptOnly(call.request, {"path", "process"});
  return ResultReply(call, ShowRun(RunOf(call), Optional(call, "process", 0)));
}

HttpReply Captures(const Call& call) {
  AcceptOnly(call.request, {"path"});
  return ResultReply(call, ListRunCaptures(RunOf(call)));
}

HttpReply Metrics(const Call& call) {
  AcceptOnly(call.request,
             {"path", "name", "process", "kind", "first_step", "last_step", "points"});
  const MetricQuery query{.names = call.request.All("name"),
                          .process = Optional(call, "process", 0),
                          .kind = call.request.Text("kind"),
                          .first_step = Optional(call, "first_step", 0, INT64_MAX),
                          .last_step = Optional(call, "last_step", 0, INT64_MAX),
                          .points = Optional(call, "points", 5)};
  const RunMetrics metrics = ReadRunMetrics(RunOf(call), query);
  CheckRows("metrics", metrics.rows);
  return ResultReply(call, {"runs metrics", {metrics.whole()}, metrics.caveats});
}

HttpReply Diff(const Call& call) {
  AcceptOnly(call.request, {"path", "all"});
  std::vector<std::string> paths = call.request.All("path");
  for (std::string& path : paths) path = ResolveRun(call.roots, path);
  return ResultReply(call, CompareRuns(paths, call.request.Integer("all", 0, 1, 0) == 1));
}

}  // namespace

std::vector<Route> RunRoutes() {
  return {{"runs", List},
          {"runs/show", Show},
          {"runs/captures", Captures},
          {"runs/metrics", Metrics},
          {"runs/diff", Diff}};
}

}  // namespace stepscope::server

#include "server/routes.h"

#include <fmt/core.h>

#include "table/data_writers.h"

namespace stepscope::server {

std::vector<std::string> Call::Paths() const {
  std::vector<std::string> paths = request.All("path");
  if (paths.empty()) paths.emplace_back();
  for (std::string& path : paths) path = roots.Resolve(path);
  return paths;
}

HttpReply Call::Run(const Command& command, Request asked) const {
  asked.use_cache = use_cache;
  asked.limited = true;
  const Result result = store.Run(command, asked, job.progress());
  for (const Table& table : result.tables) {
    if (table.rows() <= kMostServedRows) continue;
    throw Error(
        fmt::format("the table {} has more than {} rows; add top=N, or use the command line",
                    table.spec().name, kMostServedRows));
  }
  return {ToJson(result, request.Integer("describe", 0, 1, 0) == 1)};
}

const std::vector<Route>& Routes() {
  static const std::vector<Route> kRoutes = [] {
    std::vector<Route> all;
    for (const std::vector<Route>& group :
         {CaptureRoutes(), CapturingRoutes(), TimelineRoutes(), CommandRoutes()})
      all.insert(all.end(), group.begin(), group.end());
    return all;
  }();
  return kRoutes;
}

}  // namespace stepscope::server

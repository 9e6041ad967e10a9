#include "server/routes.h"

namespace stepscope::server {

std::shared_ptr<OpenCapture> Call::Open(std::vector<std::string> paths) const {
  if (paths.empty()) paths.emplace_back();
  for (std::string& path : paths) path = roots.Resolve(path);
  std::shared_ptr<OpenCapture> capture = store.Open(paths);
  job.Follow({capture, &capture->progress()});
  return capture;
}

const std::vector<Route>& Routes() {
  static const std::vector<Route> kRoutes = [] {
    std::vector<Route> all;
    for (const std::vector<Route>& group :
         {CaptureRoutes(), CapturingRoutes(), RunRoutes(), TimelineRoutes(), AnalysisRoutes()})
      all.insert(all.end(), group.begin(), group.end());
    return all;
  }();
  return kRoutes;
}

}  // namespace stepscope::server

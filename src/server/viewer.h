#pragma once

#include "server/access.h"
#include "server/routes.h"

namespace stepscope::server {

struct ViewerSettings {
  Access access;
  std::string path_prefix;  // Empty, or with a slash before it and none after.
  size_t memory_bytes = 0;
  std::chrono::milliseconds time_limit{};
  bool use_cache = true;
  Capturing capturing;
  std::string source_folder;  // Where `source` looks, unless a request names a served folder.
};

// Turns requests into replies: the page, and the routes under /api/.
class Viewer {
 public:
  Viewer(Roots roots, ViewerSettings settings);

  // Safe from any thread, and does not throw.
  HttpReply Answer(const HttpRequest& request);
  // If there is only one capture, starts to read it while the browser starts.
  void Preload();

 private:
  HttpReply Dispatch(const HttpRequest& request);
  HttpReply RunRoute(const Route& route, const HttpRequest& request);

  const Roots roots_;
  const ViewerSettings settings_;
  CaptureStore store_;
  Jobs jobs_;
};

}  // namespace stepscope::server

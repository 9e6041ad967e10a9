#pragma once

#include "server/jobs.h"
#include "server/roots.h"
#include "store/capture_store.h"

namespace stepscope::server {

// What the capture button may do.
struct Capturing {
  bool enabled = true;
  std::vector<std::string> hosts;  // The only profiler servers that may be called.
  std::string output;              // The served folder that takes their captures.
};

// What a route works with. It has passed the checks of access, and runs on a thread of its own.
struct Call {
  const HttpRequest& request;
  const Roots& roots;
  const Capturing& capturing;
  CaptureStore& store;
  bool use_cache;
  Job& job;
  std::string_view source_folder;

  // The parameters named `path`, or else the first root. Throws Refusal for one outside the roots.
  std::vector<std::string> Paths() const;
  // The capture at those paths. This may wait for other requests to end.
  std::shared_ptr<OpenCapture> Open() const { return store.Open({Paths()})[0]; }
  // Runs the command within a server's limits, and replies with the command line's JSON.
  HttpReply Run(const Command& command, Request asked) const;
};

// Answers /api/NAME. Errors are thrown: UsageError is 400, Refusal its own status, Error 422.
struct Route {
  std::string name;
  std::function<HttpReply(const Call&)> answer;
  // A GET is cancelled when its client has gone. A POST changes something, and goes on.
  std::string_view method = "GET";
};

const std::vector<Route>& Routes();

std::vector<Route> CommandRoutes();
std::vector<Route> CaptureRoutes();
std::vector<Route> CapturingRoutes();
std::vector<Route> TimelineRoutes();
// The commands that the server offers, with their options and tables, as JSON.
std::string CatalogJson();
// Names the analyses that have nothing to show for a capture, given a way to run one on it.
std::string ContentsJson(const std::function<Result(const Command&, const Options&)>& run);
std::string TileBytes(const timeline::Timeline& timeline, const HttpRequest& request);

}  // namespace stepscope::server

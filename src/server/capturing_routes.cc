// The capture button: the only routes that write, or that reach another machine.

#include <fmt/core.h>

#include <algorithm>

#include "base/text.h"
#include "server/json.h"
#include "server/run_replies.h"
#include "store/runs.h"

namespace stepscope::server {
namespace {

constexpr int64_t kMostSteps = 10'000;
constexpr double kMostSeconds = 600;

// A capture goes on when the tab that asked for it closes.
const std::atomic<bool> kNeverCancelled = false;

void RequireEnabled(const Call& call) {
  if (!call.capturing.enabled)
    throw Refusal(kForbidden, "capturing is off, as this server was started with --no-capture");
}

std::optional<double> SecondsOf(const HttpRequest& request) {
  const std::string text = request.Text("seconds");
  if (text.empty()) return std::nullopt;
  const double seconds = ParseNumber<double>(text).value_or(0);
  if (seconds >= 1e-3 && seconds <= kMostSeconds) return seconds;
  throw UsageError(
      fmt::format("seconds takes a number from 0.001 to {}, not '{}'", kMostSeconds, text));
}

HttpReply Describe(const Call& call) {
  const Capturing& capturing = call.capturing;
  const Json hosts = Json::Array(capturing.hosts, [](const std::string& host) { return host; });
  return {
      Json::Object({{"enabled", capturing.enabled}, {"hosts", hosts}, {"output", capturing.output}})
          .text()};
}

HttpReply FromRun(const Call& call) {
  RequireEnabled(call);
  AcceptOnly(call.request, {"path", "steps", "seconds", "id"});
  CaptureRequest request{.seconds = SecondsOf(call.request)};
  if (!call.request.Text("steps").empty())
    request.steps = call.request.Integer("steps", 1, kMostSteps);
  if (request.steps && request.seconds) throw UsageError("give steps or seconds, not both");
  request.timeout_seconds += request.seconds.value_or(0);
  const std::string run = ResolveRun(call.roots, call.request.Text("path"));
  call.roots.Require(run + "/requests");
  return ResultReply(call, CaptureFromRun(run, request, kNeverCancelled));
}

HttpReply FromHosts(const Call& call) {
  RequireEnabled(call);
  AcceptOnly(call.request, {"host", "seconds", "id"});
  const std::vector<std::string>& listed = call.capturing.hosts;
  if (listed.empty())
    throw Refusal(kForbidden, "this server may call no host; list them with --capture-hosts");
  RemoteRequest request{.hosts = call.request.All("host"), .output = call.capturing.output};
  for (const std::string& host : request.hosts) {
    if (std::count(listed.begin(), listed.end(), host) == 0)
      throw Refusal(kForbidden, host + ": is not among this server's --capture-hosts");
  }
  if (request.hosts.empty()) request.hosts = listed;
  request.seconds = SecondsOf(call.request).value_or(request.seconds);
  call.roots.Require(request.output + "/plugins/profile");
  return ResultReply(call, CaptureFromHosts(request, kNeverCancelled));
}

}  // namespace

std::vector<Route> CapturingRoutes() {
  return {{"capture", Describe},
          {"capture/run", FromRun, "POST"},
          {"capture/hosts", FromHosts, "POST"}};
}

}  // namespace stepscope::server

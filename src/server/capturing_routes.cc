// The capture button: the only routes that write, or that reach another machine. They offer a small
// part of the command `capture`, since the server decides where it may call and write.

#include <fmt/format.h>

#include <algorithm>

#include "base/text.h"
#include "server/routes.h"
#include "store/commands.h"
#include "table/json.h"

namespace stepscope::server {
namespace {

constexpr int64_t kMostSteps = 10'000;
constexpr double kMostSeconds = 600;

// Refuses parameters other than those listed, and turns `seconds` into the option --duration.
Request StartRequest(const Call& call, Words parameters) {
  if (!call.capturing.enabled)
    throw Refusal(kForbidden, "capturing is off, as this server was started with --no-capture");
  for (const auto& [name, value] : call.request.parameters) {
    if (IsAnyOf(name, parameters) || IsAnyOf(name, {"token", "describe"})) continue;
    throw UsageError(fmt::format("there is no parameter '{}' here; there are {}", name,
                                 fmt::join(parameters, ", ")));
  }
  const std::string text = call.request.Text("seconds");
  if (text.empty()) return {};
  const double seconds = ParseNumber<double>(text).value_or(0);
  if (seconds >= 1e-3 && seconds <= kMostSeconds) return {.options = {{"duration", text}}};
  throw UsageError(
      fmt::format("seconds takes a number from 0.001 to {}, not '{}'", kMostSeconds, text));
}

HttpReply Describe(const Call& call) {
  const Capturing& capturing = call.capturing;
  return {Dump({{"enabled", capturing.enabled},
                {"hosts", capturing.hosts},
                {"output", OrNull(capturing.output)}})};
}

HttpReply FromRun(const Call& call) {
  Request request = StartRequest(call, {"path", "steps", "seconds", "id"});
  if (!call.request.Text("steps").empty()) {
    if (!request.options.texts().empty()) throw UsageError("give steps or seconds, not both");
    request.options.Add("steps", std::to_string(call.request.Integer("steps", 1, kMostSteps)));
  }
  request.paths = {call.roots.Resolve(call.request.Text("path"))};
  call.roots.RequireRun(request.paths[0]);
  call.roots.Require(request.paths[0] + "/requests");
  return call.Run(*FindCommand(Commands(), "capture"), request);
}

HttpReply FromHosts(const Call& call) {
  Request request = StartRequest(call, {"host", "seconds", "id"});
  const std::vector<std::string>& listed = call.capturing.hosts;
  if (listed.empty())
    throw Refusal(kForbidden, "this server may call no host; list them with --capture-hosts");
  const std::vector<std::string> chosen = call.request.All("host");
  for (const std::string& host : chosen.empty() ? listed : chosen) {
    if (std::ranges::count(listed, host) == 0)
      throw Refusal(kForbidden, host + ": is not among this server's --capture-hosts");
    request.options.Add("hosts", host);
  }
  request.options.Add("output", call.capturing.output);
  call.roots.Require(call.capturing.output + "/plugins/profile");
  return call.Run(*FindCommand(Commands(), "capture"), request);
}

}  // namespace

std::vector<Route> CapturingRoutes() {
  return {{"capture", Describe},
          {"capture/run", FromRun, "POST"},
          {"capture/hosts", FromHosts, "POST"}};
}

}  // namespace stepscope::server

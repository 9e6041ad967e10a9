#include "server/viewer.h"

#include <fmt/core.h>

#include "base/cancellation.h"
#include "base/text.h"
#include "io/gzip.h"
#include "server/built_viewer.h"
#include "table/json.h"

namespace stepscope::server {
namespace {

constexpr std::string_view kHtmlType = "text/html; charset=utf-8";

const Route& FindRoute(std::string_view name, const std::string& method) {
  bool named = false;
  for (const Route& route : Routes()) {
    if (route.name == name && route.method == method) return route;
    named = named || route.name == name;
  }
  if (named) throw Refusal(kWrongMethod, fmt::format("/api/{} does not take {}", name, method));
  throw Refusal(kNotFound,
                fmt::format("there is no route /api/{}; /api/analyses lists the analyses", name));
}

HttpReply StillWorking(Job& job, Status status) {
  const Json body{{"error", "this is still being worked out; ask again"},
                  {"fraction_read", OrNull(job.FractionRead())}};
  return {Dump(body), kJsonType, status, {{"Retry-After", "1"}}};
}

// Compression helps over a slow link, such as an SSH tunnel. It would delay a zoom, so the
// timeline's tiles are sent as they are.
void Compress(HttpReply& reply, const HttpRequest& request) {
  constexpr size_t kWorthCompressing = 256 << 10;
  if (reply.body.size() < kWorthCompressing || reply.body.size() > INT32_MAX ||
      reply.type != kJsonType || !Contains(request.Header("accepted-encodings"), "gzip"))
    return;
  reply.body = Gzipped(reply.body, /*level=*/1);
  reply.headers["Content-Encoding"] = "gzip";
}

}  // namespace

Viewer::Viewer(Roots roots, ViewerSettings settings)
    : roots_(std::move(roots)),
      settings_(std::move(settings)),
      store_({.holding = Holding::kEverything,
              .budget_bytes = settings_.memory_bytes,
              .find = [this](const auto& paths) { return roots_.Find(paths); },
              .may_read =
                  [this](const std::string& path) {
                    return roots_.Holds(path) || (!path.empty() && path == settings_.source_folder);
                  },
              .check_run = [this](const std::string& run) { roots_.RequireRun(run); }}) {}

HttpReply Viewer::Answer(const HttpRequest& request) {
  HttpReply reply;
  try {
    reply = Dispatch(request);
    Compress(reply, request);
  } catch (...) {
    reply = CaughtErrorReply();
    // A person who follows a link gets the page, which holds no data and asks for the token.
    if (reply.status == kUnauthorized && !Contains(request.path, "/api/"))
      reply = {std::string(ViewerPage()), kHtmlType, kUnauthorized};
  }
  reply.headers.insert({{"Cache-Control", "no-store"},
                        {"X-Content-Type-Options", "nosniff"},
                        {"Referrer-Policy", "no-referrer"}});
  return reply;
}

HttpReply Viewer::Dispatch(const HttpRequest& request) {
  settings_.access.Check(request);
  const std::string& prefix = settings_.path_prefix;
  std::string_view path = request.path;
  // Some proxies remove the prefix and some keep it.
  if (path == prefix || path.starts_with(prefix + '/')) path.remove_prefix(prefix.size());
  if (ConsumePrefix(path, "/api/")) return RunRoute(FindRoute(path, request.method), request);
  if (request.method != "GET") throw Refusal(kWrongMethod, "pages take only GET");
  if (path == "/graph-worker.js")
    return {std::string(GraphWorker()), "text/javascript; charset=utf-8"};
  if (!IsAnyOf(path, {"", "/", "/index.html"}))
    throw Refusal(kNotFound, "there is no such page; behind a proxy, see --path-prefix");
  HttpReply page{std::string(ViewerPage()), kHtmlType};
  if (!settings_.access.token.empty()) page.headers["Set-Cookie"] = settings_.access.Cookie();
  return page;
}

HttpReply Viewer::RunRoute(const Route& route, const HttpRequest& request) {
  // A repeated POST joins the first as well, so that asking again takes no second capture.
  const std::string key = request.method + ' ' + route.name + '?' + request.query;
  const std::shared_ptr<Job> job =
      jobs_.StartOrJoin(key, request.Text("path"), [this, &route, request](Job& own) {
        const IsCancelled unwanted = [&] {
          return route.method == "GET" && own.GiveUpIfUnwanted();
        };
        const CancellationScope scope(&unwanted);
        return route.answer({request, roots_, settings_.capturing, store_, settings_.use_cache, own,
                             settings_.source_folder});
      });
  // The viewer sends this header (RFC 7240), so that it can show progress between its tries.
  const bool polls = Contains(request.Header("prefer"), "respond-async");
  std::optional<HttpReply> reply = job->Await(
      polls ? std::chrono::milliseconds(400) : settings_.time_limit, request.client_has_gone);
  if (!reply) return StillWorking(*job, polls ? kAccepted : kBusy);
  // A page that was reloaded may not have seen the reply to its capture, and asks again by its id.
  if (route.method == "GET" || request.Text("id").empty()) jobs_.Forget(key, *job);
  return *std::move(reply);
}

void Viewer::Preload() {
  jobs_.StartOrJoin("preload", "", [this](Job& job) {
    const std::vector<std::string> roots = roots_.paths();
    const std::vector<std::string> captures = roots_.List(roots[0]);
    if (roots.size() == 1 && captures.size() == 1)
      store_.Open({captures})[0]->Timeline(settings_.use_cache, job.progress());
    return HttpReply();
  });
}

}  // namespace stepscope::server

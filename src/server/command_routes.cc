// A route for each command that only reads: /api/ops for `ops`, and /api/runs/show for `runs show`.

#include <algorithm>

#include "base/codec.h"
#include "base/text.h"
#include "runs/unprofiled.h"
#include "server/child_process.h"
#include "server/routes.h"
#include "store/commands.h"
#include "table/json.h"

namespace stepscope::server {
namespace {

std::vector<std::string> PathsOf(const Command& command, const Call& call) {
  if (command.input == InputKind::kRunFolders && call.request.Text("path").empty())
    return call.roots.Folders();
  if (command.input != InputKind::kTwoCaptures) return call.Paths();
  std::vector<std::string> paths;
  for (const std::string_view name : {"before", "path", "after"}) {
    for (const std::string& path : call.request.All(name))
      paths.push_back(call.roots.Resolve(path));
  }
  return paths;
}

Request RequestOf(const Command& command, const Call& call) {
  Request request{.paths = PathsOf(command, call)};
  for (const auto& [name, value] : call.request.parameters) {
    const bool is_path = name == "path" || (command.input == InputKind::kTwoCaptures &&
                                            IsAnyOf(name, {"before", "after"}));
    if (!is_path && !IsAnyOf(name, {"token", "describe"}))
      request.options.AddParameter(name, value, command.options);
  }
  if (!call.source_folder.empty() &&
      std::ranges::count(command.options, "source", &OptionSpec::name) > 0)
    request.options.AddDefaults({{"source", std::string(call.source_folder)}});
  return request;
}

// SQLite can be interrupted only between rows, and its limit on memory is the whole process's. The
// child sees what the server has loaded, but must take none of its locks, so it has its own store.
HttpReply RunInChild(const Command& command, Request request, const Call& call) {
  std::shared_ptr<OpenCapture> capture;
  std::optional<Capture> loaded;
  const auto work = [&] {
    StoreSettings settings = call.store.settings();
    settings.holding = Holding::kNothing;
    settings.find = [&](const CaptureStore::Paths&) {
      if (!loaded) throw Refusal(kOutOfDate, "the capture must be loaded first");
      return *loaded;
    };
    CaptureStore store(settings);
    const Call own{call.request, call.roots, call.capturing, store, call.use_cache, call.job};
    std::string json = own.Run(command, request).body;
    return ChildAnswer{std::move(json), /*may_be_kept=*/!store.has_read_runs()};
  };
  // A query on runs alone needs no capture, so one is loaded only once the child has asked for it.
  bool needs_capture = std::ranges::any_of(
      call.store.Held(), [&](const auto& entry) { return entry.first == request.paths[0]; });
  for (;; needs_capture = true) {
    std::string question;
    if (needs_capture) {
      capture = call.Open();
      request.unprofiled = runs::FindUnprofiledSteps(capture->found().name);
      question = Encode(request.unprofiled, call.request.path, call.request.query);
      if (std::optional<std::string> known = capture->FindAnswer(question))
        return {*std::move(known)};
      loaded = capture->Load({Reads::kArguments, call.use_cache}, call.job.progress());
    }
    try {
      ChildAnswer answer = AnswerInChild(work);
      if (capture && answer.may_be_kept) capture->KeepAnswer(question, answer.json);
      return {std::move(answer.json)};
    } catch (const Refusal& refusal) {
      if (loaded || refusal.status() != kOutOfDate) throw;
    }
  }
}

Route RouteOf(std::string name, const Command& command) {
  std::ranges::replace(name, ' ', '/');
  return {name, [&command](const Call& call) {
            const Request request = RequestOf(command, call);
            return command.runs_user_code ? RunInChild(command, request, call)
                                          : call.Run(command, request);
          }};
}

HttpReply TellContents(const Call& call) {
  const std::shared_ptr<OpenCapture> held = call.Open();
  return {ContentsJson([&](const Command& analysis, const Options& options) {
    return call.store.Run(analysis, {call.Paths(), options, call.use_cache}, call.job.progress());
  })};
}

Json OptionJson(const OptionSpec& option) {
  return {{"name", option.name},
          {"value_name", OrNull(option.value_name)},
          {"type", NameOf(option.type)},
          {"meaning", option.meaning},
          {"choices", option.choices}};
}

}  // namespace

std::string CatalogJson() {
  Json catalog{{"analyses", Json::array()}, {"run_commands", Json::array()}};
  for (const Command& command : Commands()) {
    if (!command.is_query()) continue;
    catalog[command.reads_capture() ? "analyses" : "run_commands"].push_back(
        {{"name", command.name},
         {"summary", command.summary},
         {"compares", command.input == InputKind::kTwoCaptures},
         {"options", JsonArray(command.options, OptionJson)},
         {"tables", TableSpecsJson(command.tables)}});
  }
  return Dump(catalog);
}

std::string ContentsJson(const std::function<Result(const Command&, const Options&)>& run) {
  std::map<std::string_view, bool> has_contents;
  Json empty = Json::array();
  for (const Command& command : Commands()) {
    if (!command.is_query() || command.input != InputKind::kCapture) continue;
    const std::string_view stand_in = command.contents.stand_in;
    const Command& asked = stand_in.empty() ? command : *FindCommand(Commands(), stand_in);
    const auto [known, is_new] = has_contents.try_emplace(asked.name, true);
    try {
      if (is_new && asked.contents.are_in != nullptr)
        known->second = asked.contents.are_in(run(asked, {{"top", "1"}}));
    } catch (const Error&) {  // NOLINT(bugprone-empty-catch): its page will show the error.
    }
    if (!known->second) empty.push_back(command.name);
  }
  return Dump({{"empty", empty}});
}

std::vector<Route> CommandRoutes() {
  std::vector<Route> routes{{"analyses", [](const Call&) { return HttpReply{CatalogJson()}; }},
                            {"contents", TellContents},
                            RouteOf("runs", *FindCommand(Commands(), "runs list"))};
  for (const Command& command : Commands()) {
    if (command.is_query()) routes.push_back(RouteOf(std::string(command.name), command));
  }
  return routes;
}

}  // namespace stepscope::server

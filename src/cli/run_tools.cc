#include <fmt/core.h>

#include <cmath>
#include <csignal>
#include <filesystem>

#include "base/error.h"
#include "base/text.h"
#include "cli/run_output.h"
#include "cli/tools.h"
#include "io/process.h"
#include "io/signals.h"
#include "runs/store.h"
#include "store/runs.h"
#include "store/upload.h"

namespace stepscope {
namespace {

std::string DefaultRoot() {
  const std::string root = Environment("STEPSCOPE_ROOT");
  return root.empty() ? "runs" : store::Trimmed(root);
}

// A bare name that is no folder here is a run's name under the default root.
std::string RunPath(const std::string& given) {
  std::error_code error;
  if (Contains(given, "/") || std::filesystem::exists(given, error)) return given;
  const std::string path = DefaultRoot() + '/' + given;
  return store::IsBucket(path) || std::filesystem::exists(path, error) ? path : given;
}

int64_t WholeNumber(std::string_view option, std::string_view text, int64_t least,
                    int64_t most = INT32_MAX) {
  const auto number = ParseNumber<int64_t>(text);
  if (!number || *number < least || *number > most) {
    throw UsageError(fmt::format("--{} takes a whole number from {}{}, not '{}'", option, least,
                                 most < INT32_MAX ? fmt::format(" to {}", most) : "", text));
  }
  return *number;
}

std::optional<int64_t> TakeNumber(Arguments& arguments, std::string_view option, int64_t least,
                                  int64_t most = INT32_MAX) {
  const auto text = arguments.Take(option);
  return text ? std::optional(WholeNumber(option, *text, least, most)) : std::nullopt;
}

std::optional<double> TakeSeconds(Arguments& arguments, std::string_view option) {
  const auto given = arguments.Take(option);
  if (!given) return std::nullopt;
  std::string_view text = *given;
  double unit = 1;
  for (const auto& [suffix, seconds] : {std::pair{"ms", 1e-3}, {"s", 1}, {"m", 60}, {"h", 3600}}) {
    if (!ConsumeSuffix(text, suffix)) continue;
    unit = seconds;
    break;
  }
  const double seconds = ParseNumber<double>(text).value_or(0) * unit;
  if (std::isnan(seconds) || seconds < 1e-3 || seconds > 1e7)
    throw UsageError(
        fmt::format("--{} takes a time such as 500ms, 2s or 1m, not '{}'", option, *given));
  return seconds;
}

std::vector<std::string> TakeList(Arguments& arguments, std::string_view option) {
  const auto text = arguments.Take(option);
  if (!text) return {};
  const std::vector<std::string_view> items = Split(*text, ',');
  return {items.begin(), items.end()};
}

void RefuseTheRest(const Arguments& arguments, std::string_view command) {
  if (!arguments.options.empty())
    throw UsageError(
        fmt::format("{} has no option --{}", command, arguments.options.begin()->first));
}

MetricQuery TakeMetricQuery(Arguments& arguments) {
  MetricQuery query{.names = TakeList(arguments, "name"),
                    .process = TakeNumber(arguments, "process", 0),
                    .kind = arguments.Take("kind").value_or(""),
                    .points = TakeNumber(arguments, "points", 5)};
  if (const auto range = arguments.Take("steps")) {
    const std::string_view first = Before(*range, ":");
    const std::string_view last = AfterLast(*range, ":");
    if (!first.empty()) query.first_step = WholeNumber("steps", first, 0, INT64_MAX);
    if (!last.empty()) query.last_step = WholeNumber("steps", last, 0, INT64_MAX);
  }
  return query;
}

// Takes the verb's options, so that any left over are known to be wrong before work starts.
std::function<void()> PlanVerb(const std::string& verb, std::vector<std::string> paths,
                               Arguments& arguments, const RunOutput& output) {
  if (verb != "list") std::transform(paths.begin(), paths.end(), paths.begin(), RunPath);
  if (verb == "diff") {
    return [=, all = arguments.Take("all").has_value()] { output.Print(CompareRuns(paths, all)); };
  }
  if (!IsAnyOf(verb, {"list", "show", "metrics", "latest", "urls"}))
    throw UsageError("runs takes one of list, show, metrics, latest, urls and diff");
  if (verb == "list" && paths.empty()) paths.push_back(DefaultRoot());
  if (paths.size() != 1)
    throw UsageError(fmt::format("runs {} takes one {}", verb, verb == "list" ? "ROOT" : "RUN"));
  const std::string path = paths[0];
  if (verb == "list")
    return
        [=, group = arguments.Take("group").value_or("")] { output.Print(ListRuns(path, group)); };
  if (verb == "show")
    return [=, process = TakeNumber(arguments, "process", 0)] {
      output.Print(ShowRun(path, process));
    };
  if (verb == "metrics") {
    return [=, query = TakeMetricQuery(arguments)] {
      const RunMetrics metrics = ReadRunMetrics(path, query);
      output.Print("runs metrics", "metrics", metrics.in_pieces, metrics.caveats);
    };
  }
  if (verb == "latest") return [=] { output.Print(LatestCapture(path), "path"); };
  const std::string viewer = arguments.Take("viewer").value_or(Environment("STEPSCOPE_VIEWER"));
  return [=] { output.Print(RunUrls(path, viewer.empty() ? "http://localhost:8791" : viewer)); };
}

int RunRuns(const Tool& tool, const std::vector<std::string>& words) {
  Arguments arguments = ParseArguments(words, tool.options);
  const RunOutput output = RunOutput::Take(arguments);
  std::vector<std::string> paths = arguments.positional;
  const std::string verb = paths.empty() ? "" : paths[0];
  if (!paths.empty()) paths.erase(paths.begin());
  const std::function<void()> answer = PlanVerb(verb, paths, arguments, output);
  RefuseTheRest(arguments, "runs " + verb);
  answer();
  return 0;
}

std::atomic<bool> interrupted;

// The first Ctrl-C ends a capture in good order, and the second ends the program.
void CatchInterrupt() {
  struct sigaction action {};
  action.sa_handler = [](int signal) {
    if (!interrupted.exchange(true)) return;
    RemoveUnfinished();
    _exit(128 + signal);
  };
  action.sa_flags = SA_RESTART;
  sigaction(SIGINT, &action, nullptr);
  sigaction(SIGTERM, &action, nullptr);
}

TracerOptions TakeTracers(Arguments& arguments) {
  TracerOptions tracers{TakeNumber(arguments, "host-tracer-level", 0, 3),
                        TakeNumber(arguments, "device-tracer-level", 0, 3),
                        TakeNumber(arguments, "python-tracer-level", 0, 1)};
  for (const std::string& setting : TakeList(arguments, "advanced")) {
    const std::string key(Before(setting, "="));
    if (key.empty() || key == setting)
      throw UsageError(fmt::format("--advanced takes KEY=VALUE, not '{}'", setting));
    tracers.advanced[key] = setting.substr(key.size() + 1);
  }
  return tracers;
}

void CaptureRun(Arguments& arguments, const RunOutput& output) {
  if (arguments.positional.size() != 1) throw UsageError("capture takes one RUN, or --hosts");
  CaptureRequest request{.steps = TakeNumber(arguments, "steps", 1),
                         .seconds = TakeSeconds(arguments, "duration"),
                         .kind = arguments.Take("kind").value_or(""),
                         .name = arguments.Take("name").value_or(""),
                         .tracers = TakeTracers(arguments)};
  for (const std::string& index : TakeList(arguments, "processes"))
    request.processes.push_back(WholeNumber("processes", index, 0));
  request.timeout_seconds = TakeSeconds(arguments, "timeout")
                                .value_or(request.timeout_seconds + request.seconds.value_or(0));
  RefuseTheRest(arguments, "capture RUN");
  output.Print(CaptureFromRun(RunPath(arguments.positional[0]), request, interrupted), "path");
}

void CaptureHosts(Arguments& arguments, const RunOutput& output) {
  using Action = RemoteRequest::Action;
  if (!arguments.positional.empty()) throw UsageError("capture takes a RUN or --hosts, not both");
  RemoteRequest request{.hosts = TakeList(arguments, "hosts")};
  for (const auto& [flag, action] : {std::pair{"start-continuous", Action::kStartContinuous},
                                     {"snapshot", Action::kSnapshot},
                                     {"stop-continuous", Action::kStopContinuous}}) {
    if (!arguments.Take(flag)) continue;
    if (request.action != Action::kProfile)
      throw UsageError("give one of --start-continuous, --snapshot and --stop-continuous");
    request.action = action;
  }
  const bool stores = request.action == Action::kProfile || request.action == Action::kSnapshot;
  if (request.action == Action::kProfile)
    request.seconds = TakeSeconds(arguments, "duration").value_or(request.seconds);
  if (request.action == Action::kProfile || request.action == Action::kStartContinuous)
    request.tracers = TakeTracers(arguments);
  request.output = arguments.Take("output").value_or("");
  request.name = arguments.Take("name").value_or("");
  request.timeout_seconds = TakeSeconds(arguments, "timeout").value_or(request.timeout_seconds);
  RefuseTheRest(arguments, "this form of capture");
  output.Print(CaptureFromHosts(request, interrupted), stores ? "capture" : "");
}

int RunCapture(const Tool& tool, const std::vector<std::string>& words) {
  Arguments arguments = ParseArguments(words, tool.options);
  const RunOutput output = RunOutput::Take(arguments);
  CatchInterrupt();
  (arguments.options.contains("hosts") ? CaptureHosts : CaptureRun)(arguments, output);
  return 0;
}

int RunUpload(const Tool& tool, const std::vector<std::string>& words) {
  Arguments arguments = ParseArguments(words, tool.options);
  const RunOutput output = RunOutput::Take(arguments);
  std::vector<std::string> sources = arguments.positional;
  if (sources.size() < 2) throw UsageError("upload takes a SOURCE and a DESTINATION");
  sources.pop_back();
  output.Print(
      Upload(sources, arguments.positional.back(), arguments.Take("force-overwrite").has_value()));
  return 0;
}

}  // namespace

std::vector<Tool> RunTools() {
  return {
      {"runs",
       "list [ROOT] | show RUN | metrics RUN | latest RUN | urls RUN | diff RUN RUN... [options]",
       "List the runs that the SDK recorded, show one, or give its metrics, newest complete "
       "capture or links.",
       RunOutput::WithOptions({
           {"group", "NAME", "list: only the runs of this group."},
           {"process", "N", "show, metrics: the metrics of this process."},
           {"name", "LIST", "metrics: only these, such as loss,device_*."},
           {"kind", "KIND", "metrics: only those of this kind of step."},
           {"steps", "A:B", "metrics: only these steps, both ends included."},
           {"points", "N",
            "metrics: thin each series to N points for a chart, keeping its spikes."},
           {"viewer", "URL",
            "urls: the viewer. The default is $STEPSCOPE_VIEWER or localhost:8791."},
           {"all", "", "diff: also the keys on which the runs agree."},
       }),
       RunRuns,
       {"list", "show", "metrics", "latest", "urls", "diff"}},
      {"capture", "RUN [--steps N | --duration TIME] | --hosts LIST [--duration TIME] -o DIR",
       "Capture a profile from a live run, or from jobs that call jax.profiler.start_server, and "
       "print its folder.",
       RunOutput::WithOptions({
           {"steps", "N", "Steps of the run to capture. The default is 3."},
           {"duration", "TIME", "Capture for a time, such as 500ms. The default is 2s."},
           {"kind", "KIND", "The kind of steps. The default is the run's main one."},
           {"processes", "LIST", "Only these processes of the run, such as 0,8."},
           {"hosts", "LIST", "Profiler servers, such as a:9999,b:9999."},
           {"output", "DIR", "With --hosts: the log directory or bucket to write to.", {}, 'o'},
           {"start-continuous", "", "With --hosts: start recording until it is stopped."},
           {"snapshot", "", "With --hosts: store what was recorded since the last snapshot."},
           {"stop-continuous", "", "With --hosts: stop recording."},
           {"name", "NAME", "The capture's name. The default is made from the time."},
           {"host-tracer-level", "N", "0 to 3. The default is 2."},
           {"device-tracer-level", "N", "0 turns it off. The default is 1."},
           {"python-tracer-level", "N",
            "1 records Python calls, which slows them. The default is 0."},
           {"advanced", "LIST",
            "Settings of the device's tracer, such as tpu_trace_mode=TRACE_ONLY_XLA."},
           {"timeout", "TIME", "How long to wait. The default is 10m."},
       }),
       RunCapture},
      {"upload", "SOURCE... DESTINATION [options]",
       "Copy profiles or a run to a bucket or a folder, so that nobody reads half of a capture.",
       RunOutput::WithOptions(
           {{"force-overwrite", "", "Replace profiles that are there already.", {}, 'f'}}),
       RunUpload},
  };
}

}  // namespace stepscope

#include "record/capture_command.h"

#include <fmt/core.h>

#include "base/error.h"
#include "base/text.h"
#include "io/signals.h"
#include "record/remote.h"
#include "record/request.h"
#include "runs/tables.h"
#include "table/schema.h"

namespace stepscope {
namespace {

struct HostRow {
  const HostOutcome* outcome;
  std::string_view capture;
};

const Schema<HostRow> kHosts(
    "hosts", "With --hosts, one row for each host.",
    {
        {"host", Unit::kText, [](auto& r) -> auto& { return r.outcome->host; }, "Its address."},
        {"ok", Unit::kFlag, [](auto& r) { return r.outcome->failure.empty(); },
         "Whether it did as asked."},
        {"bytes", Unit::kBytes,
         [](auto& r) {
           return r.outcome->file.empty() ? std::nullopt
                                          : std::optional(static_cast<double>(r.outcome->bytes));
         },
         "The size of its file."},
        {"file", Unit::kText, [](auto& r) -> auto& { return r.outcome->file; }, "Its file."},
        {"error", Unit::kText, [](auto& r) -> auto& { return r.outcome->failure; }, "What failed.",
         kDetail},
        {"capture", Unit::kText, &HostRow::capture, "The capture's folder.", kDetail},
    });

const auto kSteps =
    IntegerOption("steps", "Steps of the run to capture. The default is 3.", 1, INT32_MAX);
const auto kDuration =
    SecondsOption("duration", "Capture for a time, such as 500ms. The default is 2s.");
const auto kKind =
    TextOption("kind", "KIND", "The kind of steps. The default is the run's main one.");
const auto kProcesses =
    IndexListOption("processes", "Only these processes of the run, such as 0,8.");
const auto kHostList = ListOption("hosts", "Profiler servers, such as a:9999,b:9999.");
const auto kOutput =
    TextOption("output", "DIR", "With --hosts: the log directory or bucket to write to.")
        .Short('o');
const auto kStart =
    FlagOption("start-continuous", "With --hosts: start recording until it is stopped.");
const auto kSnapshot =
    FlagOption("snapshot", "With --hosts: store what was recorded since the last snapshot.");
const auto kStop = FlagOption("stop-continuous", "With --hosts: stop recording.");
const auto kName =
    TextOption("name", "NAME", "The capture's name. The default is made from the time.");
const auto kHostLevel = IntegerOption("host-tracer-level", "0 to 3. The default is 2.", 0, 3);
const auto kDeviceLevel =
    IntegerOption("device-tracer-level", "0 turns it off. The default is 1.", 0, 3);
const auto kPythonLevel = IntegerOption(
    "python-tracer-level", "1 records Python calls, which slows them. The default is 0.", 0, 1);
const auto kAdvanced = ListOption(
    "advanced", "Settings of the device's tracer, such as tpu_trace_mode=TRACE_ONLY_XLA.");
const auto kTimeout = SecondsOption("timeout", "How long to wait. The default is 10m.");

void Refuse(const Options& options, std::string_view form,
            const std::vector<OptionSpec>& unwanted) {
  for (const OptionSpec& option : unwanted) {
    if (options.Has(option))
      throw UsageError(fmt::format("{} has no option --{}", form, option.name));
  }
}

TracerOptions TracersOf(const Options& options) {
  TracerOptions tracers{options.Get(kHostLevel), options.Get(kDeviceLevel),
                        options.Get(kPythonLevel)};
  for (const std::string& setting : options.All(kAdvanced)) {
    const std::string key(Before(setting, "="));
    if (key.empty() || key == setting)
      throw UsageError(fmt::format("--advanced takes KEY=VALUE, not '{}'", setting));
    tracers.advanced[key] = setting.substr(key.size() + 1);
  }
  return tracers;
}

Result FromRun(const std::string& run, const Options& options,
               const std::atomic<bool>& interrupted) {
  Refuse(options, "capture RUN", {kOutput, kStart, kSnapshot, kStop});
  CaptureRequest request{options.Get(kSteps), options.Get(kDuration),  options.Text(kKind),
                         options.Text(kName), options.All(kProcesses), TracersOf(options)};
  request.timeout_seconds =
      options.Get(kTimeout).value_or(request.timeout_seconds + request.seconds.value_or(0));
  Result result;
  result.tables.push_back(CapturesTable({AskRun(run, request, interrupted, result.caveats)}));
  return result;
}

Result FromHosts(const Options& options, const std::atomic<bool>& interrupted) {
  using Action = RemoteRequest::Action;
  RemoteRequest request{.hosts = options.All(kHostList),
                        .output = options.Text(kOutput),
                        .name = options.Text(kName),
                        .tracers = TracersOf(options)};
  for (const auto& [flag, action] : {std::pair{&kStart, Action::kStartContinuous},
                                     {&kSnapshot, Action::kSnapshot},
                                     {&kStop, Action::kStopContinuous}}) {
    if (options.Get(*flag) && std::exchange(request.action, action) != Action::kProfile)
      throw UsageError("give one of --start-continuous, --snapshot and --stop-continuous");
  }
  constexpr std::string_view kForm = "this form of capture";
  Refuse(options, kForm, {kSteps, kKind, kProcesses});
  if (request.action != Action::kProfile) Refuse(options, kForm, {kDuration});
  if (request.action == Action::kSnapshot || request.action == Action::kStopContinuous)
    Refuse(options, kForm, {kHostLevel, kDeviceLevel, kPythonLevel, kAdvanced});
  request.seconds = options.Get(kDuration).value_or(request.seconds);
  request.timeout_seconds = options.Get(kTimeout).value_or(request.timeout_seconds);

  const RemoteCapture capture = CallProfilers(request, interrupted);
  Result result{.tables = {Table(*kHosts.spec())}};
  for (const HostOutcome& host : capture.hosts) {
    kHosts.Append(result.tables[0], {&host, capture.path});
    if (!host.failure.empty()) {
      result.caveats.Add("host-missing",
                         fmt::format("{}: {}. That host is left out.", host.host, host.failure));
    }
  }
  return result;
}

Result Capture(const Request& request, Context& /*context*/) {
  const bool from_hosts = request.options.Has(kHostList);
  if (request.paths.size() != (from_hosts ? 0 : 1))
    throw UsageError(from_hosts ? "capture takes a RUN or --hosts, not both"
                                : "capture takes one RUN, or --hosts");
  // A server keeps its own handling of signals.
  const std::atomic<bool> never = false;
  const std::atomic<bool>& interrupted = request.limited ? never : CatchFirstInterrupt();
  return from_hosts ? FromHosts(request.options, interrupted)
                    : FromRun(request.paths[0], request.options, interrupted);
}

std::string_view CaptureFolder(const Table& table) {
  return table.Get<std::string_view>(0, &table.spec() == kHosts.spec() ? "capture" : "path");
}

}  // namespace

Command DeclareCapture() {
  return {.name = "capture",
          .summary =
              "Capture a profile from a live run, or from jobs that call "
              "jax.profiler.start_server, and print its folder.",
          .options = {kSteps, kDuration, kKind, kProcesses, kHostList, kOutput, kStart, kSnapshot,
                      kStop, kName, kHostLevel, kDeviceLevel, kPythonLevel, kAdvanced, kTimeout},
          .tables = {CapturesSpec(), kHosts.spec()},
          .work = Capture,
          .input = InputKind::kRunIfAny,
          .screen = {.layout = Screen::Layout::kPath, .folder_of = CaptureFolder},
          .usage = "RUN [--steps N | --duration TIME] | --hosts LIST [--duration TIME] -o DIR",
          .writes = true};
}

}  // namespace stepscope

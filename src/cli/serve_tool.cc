#include <fcntl.h>
#include <fmt/core.h>
#include <sys/resource.h>
#include <unistd.h>

#include <algorithm>
#include <cmath>
#include <csignal>
#include <cstdio>
#include <thread>

#include "base/text.h"
#include "cli/console.h"
#include "cli/demo.h"
#include "cli/tools.h"
#include "io/process.h"
#include "io/signals.h"
#include "io/storage.h"
#include "server/http_server.h"
#include "server/viewer.h"

namespace stepscope {

const Option<double> kMemoryOption = SizeOption(
    "memory", "Keep this much of loaded captures, such as 8G. The default is half the memory.");
const Option<std::string> kSourceFolderOption =
    TextOption("source", "DIR", "Show the source lines of ops from the job's code in this folder.");

namespace {

const auto kLogdir = TextOption("logdir", "DIR", "The same as a PATH.").Short('l');
const auto kPort =
    IntegerOption("port", "The default is 8791, and 0 takes any free port.", 0, UINT16_MAX)
        .Short('p');
const auto kHost =
    TextOption("host", "ADDRESS",
               "Listen here instead of on 127.0.0.1. Beyond this machine, requests need a token.");
const auto kToken = TextOption(
    "token", "TEXT", "Require this token, or STEPSCOPE_TOKEN. One is made up if --host needs it.");
const auto kAllowHost = ListOption(
    "allow-host", "Also answer to these names of a proxy, such as hub.example.com,*.example.org.");
const auto kPathPrefix = TextOption("path-prefix", "PATH",
                                    "Serve under this path, for a proxy that does not remove it.");
const auto kTimeout = SecondsOption("timeout",
                                    "Answer 503 after this long, and stop the work unless the "
                                    "client asks again. The default is 120s.");
const auto kCaptureHosts = ListOption(
    "capture-hosts", "Profiler servers that the capture button may call, such as a:9999,b:9999.");
const auto kNoCapture = FlagOption("no-capture", "Switch the capture button and its routes off.");
const auto kDemo =
    FlagOption("demo", "Serve the built-in example, as `stepscope demo --serve` does.");
const auto kUntilEof = FlagOption("until-eof",
                                  "End when the pipe on standard input is closed, as by the end of "
                                  "the program that started the server.");
const auto kNoBrowser = FlagOption("no-browser", "Do not open a browser.");

std::string PrefixOf(std::string_view text) {
  ConsumePrefix(text, "/");
  ConsumeSuffix(text, "/");
  return text.empty() ? "" : '/' + std::string(text);
}

server::Access AccessOf(const Options& options, const std::string& address) {
  server::Access access{options.Text(kToken, Environment("STEPSCOPE_TOKEN"))};
  if (access.token.empty() && !server::IsLoopback(address)) access.token = server::NewToken();
  const auto fits_a_link = [](char c) {
    return IsDigit(c) || IsLower(c) || IsUpper(c) || Contains("-._~", {&c, 1});
  };
  if (!std::ranges::all_of(access.token, fits_a_link))
    throw UsageError("a token may hold only letters, digits and - . _ ~");
  access.allowed_hosts = options.All(kAllowHost);
  return access;
}

server::Roots RootsOf(const Request& request) {
  std::vector<std::string> paths = request.paths;
  if (const auto logdir = request.options.Get(kLogdir)) paths.push_back(*logdir);
  if (!request.options.Get(kDemo))
    return server::Roots(paths.empty() ? std::vector<std::string>{"."} : paths);
  if (!paths.empty()) throw UsageError("demo takes no path");
  return server::Roots(DemoCaptures());
}

server::Capturing CapturingOf(const Options& options, const server::Roots& roots) {
  server::Capturing capturing{.enabled = !options.Get(kNoCapture),
                              .hosts = options.All(kCaptureHosts)};
  if (capturing.hosts.empty()) return capturing;
  if (!capturing.enabled) throw UsageError("--no-capture excludes --capture-hosts");
  const std::vector<std::string> folders = roots.Folders();
  if (folders.empty())
    throw UsageError("--capture-hosts needs a folder among the served paths, to write to");
  capturing.output = folders[0];
  return capturing;
}

std::string LinkTo(std::string address, int port, const server::ViewerSettings& settings) {
  if (IsAnyOf(address, {"0.0.0.0", "::"})) {
    std::array<char, 256> name{};
    gethostname(name.data(), name.size() - 1);
    address = name.data();
  }
  const std::string& token = settings.access.token;
  return fmt::format("http://{}:{}{}/{}", Contains(address, ":") ? '[' + address + ']' : address,
                     port, settings.path_prefix, token.empty() ? "" : "?token=" + token);
}

void OpenBrowser(const std::string& link) {
  const bool has_screen =
      !Environment("DISPLAY").empty() || !Environment("WAYLAND_DISPLAY").empty();
  const std::optional<std::string> opener = FindProgram("xdg-open");
  if (!has_screen || !opener || isatty(STDOUT_FILENO) == 0) return;
  const int nowhere = open("/dev/null", O_RDWR | O_CLOEXEC);
  std::thread(WaitFor, StartProgram({*opener, link}, {nowhere, nowhere, nowhere})).detach();
  close(nowhere);
}

// Each connection is an open file, and the usual limit on files is close to the limit on
// connections.
void RaiseFileLimit() {
  if (rlimit files{}; getrlimit(RLIMIT_NOFILE, &files) == 0) {
    files.rlim_cur = std::max(files.rlim_cur, std::min<rlim_t>(files.rlim_max, 8192));
    setrlimit(RLIMIT_NOFILE, &files);
  }
}

int Serve(const Request& given) {
  const Options& options = given.options;
  const std::string address = options.Text(kHost, "127.0.0.1");
  const auto port = static_cast<int>(options.Get(kPort).value_or(8791));
  server::ViewerSettings settings{
      AccessOf(options, address), PrefixOf(options.Text(kPathPrefix)),
      static_cast<size_t>(options.Get(kMemoryOption).value_or(DefaultMemoryBudget())),
      std::chrono::milliseconds(std::llround(options.Get(kTimeout).value_or(120) * 1e3)),
      !options.Get(kNoCacheOption)};
  server::Roots roots = RootsOf(given);
  settings.capturing = CapturingOf(options, roots);
  settings.source_folder = options.Text(kSourceFolderOption);
  RaiseFileLimit();
  OutliveShrinkingFiles();
  server::HttpServer http(address, port);
  // Browsers share cookies between the ports of one host.
  settings.access.cookie_name = fmt::format("stepscope_{}", http.port());
  // Never destroyed: requests may be at work when the program ends.
  static auto* viewer = new server::Viewer(std::move(roots), settings);
  viewer->Preload();

  for (const int signal : {SIGINT, SIGTERM})
    std::signal(signal, [](int) {
      RemoveUnfinished();
      _exit(0);
    });
  if (options.Get(kUntilEof)) EndWhenClosed(STDIN_FILENO);
  std::string link = LinkTo(address, http.port(), settings);
  // A log is open to more people than the secret from which the variable was set.
  if (settings.access.token == Environment("STEPSCOPE_TOKEN") && isatty(STDOUT_FILENO) == 0)
    link = std::string(Before(link, "?"));
  Print(fmt::format("Stepscope is at {}\nPress Ctrl+C to stop it.\n", link));
  for (const std::string& path : given.paths) {
    if (!storage::IsBucket(path) && access(path.c_str(), F_OK) != 0)
      Tell(path + ": does not exist yet, and is shown once it does");
  }
  if (!options.Get(kNoBrowser) && settings.access.token.empty()) OpenBrowser(link);
  http.Serve([](const server::HttpRequest& request) { return viewer->Answer(request); });
  return 0;
}

}  // namespace

Command DeclareServe() {
  return {
      .name = "serve",
      .summary = "Open the viewer on the runs and captures under the paths, or under this folder.",
      .options = {kLogdir, kPort, kHost, kToken, kAllowHost, kPathPrefix, kSourceFolderOption,
                  kMemoryOption, kTimeout, kCaptureHosts, kNoCapture, kDemo, kNoBrowser, kUntilEof,
                  kNoCacheOption},
      .work = Serve,
      .input = InputKind::kOther,
      .usage = "[PATH...] [options]"};
}

}  // namespace stepscope

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/resource.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <cstdio>
#include <thread>

#include "base/text.h"
#include "cli/arguments.h"
#include "cli/console.h"
#include "cli/demo.h"
#include "cli/tools.h"
#include "io/process.h"
#include "io/signals.h"
#include "server/http_server.h"
#include "server/viewer.h"

namespace stepscope {
namespace {

int PortOf(const std::string& text) {
  const std::optional<uint16_t> port = ParseNumber<uint16_t>(text);
  if (!port) throw UsageError(fmt::format("--port takes a number up to 65535, not '{}'", text));
  return *port;
}

size_t BytesOf(const std::string& text) {
  const std::string lower = Lowercase(text);
  std::string_view number = lower;
  if (!ConsumeSuffix(number, "ib")) ConsumeSuffix(number, "b");
  const size_t unit =
      number.empty() ? std::string::npos : std::string_view("kmgt").find(number.back());
  const int shift = unit == std::string::npos ? 0 : 10 * static_cast<int>(unit + 1);
  if (shift > 0) number.remove_suffix(1);
  const double bytes = ParseNumber<double>(number).value_or(0) * static_cast<double>(1LL << shift);
  if (bytes >= 1 && bytes < 0x1p62) return static_cast<size_t>(bytes);
  throw UsageError(fmt::format("--memory takes a size such as 512M or 8G, not '{}'", text));
}

std::chrono::milliseconds DurationOf(const std::string& text) {
  const double seconds = ParseNumber<double>(text).value_or(0);
  if (seconds > 0 && seconds < 1e6) return std::chrono::milliseconds(int64_t(seconds * 1000));
  throw UsageError(fmt::format("--timeout takes a number of seconds, not '{}'", text));
}

std::string PrefixOf(std::string_view text) {
  ConsumePrefix(text, "/");
  ConsumeSuffix(text, "/");
  return text.empty() ? "" : '/' + std::string(text);
}

server::Access AccessOf(Arguments& arguments, const std::string& address) {
  server::Access access{arguments.Take("token").value_or(Environment("STEPSCOPE_TOKEN"))};
  if (access.token.empty() && !server::IsLoopback(address)) access.token = server::NewToken();
  const auto fits_a_link = [](char c) {
    return IsDigit(c) || IsLower(c) || IsUpper(c) || Contains("-._~", {&c, 1});
  };
  if (!std::all_of(access.token.begin(), access.token.end(), fits_a_link))
    throw UsageError("a token may hold only letters, digits and - . _ ~");
  const std::string names = arguments.Take("allow-host").value_or("");
  for (const std::string_view name : Split(names, ',')) {
    if (!name.empty()) access.allowed_hosts.emplace_back(name);
  }
  return access;
}

server::Roots RootsOf(Arguments& arguments) {
  std::vector<std::string> paths = arguments.positional;
  if (const auto logdir = arguments.Take("logdir")) paths.push_back(*logdir);
  if (!arguments.Take("demo"))
    return server::Roots(paths.empty() ? std::vector<std::string>{"."} : paths);
  if (!paths.empty()) throw UsageError("demo takes no path");
  return server::Roots(DemoCapture());
}

server::Capturing CapturingOf(Arguments& arguments, const server::Roots& roots) {
  server::Capturing capturing{.enabled = !arguments.Take("no-capture")};
  const std::optional<std::string> hosts = arguments.Take("capture-hosts");
  if (!hosts) return capturing;
  if (!capturing.enabled) throw UsageError("--no-capture excludes --capture-hosts");
  for (const std::string_view host : Split(*hosts, ',')) {
    if (!host.empty()) capturing.hosts.emplace_back(host);
  }
  if (capturing.hosts.empty()) throw UsageError("--capture-hosts needs at least one HOST:PORT");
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

// Each connection is an open file, and the usual limit is near their own.
void RaiseFileLimit() {
  if (rlimit files{}; getrlimit(RLIMIT_NOFILE, &files) == 0) {
    files.rlim_cur = std::max(files.rlim_cur, std::min<rlim_t>(files.rlim_max, 8192));
    setrlimit(RLIMIT_NOFILE, &files);
  }
}

int Serve(const Tool& tool, const std::vector<std::string>& words) {
  Arguments arguments = ParseArguments(words, tool.options);
  const std::string address = arguments.Take("host").value_or("127.0.0.1");
  const int port = PortOf(arguments.Take("port").value_or("8791"));
  const std::optional<std::string> memory = arguments.Take("memory");
  server::ViewerSettings settings{
      AccessOf(arguments, address), PrefixOf(arguments.Take("path-prefix").value_or("")),
      memory ? BytesOf(*memory) : server::DefaultMemoryBudget(),
      DurationOf(arguments.Take("timeout").value_or("120")), !arguments.Take("no-cache")};
  server::Roots roots = RootsOf(arguments);
  settings.capturing = CapturingOf(arguments, roots);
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
  const std::string link = LinkTo(address, http.port(), settings);
  Print(fmt::format("Stepscope is at {}\nPress Ctrl+C to stop it.\n", link));
  std::fflush(stdout);
  if (!arguments.Take("no-browser") && settings.access.token.empty()) OpenBrowser(link);
  http.Serve([](const server::HttpRequest& request) { return viewer->Answer(request); });
  return 0;
}

}  // namespace

std::vector<Tool> ViewerTools() {
  return {{"serve",
           "[PATH...] [options]",
           "Open the viewer on the runs and captures under the paths, or under this folder.",
           {{"logdir", "DIR", "The same as a PATH.", {}, 'l'},
            {"port", "N", "The default is 8791, and 0 takes any free port.", {}, 'p'},
            {"host", "ADDRESS",
             "Listen here instead of on 127.0.0.1. Beyond this machine, requests need a token."},
            {"token", "TEXT",
             "Require this token, or STEPSCOPE_TOKEN. One is made up if --host needs it."},
            {"allow-host", "NAMES",
             "Also answer to these names of a proxy, such as hub.example.com,*.example.org."},
            {"path-prefix", "PATH", "Serve under this path, for a proxy that does not remove it."},
            {"memory", "SIZE",
             "Keep this much of loaded captures, such as 8G. The default is half the memory."},
            {"timeout", "SECONDS",
             "Answer 503 after this long, while the work goes on. The default is 120."},
            {"capture-hosts", "LIST",
             "Profiler servers that the capture button may call, such as a:9999,b:9999."},
            {"no-capture", "", "Switch the capture button and its routes off."},
            {"demo", "", "Serve the built-in example, as `stepscope demo --serve` does."},
            {"no-browser", "", "Do not open a browser."},
            {"no-cache", "", "Neither read nor write the cache."}},
           Serve}};
}

}  // namespace stepscope

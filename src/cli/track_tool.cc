#include <fmt/format.h>
#include <unistd.h>

#include <cerrno>
#include <cstdlib>
#include <system_error>

#include "base/error.h"
#include "cli/console.h"
#include "cli/tools.h"
#include "io/companion.h"
#include "io/process.h"
#include "io/storage.h"
#include "runs/commands.h"

namespace stepscope {
namespace {

const auto kName =
    TextOption("name", "NAME", "The run's name. A job that restarts resumes its run.");
const auto kGroup = TextOption("group", "NAME", "The sweep that the run is of.");
const auto kRoot = TextOption("root", "PATH", "The folder or bucket that holds runs.");
const auto kCaptureAt = IndexListOption("capture-at", "Capture a profile at each of these steps.");
const auto kCaptureSteps =
    IntegerOption("capture-steps", "The steps in each of those captures. The default is 3.");

void SetVariable(const char* name, const std::string& value) {
  if (!value.empty()) setenv(name, value.c_str(), 1);
}

// The job replaces this process, so its signals and its exit status are its own.
int Track(const Request& request) {
  if (request.paths.empty())
    throw UsageError("track needs a command, as in `stepscope track -- python train.py`");
  std::string path;
  try {
    path = AskCompanion("track.folder", "");
  } catch (const Error& error) {
    throw Error(std::string("track ") + error.what());
  }
  EndCompanion();
  if (const std::string before = Environment("PYTHONPATH"); !before.empty()) path += ':' + before;
  const Options& options = request.options;
  const std::string root = storage::Absolute(options.Text(kRoot, runs::DefaultRoot()));
  SetVariable("PYTHONPATH", path);
  SetVariable("STEPSCOPE_ROOT", root);
  SetVariable("STEPSCOPE_NAME", options.Text(kName));
  SetVariable("STEPSCOPE_GROUP", options.Text(kGroup));
  SetVariable("STEPSCOPE_TRACK_PID", std::to_string(getpid()));
  SetVariable("STEPSCOPE_TRACK_AT", fmt::format("{}", fmt::join(options.All(kCaptureAt), " ")));
  if (const auto steps = options.Get(kCaptureSteps))
    SetVariable("STEPSCOPE_TRACK_STEPS", std::to_string(*steps));
  std::vector<char*> arguments;
  arguments.reserve(request.paths.size() + 1);
  for (const std::string& word : request.paths)
    arguments.push_back(const_cast<char*>(word.c_str()));
  arguments.push_back(nullptr);
  Tell("the run goes to " + root);
  execvp(arguments[0], arguments.data());
  throw Error(fmt::format("{}: does not start ({})", request.paths[0],
                          std::generic_category().message(errno)));
}

}  // namespace

Command DeclareTrack() {
  return {.name = "track",
          .summary = "Run a PyTorch or JAX script as it is, and record its run.",
          .options = {kName, kGroup, kRoot, kCaptureAt, kCaptureSteps},
          .work = Track,
          .input = InputKind::kOther,
          .usage = "[options] -- COMMAND...",
          .writes = true};
}

}  // namespace stepscope

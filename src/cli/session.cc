// The process behind `stepscope.open` in Python. It answers one command line after another, and
// keeps captures in memory between them. python/stepscope/reading/program.py is the other side.
//
// It uses the frames of python/stepscope/companion.py. A question is one frame, with its words
// separated by NULs. A reply is two: the exit status, and the JSON or an error's message.

#include <fcntl.h>
#include <poll.h>
#include <unistd.h>

#include <cstdio>

#include "base/error.h"
#include "base/text.h"
#include "cli/command_line.h"
#include "cli/console.h"
#include "cli/tools.h"
#include "io/companion.h"
#include "io/signals.h"
#include "store/capture_store.h"
#include "table/data_writers.h"
#include "table/text_writer.h"

namespace stepscope {
namespace {

// After this long without a question, the captures are dropped and their memory is given back.
constexpr int kIdleMilliseconds = 10 * 60 * 1000;

std::optional<std::vector<std::string>> ReadQuestion(FILE* questions) {
  uint64_t length = 0;
  if (std::fread(&length, sizeof length, 1, questions) != 1) return std::nullopt;
  std::string bytes(length, '\0');
  if (std::fread(bytes.data(), 1, length, questions) != length) return std::nullopt;
  const std::vector<std::string_view> words = Split(bytes, '\0');
  return std::vector<std::string>(words.begin(), words.end());
}

void PrintFrame(std::string_view bytes) {
  const uint64_t length = bytes.size();
  Print({reinterpret_cast<const char*>(&length), sizeof length});
  Print(bytes);
}

std::pair<int, std::string> Answer(CaptureStore& store, std::vector<std::string> words) {
  try {
    CommandLine line = ParseCommandLine(std::move(words));
    if (line.command == nullptr || !line.command->is_query())
      throw UsageError("a session only answers questions");
    // The companion stays connected to its first cluster, which the next question may not be for.
    const std::shared_ptr<void> disconnect(nullptr, [&](void*) {
      if (!line.request.ray_address.empty()) EndCompanion();
    });
    Progress unwatched;
    // What a cluster reads is not held here.
    CaptureStore for_cluster({.find = FindCaptureInPlace});
    const Result result = (line.request.ray_address.empty() ? store : for_cluster)
                              .Run(*line.command, line.request, unwatched);
    return {result.gate_failed ? kGateFailed : 0, ToJson(result, /*describe=*/true)};
  } catch (...) {
    const CommandFailure failure = CaughtFailure();
    return {failure.status, Printable(failure.message)};
  }
}

int Serve(const Request& /*request*/) {
  // A question about the path /dev/stdin must not wait for the questions after it.
  const int pipe = fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 0);
  FILE* questions = fdopen(pipe, "rb");
  if (questions == nullptr || std::freopen("/dev/null", "rb", stdin) == nullptr)
    throw Error("a session reads its questions from standard input");
  // Python closes the pipe when it ends, or when it no longer wants the answer.
  EndWhenClosed(pipe);
  // It runs beside the user's own program, so it takes half of what a server would.
  const StoreSettings settings{Holding::kWhatFits, DefaultMemoryBudget() / 2};
  std::optional<CaptureStore> store(settings);
  while (auto words = ReadQuestion(questions)) {
    const auto [status, reply] = Answer(*store, std::move(*words));
    PrintFrame(std::to_string(status));
    PrintFrame(reply);
    if (pollfd next{pipe, POLLIN, 0}; poll(&next, 1, kIdleMilliseconds) == 0)
      store.emplace(settings);
  }
  return 0;
}

}  // namespace

Command DeclareSession() {
  return {.name = "session",
          .summary = "What Python's stepscope.open talks to; not for use by hand.",
          .work = Serve,
          .input = InputKind::kOther};
}

}  // namespace stepscope

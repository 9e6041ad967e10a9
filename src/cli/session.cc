// The process behind `stepscope.open` in Python. It answers one command line after another, and
// keeps captures in memory between them. python/stepscope/reading/program.py is the other side.
//
// A question is the line "LENGTH" and then that many bytes: the words, each followed by a NUL.
// A reply is the line "STATUS LENGTH" and then that many bytes: the JSON, or an error's message.

#include <fmt/core.h>
#include <poll.h>
#include <unistd.h>

#include <cstdio>
#include <iostream>
#include <thread>

#include "base/error.h"
#include "cli/command_line.h"
#include "cli/console.h"
#include "cli/tools.h"
#include "io/signals.h"
#include "store/capture_store.h"
#include "table/data_writers.h"
#include "table/text_writer.h"

namespace stepscope {
namespace {

// After this long without a question, the captures are dropped and their memory is given back.
constexpr int kIdleMilliseconds = 10 * 60 * 1000;

// Python closes the pipe when it ends, or when it no longer wants the answer.
void EndWithTheClient() {
  std::thread([] {
    pollfd hung_up{STDIN_FILENO, 0, 0};
    while (poll(&hung_up, 1, -1) <= 0) {
    }
    RemoveUnfinished();
    _exit(0);
  }).detach();
}

std::optional<std::vector<std::string>> ReadQuestion() {
  size_t length = 0;
  if (!(std::cin >> length) || std::cin.get() != '\n') return std::nullopt;
  std::vector<std::string> words;
  for (size_t read = 0; read < length; read += words.back().size() + 1) {
    if (!std::getline(std::cin, words.emplace_back(), '\0')) return std::nullopt;
  }
  return words;
}

std::pair<int, std::string> Answer(CaptureStore& store, std::vector<std::string> words) {
  try {
    const CommandLine line = ParseCommandLine(std::move(words));
    if (line.command == nullptr || !line.command->is_query())
      throw UsageError("a session only answers questions");
    Progress unwatched;
    const Result result = store.Run(*line.command, line.request, unwatched);
    return {result.gate_failed ? kGateFailed : 0, ToJson(result, /*describe=*/true)};
  } catch (...) {
    const Failure failure = CaughtFailure();
    return {failure.status, Printable(failure.message)};
  }
}

int Serve(const Request& /*request*/) {
  EndWithTheClient();
  // It runs beside the user's own program, so it takes half of what a server would.
  const StoreSettings settings{Holding::kWhatFits, DefaultMemoryBudget() / 2};
  std::optional<CaptureStore> store(settings);
  while (auto words = ReadQuestion()) {
    const auto [status, reply] = Answer(*store, std::move(*words));
    Print(fmt::format("{} {}\n", status, reply.size()));
    Print(reply);
    if (pollfd next{STDIN_FILENO, POLLIN, 0}; poll(&next, 1, kIdleMilliseconds) == 0)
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

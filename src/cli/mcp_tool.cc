#include <iostream>

#include "cli/console.h"
#include "cli/tools.h"
#include "io/signals.h"
#include "server/mcp.h"

namespace stepscope {
namespace {

int Serve(const Request& request) {
  if (request.paths.empty()) throw UsageError("mcp takes the paths that an agent may read");
  OutliveShrinkingFiles();
  // Never destroyed: a request may be at work when the program ends.
  static auto* viewer = new server::Viewer(
      server::Roots(request.paths),
      {.memory_bytes =
           static_cast<size_t>(request.options.Get(kMemoryOption).value_or(DefaultMemoryBudget())),
       .time_limit = std::chrono::minutes(10),
       .use_cache = !request.options.Get(kNoCacheOption),
       .capturing = {.enabled = false},
       .source_folder = request.options.Text(kSourceFolderOption)});
  for (std::string line; std::getline(std::cin, line);) {
    if (line.find_first_not_of(" \t\r") != std::string::npos)
      Print(AnswerMcp(*viewer, line, STEPSCOPE_VERSION));
  }
  return 0;
}

}  // namespace

Command DeclareMcp() {
  return {.name = "mcp",
          .summary =
              "Answer a coding agent's questions about the paths, by the Model Context Protocol on "
              "standard input and output.",
          .options = {kSourceFolderOption, kMemoryOption, kNoCacheOption},
          .work = Serve,
          .input = InputKind::kOther,
          .usage = "PATH... [options]"};
}

}  // namespace stepscope

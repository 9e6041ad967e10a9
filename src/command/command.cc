#include "command/command.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>

#include "base/error.h"

namespace stepscope {
namespace {

// What the command takes, if it was given another number of paths.
std::string_view PathsWanted(InputKind input, size_t given) {
  switch (input) {
    case InputKind::kCapture:
    case InputKind::kCaptureOrRuns:
      return given > 0 ? "" : "a PATH";
    case InputKind::kTwoCaptures:
      return given == 2 ? "" : "two paths, BEFORE and AFTER";
    case InputKind::kRun:
      return given == 1 ? "" : "one RUN";
    case InputKind::kRuns:
      return given >= 2 ? "" : "two runs or more";
    default:
      return "";
  }
}

}  // namespace

const Option<int64_t> kTopOption = IntegerOption("top", "Keep the first N rows of each table.");

size_t RowsWanted(const Request& request) {
  const auto top = static_cast<size_t>(request.options.Get(kTopOption).value_or(INT64_MAX));
  return request.limited ? std::min(top, kMostServedRows + 1) : top;
}

std::string_view NameOf(InputKind input) {
  constexpr std::array kNames{"capture", "two captures", "capture or runs", "run",  "run",
                              "runs",    "run folders",  "other",           "other"};
  return kNames[static_cast<size_t>(input)];
}

const Command* FindCommand(const std::vector<Command>& commands, std::string_view name) {
  const auto found = std::ranges::find(commands, name, &Command::name);
  return found == commands.end() ? nullptr : &*found;
}

void CheckRequest(const Command& command, const Request& request) {
  request.options.Check(command.name, command.options);
  if (const auto wanted = PathsWanted(command.input, request.paths.size()); !wanted.empty())
    throw UsageError(fmt::format("{} takes {}", command.name, wanted));
  if (command.is_analysis()) {
    command.Start(request);  // Its constructor refuses options that do not go together.
  } else if (!request.ray_address.empty()) {
    throw UsageError(
        fmt::format("{} runs on this machine alone, and takes no --ray", command.name));
  }
}

}  // namespace stepscope

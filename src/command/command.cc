#include "command/command.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>

#include "base/error.h"

namespace stepscope {

const Option<int64_t> kTopOption = IntegerOption("top", "Keep the first N rows of each table.");

size_t RowsWanted(const Request& request) {
  const auto top = static_cast<size_t>(request.options.Get(kTopOption).value_or(INT64_MAX));
  return request.limited ? std::min(top, kMostServedRows + 1) : top;
}

const InputTraits& TraitsOf(InputKind input) {
  using enum InputKind;
  static constexpr std::array<InputTraits, 9> kInputs{{
      {kCapture, "capture", "PATH...", "a PATH", 1, SIZE_MAX, /*is_capture=*/true},
      {kTwoCaptures, "two captures", "BEFORE AFTER", "two paths, BEFORE and AFTER", 2, 2, true},
      {kCaptureOrRuns, "capture or runs", "PATH...", "a PATH", 1, SIZE_MAX, true},
      {kRun, "run", "RUN", "one RUN", 1, 1, false, /*names_runs=*/true},
      {kRunIfAny, "run", "[RUN]", "", 0, SIZE_MAX, false, true},
      {kRuns, "runs", "RUN RUN...", "two runs or more", 2, SIZE_MAX, false, true},
      {kRunFolders, "run folders", "[ROOT...]"},
      {kOther, "other"},
      {kUnparsed, "other"},
  }};
  return *std::ranges::find(kInputs, input, &InputTraits::kind);
}

bool HasRows(const Result& result, const TableSpec* apart_from) {
  return std::ranges::any_of(result.tables, [&](const Table& table) {
    return table.rows() > 0 && (apart_from == nullptr || table.spec().name != apart_from->name);
  });
}

const Command* FindCommand(const std::vector<Command>& commands, std::string_view name) {
  const auto found = std::ranges::find(commands, name, &Command::name);
  return found == commands.end() ? nullptr : &*found;
}

void CheckRequest(const Command& command, const Request& request) {
  request.options.Check(command.name, command.options);
  const InputTraits& input = TraitsOf(command.input);
  if (request.paths.size() < input.fewest_paths || request.paths.size() > input.most_paths)
    throw UsageError(fmt::format("{} takes {}", command.name, input.wanted));
  if (command.is_analysis()) {
    command.Start(request);  // Its constructor refuses options that do not go together.
  } else if (!request.ray_address.empty() && !command.reads_capture()) {
    throw UsageError(
        fmt::format("{} runs on this machine alone, and takes no --ray", command.name));
  }
}

}  // namespace stepscope

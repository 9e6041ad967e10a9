#include "record/record_options.h"

#include <fmt/core.h>

#include <algorithm>
#include <random>
#include <span>

#include "base/error.h"
#include "base/text.h"
#include "io/process.h"

namespace stepscope {
namespace {

using Arguments = std::span<const std::string>;

// Takes "--name value", "--name=value", "-n value", "-n=value" or "-nvalue" off the front.
std::optional<std::string> TakeValue(Arguments& rest, std::string_view name, char letter = 0) {
  std::string_view word = rest[0];
  const bool is_short = letter != 0 && ConsumePrefix(word, std::string{'-', letter});
  const bool is_long = !is_short && ConsumePrefix(word, "--") && ConsumePrefix(word, name) &&
                       (word.empty() || word[0] == '=');
  if (!is_short && !is_long) return std::nullopt;
  if (word.empty() && rest.size() < 2) throw UsageError(fmt::format("--{} needs a value", name));
  const bool apart = word.empty();
  ConsumePrefix(word, "=");
  std::string value(apart ? std::string_view(rest[1]) : word);
  rest = rest.subspan(apart ? 2 : 1);
  return value;
}

std::optional<int64_t> FirstNumber(Words variables) {
  for (const std::string_view variable : variables) {
    if (const auto number = ParseNumber<int64_t>(Environment(std::string(variable)))) return number;
  }
  return std::nullopt;
}

// Expands %q{VAR} as nsys does. An unset variable is an error, or all ranks would get one name.
std::string Expanded(std::string_view pattern) {
  std::string name;
  while (!pattern.empty()) {
    if (ConsumePrefix(pattern, "%%")) {
      name += '%';
    } else if (Contains(pattern, "}") && ConsumePrefix(pattern, "%q{")) {
      const std::string variable(Before(pattern, "}"));
      if (Environment(variable).empty())
        throw UsageError(fmt::format("-o uses the variable {}, which is not set", variable));
      name += Environment(variable);
      pattern.remove_prefix(variable.size() + 1);
    } else {
      name += pattern[0];
      pattern.remove_prefix(1);
    }
  }
  return name;
}

std::vector<int64_t> ParseRanks(std::string_view list) {
  constexpr int64_t kMostRanks = 1 << 20;
  std::vector<int64_t> ranks;
  for (const std::string_view item : Split(list, ',')) {
    const int64_t first = ParseNumber<int64_t>(Before(item, "-")).value_or(-1);
    const int64_t last = ParseNumber<int64_t>(AfterLast(item, "-")).value_or(-1);
    if (first < 0 || last < first || last > kMostRanks)
      throw UsageError(fmt::format("--ranks takes a list like 0,4-7, not '{}'", list));
    for (int64_t rank = first; rank <= last; ++rank) ranks.push_back(rank);
  }
  return ranks;
}

// nsys spells it "-f true", and nsys-jax "-f".
bool TakeOverwrite(Arguments& rest, RecordOptions& options) {
  const std::string_view name = Before(rest[0], "=");
  if (!IsAnyOf(name, {"-f", "--force-overwrite"})) return false;
  const bool apart = name == rest[0] && rest.size() > 1 && IsAnyOf(rest[1], {"true", "false"});
  options.overwrite = !rest[apart ? 1 : 0].ends_with("false");
  rest = rest.subspan(apart ? 2 : 1);
  return true;
}

bool TakeOwnOption(Arguments& rest, RecordOptions& options) {
  if (const auto name = TakeValue(rest, "output", 'o')) {
    options.archive = *name;
  } else if (const auto test = TakeValue(
                 rest, rest[0].starts_with("--nsys-jax") ? "nsys-jax-condition" : "condition")) {
    options.condition = *test;
  } else if (const auto ranks = TakeValue(rest, "ranks")) {
    options.ranks = ParseRanks(*ranks);
  } else if (const auto script = TakeValue(rest, "nsys-jax-analysis")) {
    options.notes.push_back(fmt::format(
        "the script {} is not run; `stepscope --help` lists what reads the archive", *script));
  } else if (rest[0] == "--keep-report") {
    options.keep_report = true;
    rest = rest.subspan(1);
  } else {
    return TakeValue(rest, "nsys-jax-analysis-arg") || TakeOverwrite(rest, options);
  }
  return true;
}

}  // namespace

std::optional<std::string> RecordOptions::NsysValue(std::string_view name, char letter) const {
  std::optional<std::string> last;
  for (Arguments rest = nsys; !rest.empty();) {
    if (const std::optional<std::string> value = TakeValue(rest, name, letter)) {
      last = value;
    } else {
      rest = rest.subspan(1);
    }
  }
  return last;
}

RecordOptions ParseRecordOptions(const std::vector<std::string>& arguments) {
  RecordOptions options;
  // Without "--", the command starts at the first word that is not one of our options.
  const auto dashes = std::find(arguments.begin(), arguments.end(), "--");
  Arguments rest(arguments.begin(), dashes);
  while (!rest.empty()) {
    if (TakeOwnOption(rest, options)) continue;
    if (dashes == arguments.end()) break;
    options.nsys.push_back(rest[0]);
    rest = rest.subspan(1);
  }
  if (dashes != arguments.end()) rest = Arguments(dashes + 1, arguments.end());
  options.command.assign(rest.begin(), rest.end());
  if (rest.empty() || rest[0].starts_with('-'))
    throw UsageError(
        "record needs a command after --, as in `stepscope record -o run -- python train.py`");
  std::string_view name = options.archive;
  if (!ConsumeSuffix(name, ".zip")) ConsumeSuffix(name, kReportSuffix);
  options.archive =
      (name.empty() ? fmt::format("stepscope-{:08x}", std::random_device()()) : Expanded(name)) +
      ".zip";
  return options;
}

std::optional<int64_t> OwnRank() {
  return FirstNumber({"RANK", "JAX_PROCESS_ID", "OMPI_COMM_WORLD_RANK", "PMI_RANK", "SLURM_PROCID",
                      "JOB_COMPLETION_INDEX"});
}

std::optional<int64_t> JobSize() {
  return FirstNumber(
      {"WORLD_SIZE", "JAX_NUM_PROCESSES", "OMPI_COMM_WORLD_SIZE", "PMI_SIZE", "SLURM_NTASKS"});
}

}  // namespace stepscope

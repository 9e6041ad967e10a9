#pragma once

#include "command/command.h"

namespace stepscope {

constexpr int kCouldNotAnswer = 1;
constexpr int kWrongUsage = 2;
constexpr int kGateFailed = 3;

enum class Output : uint8_t { kText, kJson, kCsv };

struct CommandLine {
  const Command* command = nullptr;  // Null if there is only a message to print, such as help.
  std::string message;
  Request request;
  bool demo = false;
  Output output = Output::kText;
  std::string table;
  bool wide = false;
};

// Throws UsageError.
CommandLine ParseCommandLine(std::vector<std::string> words);

// What a terminal offers for the command besides its own options.
std::vector<OptionSpec> OutputOptions(const Command& command);
// Its own options, and then those.
std::vector<OptionSpec> AllOptions(const Command& command);

// The commands whose names are two words, the first of which is this one.
std::vector<const Command*> CommandsOfGroup(std::string_view group);

struct CommandFailure {
  int status;
  std::string message;
};
// The exit status and message for the exception that is being handled.
CommandFailure CaughtFailure();

}  // namespace stepscope

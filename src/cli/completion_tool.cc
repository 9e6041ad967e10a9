// The shell asks the program at each Tab, so its script holds no list that could go out of date.

#include <fmt/core.h>

#include <algorithm>

#include "base/error.h"
#include "base/text.h"
#include "cli/command_line.h"
#include "cli/console.h"
#include "cli/tools.h"

namespace stepscope {
namespace {

constexpr std::string_view kBash = R"sh(_stepscope() {
  mapfile -t COMPREPLY < <("$1" completion -- "${COMP_WORDS[@]:1:COMP_CWORD}" 2>/dev/null)
}
complete -o default -F _stepscope stepscope
)sh";

constexpr std::string_view kZsh = R"sh(#compdef stepscope
_stepscope() {
  local -a found
  found=(${(f)"$($words[1] completion -- "${(@)words[2,CURRENT]}" 2>/dev/null)"})
  compadd -a found || _files
}
if [[ $funcstack[1] == _stepscope ]]; then _stepscope; else compdef _stepscope stepscope; fi
)sh";

constexpr std::string_view kFish =
    R"sh(complete -c stepscope -a '(stepscope completion -- (commandline -opc)[2..] (commandline -ct | string collect -a))'
)sh";

using Candidates = std::vector<std::string>;

Candidates FirstWords(bool only_analyses) {
  Candidates names;
  for (const Command& command : TerminalCommands()) {
    const std::string_view word = Before(command.name, " ");
    if (std::ranges::count(names, word) == 0 && (!only_analyses || command.reads_capture()))
      names.emplace_back(word);
  }
  if (!only_analyses) names.insert(names.end(), {"demo", "help"});
  return names;
}

// The last word is the one being typed. Where nothing fits, the shell offers files.
Candidates CandidatesFor(const std::vector<std::string>& words) {
  const bool is_option = words.back().starts_with('-');
  const bool demo = words[0] == "demo" && words.size() > 1;
  if (!is_option && (words.size() == 1 || (words.size() == 2 && (demo || words[0] == "help"))))
    return FirstWords(demo);
  Candidates found;
  const Command* command = FindCommand(TerminalCommands(), words[demo ? 1 : 0]);
  for (const Command* member : CommandsOfGroup(words[0])) {
    const std::string_view verb = AfterLast(member->name, " ");
    if (words.size() == 2) found.emplace_back(verb);
    if (command == nullptr || verb == words[1]) command = member;
  }
  if (command == nullptr) command = FindCommand(TerminalCommands(), "report");
  if (words.size() == 2) found.insert(found.end(), command->words.begin(), command->words.end());
  for (const OptionSpec& option : AllOptions(*command)) {
    const std::string flag = fmt::format("--{}", option.name);
    if (!option.value_name.empty() && words.size() > 1 && words[words.size() - 2] == flag)
      return {option.choices.begin(), option.choices.end()};
    if (is_option) found.push_back(flag);
  }
  if (is_option) found.emplace_back("--help");
  if (is_option && words.size() == 1) found.emplace_back("--version");
  if (is_option && demo) found.emplace_back("--serve");
  return found;
}

int Complete(const Request& request) {
  const std::vector<std::string>& words = request.paths;
  if (words.size() > 1 && words[0] == "--") {
    for (const std::string& candidate : CandidatesFor({words.begin() + 1, words.end()})) {
      if (candidate.starts_with(words.back())) Print(candidate + '\n');
    }
    return 0;
  }
  if (words.size() != 1 || !IsAnyOf(words[0], {"bash", "zsh", "fish"}))
    throw UsageError("completion takes bash, zsh or fish");
  Print(words[0] == "bash" ? kBash : (words[0] == "zsh" ? kZsh : kFish));
  return 0;
}

}  // namespace

Command DeclareCompletion() {
  return {
      .name = "completion",
      .summary = "Print a shell's completion script, as in: source <(stepscope completion bash)",
      .work = Complete,
      .input = InputKind::kUnparsed,
      .usage = "bash | zsh | fish",
      .words = {"bash", "zsh", "fish"}};
}

}  // namespace stepscope

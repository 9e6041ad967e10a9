#include "io/process.h"

#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cerrno>
#include <cstdio>
#include <cstdlib>
#include <filesystem>
#include <memory>

#include "base/error.h"
#include "base/text.h"

namespace stepscope {
namespace {

namespace fs = std::filesystem;

std::string NewFolderIn(const std::string& parent) {
  std::error_code error;
  std::string path =
      (parent.empty() ? fs::temp_directory_path(error) : fs::path(parent)) / "stepscope-XXXXXX";
  if (error) throw Error("needs a temporary folder, but TMPDIR names none; set it to one");
  if (mkdtemp(path.data()) == nullptr) {
    throw Error("needs a temporary folder, but " + path + " cannot be made (" +
                std::generic_category().message(errno) + "); check its permissions and space");
  }
  return path;
}

}  // namespace

std::optional<std::string> FindProgram(const std::string& name) {
  std::error_code error;
  std::vector<fs::path> folders{fs::read_symlink("/proc/self/exe", error).parent_path()};
  const std::string path = Environment("PATH");
  for (const std::string_view folder : Split(path, ':')) folders.emplace_back(folder);
  for (const fs::path& folder : folders) {
    fs::path candidate = folder / name;
    if (fs::is_regular_file(candidate, error) && access(candidate.c_str(), X_OK) == 0)
      return candidate;
  }
  return std::nullopt;
}

int StartProgram(const std::vector<std::string>& command, Streams streams) {
  std::vector<char*> arguments;
  arguments.reserve(command.size() + 1);
  for (const std::string& word : command) arguments.push_back(const_cast<char*>(word.c_str()));
  arguments.push_back(nullptr);
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  if (streams.input >= 0) posix_spawn_file_actions_adddup2(&actions, streams.input, STDIN_FILENO);
  if (streams.output >= 0)
    posix_spawn_file_actions_adddup2(&actions, streams.output, STDOUT_FILENO);
  if (streams.errors >= 0)
    posix_spawn_file_actions_adddup2(&actions, streams.errors, STDERR_FILENO);
  pid_t child = 0;
  const int failure =
      posix_spawnp(&child, arguments[0], &actions, nullptr, arguments.data(), environ);
  posix_spawn_file_actions_destroy(&actions);
  if (failure != 0) {
    throw Error("needs " + command[0] + ", which does not start (" +
                std::generic_category().message(failure) + "); install it again");
  }
  return child;
}

int WaitFor(int child) {
  int status = 0;
  while (waitpid(child, &status, 0) < 0 && errno == EINTR) {
  }
  return WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
}

int RunProgram(const std::vector<std::string>& command, const std::string& output_file) {
  using File = std::unique_ptr<FILE, int (*)(FILE*)>;
  const File nothing(std::fopen("/dev/null", "re"), std::fclose);
  const File output(std::fopen(output_file.c_str(), "we"), std::fclose);
  if (!nothing || !output) throw Error("needs room for " + output_file + "; free some disk space");
  const int log = fileno(output.get());
  return WaitFor(StartProgram(command, {fileno(nothing.get()), log, log}));
}

std::string Environment(const std::string& name) {
  const char* value = std::getenv(name.c_str());
  return value == nullptr ? "" : value;
}

void CloseInheritedFiles() {
  std::vector<int> open;
  std::error_code ignored;
  for (const auto& entry : std::filesystem::directory_iterator("/proc/self/fd", ignored))
    open.push_back(ParseNumber<int>(entry.path().filename().native()).value_or(0));
  for (const int file : open) {
    if (file > STDERR_FILENO) close(file);
  }
}

ScratchFolder::ScratchFolder(const std::string& parent) : folder_(NewFolderIn(parent)) {}

}  // namespace stepscope

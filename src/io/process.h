#pragma once

#include <optional>
#include <string>
#include <vector>

#include "io/signals.h"

namespace stepscope {

// Looks beside this program first, then on PATH.
std::optional<std::string> FindProgram(const std::string& name);

// Empty if it is unset.
std::string Environment(const std::string& name);

// File descriptors. A negative one stands for this program's own.
struct Streams {
  int input = -1;
  int output = -1;
  int errors = -1;
};

// Returns the process id. Throws Error if it cannot start.
int StartProgram(const std::vector<std::string>& command, Streams streams = {});
// Returns its exit status, or 128 plus the signal that ended it.
int WaitFor(int child);
// Starts a program and waits for it. Its output and errors go to a file.
int RunProgram(const std::vector<std::string>& command, const std::string& output_file);

// Closes every file but the three standard streams, as closefrom does from glibc 2.34 on.
void CloseInheritedFiles();

// A new temporary folder, which the destructor removes with its contents.
class ScratchFolder {
 public:
  // The parent is the system's temporary folder if it is empty. Throws Error.
  explicit ScratchFolder(const std::string& parent = {});

  std::string PathOf(const std::string& name) const { return folder_.path() + '/' + name; }

 private:
  Unfinished folder_;
};

}  // namespace stepscope

#pragma once

#include <atomic>
#include <string>

namespace stepscope {

// From now on, a signal that ends the program first removes what is unfinished; a limit on file
// size fails a write as a full disk does; and a mapped file that shrinks is an error, not a crash.
void EndCleanlyOnSignals();

// For a server: from now on, what a mapped file has lost by shrinking reads as zeros.
void OutliveShrinkingFiles();

// From now on, the first Ctrl-C or SIGTERM only sets the result, and a second ends the program.
const std::atomic<bool>& CatchFirstInterrupt();

// Safe in a signal handler.
void RemoveUnfinished();

// A file or folder that is removed when this ends, or when a signal ends the program.
class Unfinished {
 public:
  explicit Unfinished(std::string path);
  Unfinished(const Unfinished&) = delete;
  Unfinished& operator=(const Unfinished&) = delete;
  ~Unfinished();

  const std::string& path() const { return path_; }

 private:
  const std::string path_;
  size_t slot_ = 0;
};

}  // namespace stepscope

#pragma once

#include <atomic>
#include <string>

namespace stepscope {

// Installs handlers so that a fatal signal first removes every Unfinished file, the file size limit
// fails a write as a full disk does, and a mapped file that shrinks is an error and not a crash.
void EndCleanlyOnSignals();

// Makes the lost part of a mapped file that shrinks read as zeros, so that a server keeps going.
void OutliveShrinkingFiles();

// Makes the first Ctrl-C or SIGTERM only set the returned flag. A second one ends the program.
const std::atomic<bool>& CatchFirstInterrupt();

// Removes every Unfinished file and folder. It is safe to call in a signal handler.
void RemoveUnfinished();

// A file or folder that is removed by the destructor, or when a signal ends the program.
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

#pragma once

#include <chrono>
#include <string>

// Tells whether a file has changed. Its size and its time of modification are not enough, since
// `cp -p` and `touch` can restore both; nobody can set the time of its last change of status.
namespace stepscope {

struct FileVersion {
  std::string id;  // Empty unless it is a regular file.
  // A file can change again within one tick of its file system's clock, and keep its id. This is
  // the time until that tick ends, or zero if it has ended.
  std::chrono::nanoseconds unsettled{};
};

FileVersion VersionOf(const std::string& path);

// Waits for that tick to pass. A file that is still changing then gets an id that never recurs.
std::string SettledVersionOf(const std::string& path);

}  // namespace stepscope

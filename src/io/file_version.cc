#include "io/file_version.h"

#include <fmt/core.h>
#include <sys/stat.h>

#include <atomic>
#include <thread>

namespace stepscope {

FileVersion VersionOf(const std::string& path) {
  using namespace std::chrono;
  struct stat status {};
  if (stat(path.c_str(), &status) != 0 || !S_ISREG(status.st_mode)) return {};
  const nanoseconds changed = seconds(status.st_ctim.tv_sec) + nanoseconds(status.st_ctim.tv_nsec);
  // A time without a fraction suggests a coarse file system, such as FAT with its 2-second ticks.
  const milliseconds tick(status.st_ctim.tv_nsec == 0 ? 2000 : 20);
  const nanoseconds age = system_clock::now().time_since_epoch() - changed;
  return {fmt::format("{} {} {} {}.{} {}", status.st_dev, status.st_ino, status.st_size,
                      status.st_mtim.tv_sec, status.st_mtim.tv_nsec, changed.count()),
          abs(age) < tick ? tick - age : nanoseconds()};
}

std::string SettledVersionOf(const std::string& path) {
  static std::atomic<uint64_t> changing;
  const FileVersion first = VersionOf(path);
  if (first.unsettled.count() == 0) return first.id;
  std::this_thread::sleep_for(first.unsettled);
  return VersionOf(path).id == first.id ? first.id : fmt::format("changing {}", ++changing);
}

}  // namespace stepscope

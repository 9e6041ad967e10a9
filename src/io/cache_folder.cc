#include "io/cache_folder.h"

#include <fcntl.h>
#include <sys/stat.h>

#include <algorithm>
#include <ctime>
#include <filesystem>

#include "base/text.h"
#include "io/process.h"

namespace stepscope {
namespace {

namespace fs = std::filesystem;

struct Entry {
  std::pair<time_t, int64_t> used;
  uint64_t bytes;
  std::string path;
};

// Errors are ignored, because other processes may remove files during the listing.
void AddEntries(const fs::path& folder, std::vector<Entry>& entries) {
  std::error_code error;
  for (fs::recursive_directory_iterator it(folder, error);
       !error && it != fs::recursive_directory_iterator(); it.increment(error)) {
    struct stat status {};
    if (lstat(it->path().c_str(), &status) == 0 && S_ISREG(status.st_mode))
      entries.push_back({{status.st_mtim.tv_sec, status.st_mtim.tv_nsec},
                         static_cast<uint64_t>(status.st_size),
                         it->path()});
  }
}

std::vector<fs::path> Kinds() {
  std::vector<fs::path> kinds;
  std::error_code error;
  for (fs::directory_iterator it(CacheRoot(), error); !error && it != fs::directory_iterator();
       it.increment(error))
    kinds.push_back(it->path());
  std::sort(kinds.begin(), kinds.end());
  return kinds;
}

}  // namespace

std::string CacheRoot() {
  const std::string cache = Environment("XDG_CACHE_HOME");
  const std::string home = Environment("HOME");
  if (cache.empty() && home.empty()) return {};
  return (cache.empty() ? home + "/.cache" : cache) + "/stepscope";
}

// The folder is private, because entries hold profiles and even a job's environment variables.
std::string CacheFolder(std::string_view kind) {
  if (CacheRoot().empty()) return {};
  const fs::path folder = fs::path(CacheRoot()) / kind;
  std::error_code error;
  if (fs::create_directories(folder, error)) fs::permissions(folder, fs::perms::owner_all, error);
  return error ? "" : folder.string();
}

uint64_t CacheLimit() {
  constexpr double kDefaultGib = 8;
  constexpr double kLargestGib = 1e9;
  const double gib = ParseNumber<double>(Environment("STEPSCOPE_CACHE_GIB")).value_or(kDefaultGib);
  return static_cast<uint64_t>((gib >= 0 ? std::min(gib, kLargestGib) : kDefaultGib) * 0x1p30);
}

void MarkUsed(const std::string& path) { utimensat(AT_FDCWD, path.c_str(), nullptr, 0); }

void TrimCache() {
  constexpr size_t kMostEntries = 4096;
  constexpr time_t kLongestWriteSeconds = 3600;
  std::vector<Entry> entries;
  for (const char* kind : {"answers", "nsys", "traces"})
    AddEntries(fs::path(CacheRoot()) / kind, entries);
  std::sort(entries.begin(), entries.end(), [](auto& a, auto& b) { return a.used > b.used; });
  const uint64_t limit = CacheLimit();
  uint64_t kept = 0;
  for (size_t i = 0; i < entries.size(); ++i) {
    const Entry& entry = entries[i];
    const bool abandoned = entry.path.ends_with(".part") &&
                           entry.used.first < std::time(nullptr) - kLongestWriteSeconds;
    std::error_code error;
    if (abandoned || i >= kMostEntries || kept + entry.bytes > limit) {
      fs::remove(entry.path, error);
    } else {
      kept += entry.bytes;
    }
  }
}

std::vector<CacheUse> CacheUses() {
  std::vector<CacheUse> uses;
  for (const fs::path& kind : Kinds()) {
    std::vector<Entry> entries;
    AddEntries(kind, entries);
    CacheUse& use = uses.emplace_back(CacheUse{kind.filename(), entries.size()});
    for (const Entry& entry : entries) use.bytes += entry.bytes;
  }
  return uses;
}

bool ClearCache() {
  bool cleared = true;
  for (const fs::path& kind : Kinds()) {
    std::error_code error;
    fs::remove_all(kind, error);
    cleared = cleared && !error;
  }
  return cleared;
}

}  // namespace stepscope

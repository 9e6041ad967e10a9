#include "server/capture_store.h"

#include <fmt/core.h>
#include <malloc.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <fstream>

namespace stepscope::server {
namespace {

std::string VersionOf(const std::vector<std::string>& files) {
  std::string version;
  for (const std::string& file : files) {
    struct stat facts {};
    stat(file.c_str(), &facts);
    version += fmt::format("{} {} {} {}.{};", file, facts.st_ino, facts.st_size,
                           facts.st_mtim.tv_sec, facts.st_mtim.tv_nsec);
  }
  return version;
}

}  // namespace

std::optional<CaptureStore::Entry> CaptureStore::Touch(const std::vector<std::string>& paths) {
  const std::lock_guard lock(mutex_);
  const auto entry = std::find_if(entries_.begin(), entries_.end(),
                                  [&](const Entry& held) { return held.paths == paths; });
  if (entry == entries_.end()) return std::nullopt;
  entries_.splice(entries_.begin(), entries_, entry);
  return *entry;
}

std::shared_ptr<OpenCapture> CaptureStore::Open(const std::vector<std::string>& paths) {
  // Searching a folder takes longer than a zoom may, so only its known files are checked each time.
  const std::chrono::seconds search_every(IsUrl(paths[0]) ? 30 : 1);
  if (const std::optional<Entry> held = Touch(paths);
      held && Clock::now() - held->searched < search_every &&
      VersionOf(held->files) == held->version)
    return held->capture;

  Capture found = roots_.Find(paths);
  Entry fresh{.paths = paths, .searched = Clock::now()};
  size_t stored_bytes = 0;
  for (const HostFile& file : found.files) {
    fresh.files.push_back(file.path);
    stored_bytes += file.size;
  }
  fresh.version = VersionOf(fresh.files);
  std::unique_lock lock(mutex_);
  for (Entry& entry : entries_) {
    if (entry.paths != paths || entry.version != fresh.version) continue;
    entry.searched = fresh.searched;
    return entry.capture;
  }
  entries_.remove_if([&](const Entry& entry) { return entry.paths == paths; });
  fresh.capture = std::make_shared<OpenCapture>(std::move(found), use_cache_);
  entries_.push_front(fresh);
  lock.unlock();
  Trim(stored_bytes);
  return fresh.capture;
}

void CaptureStore::Trim(size_t incoming_bytes) {
  constexpr size_t kMostEntries = 256;
  std::list<Entry> dropped;
  {
    const std::lock_guard lock(mutex_);
    size_t total = incoming_bytes;
    for (const Entry& entry : entries_) total += entry.capture->bytes();
    while (entries_.size() > 1 && (total > budget_bytes_ || entries_.size() > kMostEntries)) {
      total -= std::min(total, entries_.back().capture->bytes());
      dropped.splice(dropped.end(), entries_, std::prev(entries_.end()));
    }
  }
  if (dropped.empty()) return;
  dropped.clear();
  malloc_trim(0);
}

std::vector<std::pair<std::string, size_t>> CaptureStore::Held() {
  const std::lock_guard lock(mutex_);
  std::vector<std::pair<std::string, size_t>> held;
  for (const Entry& entry : entries_) {
    if (entry.capture->bytes() > 0) held.emplace_back(entry.paths[0], entry.capture->bytes());
  }
  return held;
}

size_t DefaultMemoryBudget() {
  auto memory = static_cast<size_t>(sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE));
  for (const char* file :
       {"/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes"}) {
    if (size_t limit = 0; std::ifstream(file) >> limit) memory = std::min(memory, limit);
  }
  return memory / 2;
}

}  // namespace stepscope::server

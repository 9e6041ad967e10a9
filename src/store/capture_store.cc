#include "store/capture_store.h"

#include <malloc.h>
#include <unistd.h>

#include <algorithm>
#include <fstream>

#include "base/cancellation.h"
#include "base/codec.h"
#include "io/file_version.h"
#include "io/storage.h"
#include "store/discovery/engine_files.h"
#include "store/discovery/packed_folder.h"

namespace stepscope {
namespace {

std::string VersionsOf(const Capture& capture) {
  std::string versions;
  std::string_view previous;  // The hosts of one archive share a path.
  for (const HostFile& file : capture.files) {
    if (std::exchange(previous, file.path) != file.path)
      versions += file.path + ' ' + SettledVersionOf(file.path) + ';';
    if (file.unpacked) continue;
    for (const std::string& stage : file.StageLocations()) versions += SettledVersionOf(stage);
    for (const GraphFile& graphs : GraphFilesOf(file)) versions += SettledVersionOf(graphs.path);
  }
  return versions;
}

// An archive may have changed since it was unpacked, and which members are read may change too.
std::string MembersOf(const Capture& capture) {
  std::string members;
  for (const HostFile& file : capture.files) {
    if (file.unpacked) members += file.member + ' ' + file.unpacked->version + ';';
  }
  return members;
}

}  // namespace

std::shared_ptr<CaptureStore::Entry> CaptureStore::Current(const Paths& paths) const {
  const auto found = std::ranges::find_if(
      entries_, [&](const auto& entry) { return !entry->outdated && entry->paths == paths; });
  return found == entries_.end() ? nullptr : *found;
}

std::shared_ptr<CaptureStore::Entry> CaptureStore::Find(const Paths& paths) {
  // Searching a folder would delay every zoom, so between searches the viewer checks only the files
  // that it already knows.
  const bool for_viewer = settings_.holding == Holding::kEverything;
  const std::chrono::seconds search_every(storage::IsBucket(paths[0]) ? 30 : 1);
  std::unique_lock lock(mutex_);
  std::shared_ptr<Entry> held = Current(paths);
  const bool is_recent = for_viewer && held && Clock::now() - held->searched < search_every;
  lock.unlock();
  if (is_recent && VersionsOf(held->capture.found()) == held->version) return held;

  const Capture found = settings_.find(paths);
  // A pipe's bytes can be read only once, and the next request gets others.
  const bool is_pipe = !for_viewer && std::ranges::any_of(found.files, [](const HostFile& file) {
    return VersionOf(file.path).id.empty();
  });
  const auto fresh = std::make_shared<Entry>(paths, found);
  fresh->version = VersionsOf(found);
  fresh->identity = MembersOf(found);
  // The viewer does not read a capture again merely because a newer one has begun beside it.
  if (!for_viewer) fresh->identity += Encode(found.name, found.caveats);
  const auto is_current = [&] {
    held = Current(paths);
    return held && !is_pipe && held->version == fresh->version && held->identity == fresh->identity;
  };
  lock.lock();
  if (!is_current()) {
    lock.unlock();
    fresh->expected_bytes = is_pipe ? 0 : ExpectedBytes(found);
    // A capture beyond the budget is read a batch at a time, and must not push others out.
    if (!for_viewer && fresh->expected_bytes > settings_.budget_bytes) fresh->expected_bytes = 0;
    if (fresh->expected_bytes > 0) fresh->capture.set_holding(settings_.holding);
    lock.lock();
  }
  if (is_current()) {
    held->searched = fresh->searched;
    return held;
  }
  if (held) held->outdated = true;
  return entries_.emplace_back(fresh);
}

bool CaptureStore::HasRoomFor(const Entries& wanted) const {
  size_t needed = 0;
  for (const auto& entry : wanted)
    needed += entry->users == 0 && !entry->capture.has_hosts() ? entry->expected_bytes : 0;
  size_t in_use = 0;
  size_t largest = 0;
  for (const auto& entry : entries_) {
    if (entry->users == 0 || std::ranges::count(wanted, entry) > 0) continue;
    in_use += entry->bytes();
    largest = std::max(largest, entry->bytes());
  }
  // One capture that fills the budget, or is stuck, must leave room for small ones.
  return needed == 0 || in_use == 0 || in_use + needed <= settings_.budget_bytes ||
         in_use - largest + needed <= settings_.budget_bytes / 8;
}

std::vector<std::shared_ptr<OpenCapture>> CaptureStore::Open(const std::vector<Paths>& captures) {
  std::vector<std::shared_ptr<OpenCapture>> opened;
  if (settings_.holding == Holding::kNothing) {
    for (const Paths& paths : captures)
      opened.push_back(std::make_shared<OpenCapture>(settings_.find(paths)));
    return opened;
  }
  Entries wanted;
  for (const Paths& paths : captures) wanted.push_back(Find(paths));
  std::unique_lock lock(mutex_);
  while (
      !released_.wait_for(lock, std::chrono::milliseconds(100), [&] { return HasRoomFor(wanted); }))
    ThrowIfCancelled();
  for (const std::shared_ptr<Entry>& entry : wanted) {
    if (entry->users++ == 0)
      entry->reserved = !entry->capture.has_hosts() ? entry->expected_bytes : 0;
    // The entry may have been dropped during the wait, and found again by another request.
    entries_.remove(entry);
    entry->outdated = entry->outdated || Current(entry->paths) != nullptr;
    entries_.push_front(entry);
    opened.emplace_back(&entry->capture,
                        [this, used = entry](OpenCapture*) mutable { Release(std::move(used)); });
  }
  Trim(std::move(lock));
  // Other requests for the same captures need no room of their own.
  released_.notify_all();
  return opened;
}

void CaptureStore::Release(std::shared_ptr<Entry> entry) {
  std::unique_lock lock(mutex_);
  const bool was_read = --entry->users == 0 && entry->reserved > 0;
  // SQL loads even a capture that is too large to keep, and a host that failed may work next time.
  if (settings_.holding == Holding::kWhatFits &&
      (entry->expected_bytes == 0 || entry->capture.lacks_a_host()))
    entry->outdated = true;
  entry.reset();  // The list still holds it.
  Trim(std::move(lock));
  // Reading frees much memory, which malloc would otherwise keep for the thread that did it.
  if (was_read) malloc_trim(0);
  released_.notify_all();
}

void CaptureStore::Trim(std::unique_lock<std::mutex> lock) {
  constexpr size_t kMostEntries = 256;
  size_t total = 0;
  for (const auto& entry : entries_) total += entry->bytes();
  // Half of the memory reserved for reading is freed once the read ends, so no other capture is
  // dropped to make room for that half.
  if (const Entry& latest = *entries_.front(); !latest.capture.has_hosts())
    total -= latest.bytes() / 2;
  Entries dropped;
  for (auto next = entries_.end(); next != entries_.begin();) {
    const auto entry = std::prev(next);
    const bool crowds =
        (total > settings_.budget_bytes && (*entry)->bytes() > 0) || entries_.size() > kMostEntries;
    if ((*entry)->users == 0 && ((*entry)->outdated || (crowds && entry != entries_.begin()))) {
      total -= std::min(total, (*entry)->bytes());
      dropped.splice(dropped.end(), entries_, entry);
    } else {
      next = entry;
    }
  }
  lock.unlock();
  if (dropped.empty()) return;
  dropped.clear();
  malloc_trim(0);
}

std::vector<std::pair<std::string, size_t>> CaptureStore::Held() {
  const std::lock_guard lock(mutex_);
  std::vector<std::pair<std::string, size_t>> held;
  for (const auto& entry : entries_) {
    if (entry->capture.has_hosts()) held.emplace_back(entry->paths[0], entry->capture.bytes());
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

}  // namespace stepscope

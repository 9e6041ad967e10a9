#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

// Files on a disk or in a bucket. The functions take many paths, because requests to a bucket are
// much faster in parallel. All throw Error with a message that names the path.
namespace stepscope::storage {

struct Entry {
  std::string path;
  bool is_folder = false;
  uint64_t size = 0;
  double modified = 0;  // Unix seconds.
  std::string version;  // Of an object in a bucket.

  std::string_view name() const;
};

using Entries = std::vector<Entry>;

// Whether it starts with a scheme, such as gs://.
bool IsBucket(std::string_view path);
// Removes trailing slashes, and in a bucket's path also doubled ones.
std::string Trimmed(std::string_view path);
std::string Parent(std::string_view path);
// A path that means the same from any working folder.
std::string Absolute(const std::string& path);

// False for a folder on a disk that this user may not look into.
bool CanList(const std::string& folder);

enum class Depth : uint8_t { kChildren, kAllFiles };

// Sorted by path. A folder that does not exist is empty, and a file lists as itself.
std::vector<Entries> List(const std::vector<std::string>& folders, Depth depth);
Entries List(const std::string& folder, Depth depth);

// Where each can be read on this machine: in place, or in the cache. Empty for an object that has
// been deleted since it was listed.
std::vector<std::string> LocalCopies(const Entries& files);
// The first bytes of objects in a bucket.
std::vector<std::string> Heads(const Entries& files);

// Each file appears whole or not at all, and its folder is made.
void Put(const std::string& path, std::string_view bytes);
// The sources must be files on this machine.
void Copy(const std::vector<std::pair<std::string, std::string>>& from_and_to);
void Remove(const std::string& path);

}  // namespace stepscope::storage

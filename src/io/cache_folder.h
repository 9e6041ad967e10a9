#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

// $XDG_CACHE_HOME/stepscope, which has a subfolder for each kind of entry. Nothing here throws: a
// cache that cannot be used is no cache.
namespace stepscope {

// Empty if there is no home.
std::string CacheRoot();
// Made if need be, for its owner alone. Empty if it cannot be.
std::string CacheFolder(std::string_view kind);
uint64_t CacheLimit();

// Keeps an entry from being the next to go.
void MarkUsed(const std::string& path);
// Removes the least recently used entries beyond the limit.
void TrimCache();

struct CacheUse {
  std::string kind;
  uint64_t files = 0;
  uint64_t bytes = 0;
};
std::vector<CacheUse> CacheUses();
// Returns false if something is left.
bool ClearCache();

}  // namespace stepscope

#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

// $XDG_CACHE_HOME/stepscope, which has a subfolder for each kind of entry. Nothing here throws:
// if the folder cannot be used, the program works without a cache.
namespace stepscope {

// Empty if neither XDG_CACHE_HOME nor HOME is set.
std::string CacheRoot();
// Creates the subfolder, readable only by its owner. Returns an empty path if that fails.
std::string CacheFolder(std::string_view kind);
uint64_t CacheLimit();

// Makes an entry the most recently used one.
void MarkUsed(const std::string& path);
// Removes the least recently used entries beyond the limit.
void TrimCache();

struct CacheUse {
  std::string kind;
  uint64_t files = 0;
  uint64_t bytes = 0;
};
std::vector<CacheUse> CacheUses();
// Returns false if a file could not be removed.
bool ClearCache();

}  // namespace stepscope

#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

// Which of a folder's files are profiles, and what their names say.
namespace stepscope {

struct FileName {
  std::string stem;
  bool compressed = false;
  // These are false unless it has a suffix that only profiles have. See Suffix in import/formats.h.
  bool own_suffix = false;
  bool original = false;
  bool copy = false;
};

FileName ParseFileName(const std::filesystem::path& path);
bool IsNamedLikeProfile(const std::filesystem::path& path);
// Whether the name contains a suffix that profiles share with other files.
bool MayBeNamedLikeProfile(std::string_view name);
// Copy tools keep unfinished files and metadata under such names.
bool IsNamedLikeLeftover(const std::filesystem::path& path);

// A file named like a profile counts even if it is broken, so that its loss is reported.
bool IsProfile(const std::filesystem::path& path);
bool IsDump(const std::filesystem::path& path);
bool LooksWhole(const std::filesystem::path& file);

// Removes the files that repeat another's events: a compressed copy, the JSON trace that JAX writes
// beside an XPlane file, and a raw report that has been exported.
void DropDuplicates(std::vector<std::filesystem::path>& files);
// PyTorch writes "WORKER.TIMESTAMP.pt.trace.json" for each window of a schedule, all to one folder.
std::optional<uint64_t> TimestampOf(const std::filesystem::path& file);

}  // namespace stepscope

#pragma once

#include <filesystem>
#include <string>
#include <vector>

// Which of a folder's files are profiles, and what their names say.
namespace stepscope {

struct FileName {
  std::string stem;
  bool compressed = false;
  bool xplane = false;
  bool json_twin = false;  // JAX writes one beside each XPlane file, with the same events.
};

FileName ParseFileName(const std::filesystem::path& path);
bool IsNamedLikeProfile(const std::filesystem::path& path);
// Whether it has an ending that profiles share with other files.
bool MayBeNamedLikeProfile(std::string_view name);
// Copy tools keep unfinished files and metadata under such names.
bool IsNamedLikeLeftover(const std::filesystem::path& path);

// A file named like a profile counts even if it is broken, so that its loss is reported.
bool IsProfile(const std::filesystem::path& path);
bool LooksWhole(const std::filesystem::path& file);

// Leaves one file for each host: not its JSON twin, a compressed copy, or an exported report.
void DropTwins(std::vector<std::filesystem::path>& files);
// PyTorch writes "WORKER.TIMESTAMP.pt.trace.json" for each window of a schedule, all to one folder.
// Leaves one window's files, and returns the others.
std::vector<std::filesystem::path> TakeEarlierWindows(std::vector<std::filesystem::path>& files);

}  // namespace stepscope

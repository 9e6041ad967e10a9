#pragma once

#include <filesystem>
#include <map>

#include "runs/captures.h"

// Searches a disk or a bucket for the folders that hold profiles.
namespace stepscope {

struct CaptureFolder {
  std::filesystem::path path;
  std::vector<std::filesystem::path> files;
  bool packed = false;  // The path is that of a tar or a zip, which is then the only file.
  std::map<std::filesystem::path, storage::Entry> objects;  // The files that are still in a bucket.
  runs::CaptureRecord record{.state = runs::CaptureState::kComplete};
  bool only_dumps = false;
};

// The captures at any depth under a path, newest first. Throws Error.
std::vector<CaptureFolder> FindCaptureFolders(const std::string& given);

// If the path is a run, what its processes stored when its newest attempt stalled or failed.
std::vector<std::filesystem::path> FailuresOfRun(const std::string& given);

// Replaces the files that are in a bucket with copies in the cache. Throws Error.
void Download(CaptureFolder& folder);

}  // namespace stepscope

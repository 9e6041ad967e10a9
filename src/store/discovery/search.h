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
};

// The captures at any depth under a path, newest first. Throws Error.
std::vector<CaptureFolder> FindCaptureFolders(const std::string& given);

// Replaces the files that are in a bucket with copies in the cache. Throws Error.
void Download(CaptureFolder& folder);

}  // namespace stepscope

#pragma once

#include <memory>
#include <string>
#include <vector>

#include "base/caveats.h"
#include "import/common/source.h"

namespace stepscope {

struct Trace;
struct UnpackedFolder;

struct HostFile {
  std::string host;
  std::string path;
  uint64_t size = 0;
  std::shared_ptr<const Input> input;  // Set if the bytes are not in a file.
  std::string part;                    // The process's name in a combined archive.
  std::shared_ptr<const nsight::Archive> archive;
  // If `path` is a tar or a zip of a folder: the file's place in it, with a slash before it.
  std::string member;
  std::shared_ptr<const UnpackedFolder> unpacked;
  // Reads a private copy, so that a long-lived process is safe if the file is overwritten.
  bool read_from_copy = false;
  std::vector<std::string> stages;  // The names of the files beside it that have the rest.

  // The file on a disk that holds the bytes.
  std::string Location() const;
  std::vector<std::string> StageLocations() const;
};

// What another process needs in order to read a HostFile.
struct HostAddress {
  std::string host;
  std::string path;
  uint64_t size = 0;
  std::string part;
  std::string member;
  std::vector<std::string> stages;

  static HostAddress Of(const HostFile& file) {
    return {file.host, file.path, file.size, file.part, file.member, file.stages};
  }
  // Downloads it if it is in a bucket, and unpacks its archive if it is in one. Throws Error.
  HostFile Open() const;
};

// One profiling window over one or more hosts.
struct Capture {
  std::string name;
  std::vector<HostFile> files;
  Caveats caveats;
  std::vector<std::shared_ptr<const Trace>> hosts;  // Empty until LoadCapture has read the files.

  uint64_t bytes() const;  // Of its files.
};

// Each path is a file, a capture's folder, or a run or any folder with captures at any depth, of
// which the newest complete one is taken. Together they are the hosts of one capture. A tar or a
// zip is the folder that it holds. What is in a bucket is copied to the cache. Throws Error.
Capture FindCapture(const std::vector<std::string>& paths);

// The same for a cluster, whose workers each download their own hosts. Plain profiles in a bucket
// stay there, and their paths are the bucket's. An archive is still copied, to see what it holds.
Capture FindCaptureInPlace(const std::vector<std::string>& paths);

// Every capture under a folder, newest first, as paths for FindCapture. Those that are still being
// written or uploaded are left out, with a caveat. Nothing large is downloaded. Throws Error.
std::vector<std::string> ListCaptures(const std::string& root, Caveats* caveats = nullptr);

// The same, with a path for each window of a PyTorch schedule, which stands for that window even
// after newer ones have come.
std::vector<std::string> ListRecordings(const std::string& root);

// Like ListRecordings for a tar or a zip, which this unpacks. Throws Error.
std::vector<std::string> ListPackedCaptures(const std::string& archive);

// The folder that FindCapture would read, but never an incomplete one. Throws Error.
std::string NewestCompleteCapture(const std::string& root, Caveats& caveats);

}  // namespace stepscope

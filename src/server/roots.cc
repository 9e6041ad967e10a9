#include "server/roots.h"

#include <algorithm>
#include <filesystem>

#include "base/text.h"
#include "io/storage.h"
#include "runs/run_folder.h"
#include "server/http.h"
#include "store/discovery/packed_folder.h"
#include "store/discovery/recordings.h"

namespace stepscope::server {
namespace {

namespace fs = std::filesystem;

bool IsWithin(std::string_view path, std::string_view root) {
  ConsumeSuffix(root, "/");
  return !path.empty() && ConsumePrefix(path, root) && (path.empty() || path[0] == '/');
}

[[noreturn]] void RefuseOutside(const std::string& path) {
  throw Refusal(kForbidden, path.substr(0, path.find('\0')) +
                                ": is outside the paths that this server was started with; give "
                                "it to `stepscope serve` too");
}

// Empty if it cannot be told where the path leads.
std::string RealPath(const std::string& path) {
  if (path.empty() || path.find('\0') != std::string::npos) return {};
  std::error_code error;
  const bool climbs = Contains('/' + path + '/', "/../");
  if (storage::IsBucket(path)) return climbs ? "" : path;
  // Past a part that is missing, ".." would be undone as text, and links after it not followed.
  const fs::path real =
      climbs ? fs::canonical(path, error) : fs::weakly_canonical(fs::absolute(path, error), error);
  return error ? "" : real.string();
}

}  // namespace

Roots::Roots(const std::vector<std::string>& paths) {
  for (const std::string& path : paths) {
    std::error_code error;
    const fs::path real =
        storage::IsBucket(path) ? RealPath(path) : storage::Trimmed(RealPath(path));
    const bool may_come = !real.has_extension() && fs::is_directory(real.parent_path(), error);
    if (real.empty() || (!storage::IsBucket(path) && !fs::exists(path, error) && !may_come))
      throw Error(path + ": no such file or folder; check the path");
    const fs::path given = fs::absolute(path, error);
    const bool is_file = fs::is_regular_file(path, error);
    roots_.push_back({is_file ? RealPath(given.parent_path()) / given.filename() : real, real});
  }
}

Roots::Roots(std::vector<Capture> built_in) : built_in_(std::move(built_in)) {}

std::vector<std::string> Roots::paths() const {
  std::vector<std::string> all;
  all.reserve(built_in_.size() + roots_.size());
  for (const Capture& capture : built_in_) all.push_back(capture.name);
  for (const Root& root : roots_) all.push_back(root.shown);
  return all;
}

std::vector<std::string> Roots::Folders() const {
  std::vector<std::string> folders;
  for (const Root& root : roots_) {
    if (std::error_code error; storage::IsBucket(root.real) || fs::is_directory(root.real, error))
      folders.push_back(root.shown);
  }
  return folders;
}

bool Roots::Holds(const std::string& path) const {
  if (is_built_in()) return std::ranges::count(built_in_, path, &Capture::name) > 0;
  const std::string real = RealPath(path);
  return std::ranges::any_of(roots_, [&](const Root& root) { return IsWithin(real, root.real); });
}

void Roots::Require(const std::string& path) const {
  if (!Holds(path)) RefuseOutside(path);
}

std::string Roots::Resolve(const std::string& path) const {
  if (path.empty()) return paths()[0];
  std::vector<std::string> candidates{path};
  if (!storage::IsBucket(path) && !path.starts_with('/')) {
    for (const Root& root : roots_) {
      if (std::error_code error; !fs::is_regular_file(root.real, error))
        candidates.push_back(fs::path(root.shown) / path);
    }
  }
  std::erase_if(candidates, [&](const std::string& candidate) { return !Holds(candidate); });
  if (candidates.empty()) RefuseOutside(path);
  for (const std::string& candidate : candidates) {
    std::error_code error;
    if (is_built_in() || storage::IsBucket(candidate) ||
        fs::exists(SplitRecording(candidate).folder, error) || PackedFolderOn(candidate))
      return candidate;
  }
  throw Refusal(kNotFound, path + ": no such file or folder; check the path");
}

void Roots::RequireRun(const std::string& run) const {
  if (storage::IsBucket(run)) return Require(run);
  for (const char* part : {"run.json", "processes", "metrics", "captures", "attempts"}) {
    const fs::path place = fs::path(run) / part;
    Require(place);
    std::error_code error;
    for (fs::recursive_directory_iterator at(place, error), end; !error && at != end;
         at.increment(error)) {
      if (std::error_code gone; at->is_symlink(gone)) Require(at->path());
    }
  }
  // A search goes on below a folder that lacks either, to runs whose links were not checked.
  std::error_code error;
  if (!fs::exists(run + "/run.json", error) || !fs::exists(run + "/processes", error))
    runs::ReadRun(run);
}

Capture Roots::Find(const std::vector<std::string>& paths) const {
  if (is_built_in()) return *std::ranges::find(built_in_, paths[0], &Capture::name);
  Capture capture = FindCapture(paths);
  for (HostFile& file : capture.files) file.read_from_copy = true;
  // The files of a bucket are read from copies elsewhere.
  if (std::ranges::all_of(paths, storage::IsBucket)) return capture;
  for (const HostFile& file : capture.files) {
    Require(file.path);
    for (const std::string& stage :
         file.unpacked ? std::vector<std::string>() : file.StageLocations())
      Require(stage);
    std::error_code error;
    if (fs::is_other(file.path, error))
      throw Error(file.path + ": is a pipe or a device; the viewer reads only ordinary files");
  }
  return capture;
}

std::vector<std::string> Roots::List(const std::string& folder) const {
  if (is_built_in()) return {folder};
  if (std::error_code error; !storage::IsBucket(folder) && !fs::exists(folder, error)) return {};
  std::vector<std::string> captures =
      IsPackedFolder(folder) ? ListPackedCaptures(folder) : ListRecordings(folder);
  std::erase_if(captures, [&](const std::string& path) { return !Holds(path); });
  return captures;
}

}  // namespace stepscope::server

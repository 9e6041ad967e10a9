#include "store/discovery/search.h"

#include <fmt/core.h>

#include <algorithm>
#include <set>

#include "base/error.h"
#include "base/text.h"
#include "import/formats.h"
#include "io/tar.h"
#include "runs/documents.h"
#include "store/discovery/packed_folder.h"
#include "store/discovery/profile_files.h"
#include "store/discovery/recordings.h"

namespace stepscope {
namespace {

namespace fs = std::filesystem;

// Throws Error for a run of a newer format.
bool IsRun(const std::string& folder) {
  const storage::Entries main = storage::List(folder + "/run.json", storage::Depth::kChildren);
  if (main.size() != 1) return false;
  const runs::Document document = std::move(runs::ReadDocuments(main)[0]);
  if (document.too_new) throw Error(document.failure);
  return document.json["format"].Integer().has_value();
}

bool MayBeLeftEmpty(const fs::path& file) {
  return HasSuffix(file.extension().native(), Suffix::kCreatedEmpty);
}

// A folder that holds profiles is a capture, and is not searched further. One that holds only dumps
// is, since they are often left in a job's log folder. A tar counts as a subfolder.
void FindFolders(const fs::path& folder, std::set<fs::path>& visited,
                 std::vector<CaptureFolder>& found) {
  std::error_code error;
  if (!visited.insert(fs::canonical(folder, error)).second) return;
  if (fs::exists(folder / "run.json", error) && fs::exists(folder / "processes", error)) {
    FindFolders(folder / "plugins", visited, found);
    return;
  }
  std::vector<fs::path> files;
  std::vector<fs::path> subfolders;
  std::vector<fs::path> empty_files;
  std::vector<fs::path> others;
  for (fs::directory_iterator entry(folder, error); !error && entry != fs::directory_iterator();
       entry.increment(error)) {
    std::error_code unreadable;
    if (entry->is_directory(unreadable)) {
      if (!entry->path().filename().string().starts_with('.')) subfolders.push_back(entry->path());
    } else if (entry->is_regular_file(unreadable) ? IsProfile(entry->path())
                                                  : ParseFileName(entry->path()).original) {
      files.push_back(entry->path());
    } else if (MayBeLeftEmpty(entry->path()) && entry->file_size(unreadable) == 0) {
      empty_files.push_back(entry->path());
    } else {
      others.push_back(entry->path());
    }
  }
  if (error && visited.size() == 1) {
    throw Error(fmt::format("{}: cannot be listed ({}); check its permissions", folder.string(),
                            error.message()));
  }
  // Beside JSON traces, an empty JSON file is likely a rank that never wrote.
  if (std::ranges::any_of(files, MayBeLeftEmpty))
    files.insert(files.end(), empty_files.begin(), empty_files.end());
  DropDuplicates(files);
  if (const auto recordings = SeparateRecordings(files); !recordings.empty()) {
    for (const auto& [label, own] : recordings)
      found.push_back({.path = own.size() == 1 ? own[0] : folder / ('@' + label), .files = own});
    return;
  }
  if (!files.empty()) {
    const bool only_dumps = std::ranges::all_of(files, IsDump);
    found.push_back({.path = folder, .files = std::move(files), .only_dumps = only_dumps});
    if (!only_dumps) return;
  }
  std::sort(others.begin(), others.end());
  for (const fs::path& file : others) {
    if (IsPackedCapture(file)) found.push_back({file, {file}, /*packed=*/true});
  }
  std::sort(subfolders.begin(), subfolders.end());
  for (const fs::path& subfolder : subfolders) FindFolders(subfolder, visited, found);
}

// Names decide where they can. The first bytes of other objects are fetched, except in a folder
// whose names already show that it is a capture or a run.
storage::Entries ProfilesAmong(const storage::Entries& objects) {
  storage::Entries profiles;
  std::set<std::string> settled;
  for (const storage::Entry& object : objects) {
    if (object.name().starts_with('.')) continue;
    if (IsNamedLikeProfile(object.path)) profiles.push_back(object);
    if (ParseFileName(object.path).own_suffix || object.name() == "run.json")
      settled.insert(storage::Parent(object.path));
  }
  storage::Entries candidates;
  for (const storage::Entry& object : objects) {
    const std::string folder = storage::Parent(object.path);
    if (object.size > 0 && !object.name().starts_with('.') && !settled.contains(folder) &&
        !IsNamedLikeProfile(object.path) && !runs::IsProcessFile(object) &&
        MayBeNamedLikeProfile(object.name()))
      candidates.push_back(object);
  }
  const std::vector<std::string> heads = storage::Heads(candidates);
  for (size_t i = 0; i < heads.size(); ++i) {
    if (DetectFormat(Input::Borrow(heads[i])) != nullptr) profiles.push_back(candidates[i]);
  }
  return profiles;
}

// Looks only in folders without profiles, and at a few tars in each, as a data set has thousands.
void AddTarsAmong(const storage::Entries& objects, std::map<std::string, CaptureFolder>& by_path) {
  constexpr int kMostInAFolder = 32;
  std::map<std::string, int> counts;
  storage::Entries tars;
  for (const storage::Entry& object : objects) {
    const std::string folder = storage::Parent(object.path);
    if (object.size > 0 && TarReader::IsNamedLikeTar(object.name()) && !by_path.contains(folder) &&
        ++counts[folder] <= kMostInAFolder)
      tars.push_back(object);
  }
  const std::vector<std::string> heads = storage::Heads(tars);
  for (size_t i = 0; i < heads.size(); ++i) {
    const std::string& path = tars[i].path;
    if (StartsLikePackedCapture(heads[i])) by_path[path] = {path, {path}, true, {{path, tars[i]}}};
  }
}

std::vector<CaptureFolder> FindFoldersInBucket(const std::string& root, bool is_run) {
  const storage::Entries objects =
      storage::List(is_run ? root + "/plugins/profile" : root, storage::Depth::kAllFiles);
  if (objects.empty() && !is_run)
    throw Error(root + ": no such file or folder; check the bucket's name and the path");
  if (objects.size() == 1 && objects[0].path == root)
    return {{root, {root}, false, {{root, objects[0]}}}};
  std::map<std::string, CaptureFolder> by_path;
  for (const storage::Entry& object : ProfilesAmong(objects)) {
    CaptureFolder& folder = by_path[storage::Parent(object.path)];
    folder.path = storage::Parent(object.path);
    folder.files.emplace_back(object.path);
    folder.objects[object.path] = object;
  }
  AddTarsAmong(objects, by_path);
  std::vector<CaptureFolder> folders;
  for (auto& [path, folder] : by_path) {
    bool nested = false;
    for (std::string above = path; !nested && above.size() > root.size();)
      nested = by_path.contains(above = storage::Parent(above));
    DropDuplicates(folder.files);
    if (!nested) folders.push_back(std::move(folder));
  }
  return folders;
}

// Whether its name starts like 2026_01_31_23_59_59.
bool IsNamedByTime(const CaptureFolder& folder) {
  std::string name = folder.path.filename().string();
  std::replace_if(name.begin(), name.end(), IsDigit, '0');
  return name.starts_with("0000_00_00_00_00_00");
}

// Copying changes file times, so a time in the folder's name or in its receipts is preferred.
void SortNewestFirst(std::vector<CaptureFolder>& folders) {
  const bool by_name = std::all_of(folders.begin(), folders.end(), IsNamedByTime);
  std::map<fs::path, double> written;
  for (const CaptureFolder& folder : folders) {
    double& latest = written[folder.path];
    if (by_name) continue;
    if (!folder.record.receipts.empty()) {
      latest = folder.record.started;
      continue;
    }
    for (const fs::path& file : folder.files) {
      const auto object = folder.objects.find(file);
      for (const storage::Entry& entry :
           object != folder.objects.end() ? storage::Entries{object->second}
                                          : storage::List(file.string(), storage::Depth::kChildren))
        latest = std::max(latest, entry.modified);
    }
  }
  std::ranges::stable_sort(folders, [&](const CaptureFolder& a, const CaptureFolder& b) {
    if (written[a.path] != written[b.path]) return written[a.path] > written[b.path];
    return NaturalLess(b.path.filename().string(), a.path.filename().string());
  });
}

}  // namespace

std::vector<CaptureFolder> FindCaptureFolders(const std::string& given) {
  const std::string root = storage::Trimmed(given);
  std::error_code error;
  if (!storage::IsBucket(root) && !fs::exists(root, error) && !error)
    throw Error(given + ": no such file or folder; check the path");
  const bool is_run = storage::CanList(root) && IsRun(root);
  std::vector<CaptureFolder> folders;
  if (storage::IsBucket(root)) {
    folders = FindFoldersInBucket(root, is_run);
  } else {
    std::set<fs::path> visited;
    FindFolders(given, visited, folders);
    // Dumps never stand in for a profile.
    if (!std::ranges::all_of(folders, &CaptureFolder::only_dumps))
      std::erase_if(folders, [](const CaptureFolder& each) { return each.only_dumps; });
  }
  std::vector<std::string> paths;
  paths.reserve(folders.size());
  for (const CaptureFolder& folder : folders) paths.push_back(folder.path.string());
  std::vector<runs::CaptureRecord> records = runs::InspectCaptures(paths);
  for (size_t i = 0; i < folders.size(); ++i) {
    // A folder of empty files is left as complete, because loading it gives a clearer error.
    if (!folders[i].packed && (records[i].bytes > 0 || !records[i].receipts.empty()))
      folders[i].record = std::move(records[i]);
  }
  SortNewestFirst(folders);
  return folders;
}

std::vector<fs::path> FailuresOfRun(const std::string& given) {
  const std::string root = storage::Trimmed(given);
  if (!storage::CanList(root)) return {};
  const storage::Entries main = storage::List(root + "/run.json", storage::Depth::kChildren);
  if (main.size() != 1) return {};
  const std::optional<int64_t> attempt = runs::ReadDocuments(main)[0].json["attempt"].Integer();
  storage::Entries files = storage::List(fmt::format("{}/failures/{}", root, attempt.value_or(1)),
                                         storage::Depth::kChildren);
  std::erase_if(files, [](const storage::Entry& file) {
    return file.is_folder || IsNamedLikeLeftover(file.path);
  });
  std::vector<std::string> copies = storage::LocalCopies(files);
  std::erase(copies, "");
  return {copies.begin(), copies.end()};
}

void Download(CaptureFolder& folder) {
  if (folder.objects.empty()) return;
  storage::Entries wanted;
  std::vector<fs::path*> places;
  for (fs::path& file : folder.files) {
    if (!folder.objects.contains(file)) continue;
    wanted.push_back(folder.objects.at(file));
    places.push_back(&file);
  }
  const std::vector<std::string> copies = storage::LocalCopies(wanted);
  for (size_t i = 0; i < copies.size(); ++i) {
    if (copies[i].empty()) throw Error(wanted[i].path + ": was deleted while it was being read");
    *places[i] = copies[i];
  }
  folder.objects.clear();
}

}  // namespace stepscope

#include "store/discovery/capture.h"

#include <fmt/core.h>

#include <algorithm>
#include <filesystem>
#include <map>
#include <set>

#include "base/error.h"
#include "base/text.h"
#include "import/formats.h"
#include "import/nsight/archive.h"
#include "runs/captures.h"
#include "runs/documents.h"
#include "store/discovery/packed_folder.h"
#include "store/discovery/profile_files.h"

namespace stepscope {
namespace {

namespace fs = std::filesystem;

struct Folder {
  fs::path path;
  std::vector<fs::path> files;
  bool packed = false;  // The path is that of a tar or a zip, which is then the only file.
  std::map<fs::path, storage::Entry> objects;  // Those of the files that are still in a bucket.
  runs::CaptureRecord record{.state = runs::CaptureState::kComplete};
};

void Download(Folder& folder) {
  if (folder.objects.empty()) return;
  storage::Entries wanted;
  for (const fs::path& file : folder.files) wanted.push_back(folder.objects.at(file));
  const std::vector<std::string> copies = storage::LocalCopies(wanted);
  for (size_t i = 0; i < copies.size(); ++i) {
    if (copies[i].empty()) throw Error(wanted[i].path + ": was deleted while it was being read");
    folder.files[i] = copies[i];
  }
  folder.objects.clear();
}

// Throws Error for a run of a newer format.
bool IsRun(const std::string& folder) {
  const storage::Entries main = storage::List(folder + "/run.json", storage::Depth::kChildren);
  if (main.size() != 1) return false;
  const runs::Document document = std::move(runs::ReadDocuments(main)[0]);
  if (document.too_new) throw Error(document.failure);
  return document.json["format"].Integer().has_value();
}

// A folder that holds profiles is a capture, and is not searched further. A tar counts as a
// subfolder.
void FindFolders(const fs::path& folder, std::set<fs::path>& visited, std::vector<Folder>& found) {
  std::error_code error;
  if (!visited.insert(fs::canonical(folder, error)).second) return;
  if (fs::exists(folder / "run.json", error) && fs::exists(folder / "processes", error)) {
    FindFolders(folder / "plugins", visited, found);
    return;
  }
  std::vector<fs::path> files;
  std::vector<fs::path> subfolders;
  std::vector<fs::path> empty_json;
  std::vector<fs::path> others;
  for (fs::directory_iterator entry(folder, error); !error && entry != fs::directory_iterator();
       entry.increment(error)) {
    std::error_code unreadable;
    if (entry->is_directory(unreadable)) {
      if (!entry->path().filename().string().starts_with('.')) subfolders.push_back(entry->path());
    } else if (entry->is_regular_file(unreadable) ? IsProfile(entry->path())
                                                  : ParseFileName(entry->path()).xplane) {
      files.push_back(entry->path());
    } else if (entry->path().extension() == ".json" && entry->file_size(unreadable) == 0) {
      empty_json.push_back(entry->path());
    } else {
      others.push_back(entry->path());
    }
  }
  if (error && visited.size() == 1) {
    throw Error(fmt::format("{}: cannot be listed ({}); check its permissions", folder.string(),
                            error.message()));
  }
  // Beside JSON traces, an empty JSON file is likely a rank that never wrote.
  if (std::any_of(files.begin(), files.end(),
                  [](auto& file) { return file.extension() == ".json"; })) {
    files.insert(files.end(), empty_json.begin(), empty_json.end());
  }
  DropTwins(files);
  if (!files.empty()) {
    found.push_back({folder, std::move(files)});
    return;
  }
  std::sort(others.begin(), others.end());
  for (const fs::path& file : others) {
    if (IsPackedCapture(file)) found.push_back({file, {file}, /*packed=*/true});
  }
  std::sort(subfolders.begin(), subfolders.end());
  for (const fs::path& subfolder : subfolders) FindFolders(subfolder, visited, found);
}

// Objects that their names do not give away are told by their first bytes.
storage::Entries ProfilesAmong(const storage::Entries& objects) {
  storage::Entries profiles;
  std::set<std::string> settled;
  for (const storage::Entry& object : objects) {
    if (object.name().starts_with('.')) continue;
    if (IsNamedLikeProfile(object.path)) profiles.push_back(object);
    if (IsNamedLikeProfile(object.path) && !object.path.ends_with(".nsys-rep"))
      settled.insert(storage::Parent(object.path));
    if (object.name() == "run.json") settled.insert(storage::Parent(object.path));
  }
  storage::Entries doubtful;
  for (const storage::Entry& object : objects) {
    const std::string folder = storage::Parent(object.path);
    if (object.size > 0 && !object.name().starts_with('.') && !settled.contains(folder) &&
        !IsNamedLikeProfile(object.path) && !runs::IsProcessFile(object) &&
        MayBeNamedLikeProfile(object.name()))
      doubtful.push_back(object);
  }
  const std::vector<std::string> heads = storage::Heads(doubtful);
  for (size_t i = 0; i < heads.size(); ++i) {
    if (DetectFormat(Input::Borrow(heads[i])) != nullptr) profiles.push_back(doubtful[i]);
  }
  return profiles;
}

// Only those beside no profile, and a few in each folder, since a data set has thousands.
void AddTarsAmong(const storage::Entries& objects, std::map<std::string, Folder>& by_path) {
  constexpr int kMostInAFolder = 32;
  std::map<std::string, int> counts;
  storage::Entries tars;
  for (const storage::Entry& object : objects) {
    const std::string folder = storage::Parent(object.path);
    if (object.size > 0 && ContainsAny(object.name(), {".tar", ".tgz", ".txz", ".tzst"}) &&
        !by_path.contains(folder) && ++counts[folder] <= kMostInAFolder)
      tars.push_back(object);
  }
  const std::vector<std::string> heads = storage::Heads(tars);
  for (size_t i = 0; i < heads.size(); ++i) {
    const std::string& path = tars[i].path;
    if (StartsLikePackedCapture(heads[i])) by_path[path] = {path, {path}, true, {{path, tars[i]}}};
  }
}

std::vector<Folder> FindFoldersInBucket(const std::string& root, bool is_run) {
  const storage::Entries objects =
      storage::List(is_run ? root + "/plugins/profile" : root, storage::Depth::kAllFiles);
  if (objects.empty() && !is_run)
    throw Error(root + ": no such file or folder; check the bucket's name and the path");
  if (objects.size() == 1 && objects[0].path == root)
    return {{root, {root}, false, {{root, objects[0]}}}};
  std::map<std::string, Folder> by_path;
  for (const storage::Entry& object : ProfilesAmong(objects)) {
    Folder& folder = by_path[storage::Parent(object.path)];
    folder.path = storage::Parent(object.path);
    folder.files.emplace_back(object.path);
    folder.objects[object.path] = object;
  }
  AddTarsAmong(objects, by_path);
  std::vector<Folder> folders;
  for (auto& [path, folder] : by_path) {
    bool nested = false;
    for (std::string above = path; !nested && above.size() > root.size();)
      nested = by_path.contains(above = storage::Parent(above));
    DropTwins(folder.files);
    if (!nested) folders.push_back(std::move(folder));
  }
  return folders;
}

// "2026_01_31_23_59_59"
bool IsNamedByTime(const Folder& folder) {
  std::string name = folder.path.filename().string();
  std::replace_if(name.begin(), name.end(), IsDigit, '0');
  return name.starts_with("0000_00_00_00_00_00");
}

// Copying changes file times, so names and receipts that hold the time go first.
void SortNewestFirst(std::vector<Folder>& folders) {
  const bool by_name = std::all_of(folders.begin(), folders.end(), IsNamedByTime);
  std::map<fs::path, double> written;
  for (const Folder& folder : folders) {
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
  std::stable_sort(folders.begin(), folders.end(), [&](const Folder& a, const Folder& b) {
    if (written[a.path] != written[b.path]) return written[a.path] > written[b.path];
    return NaturalLess(b.path.filename().string(), a.path.filename().string());
  });
}

// Newest first.
std::vector<Folder> FindAllFolders(const std::string& given) {
  const std::string root = storage::Trimmed(given);
  std::error_code error;
  if (!storage::IsBucket(root) && !fs::exists(root, error) && !error)
    throw Error(given + ": no such file or folder; check the path");
  const bool is_run = storage::CanList(root) && IsRun(root);
  std::vector<Folder> folders;
  if (storage::IsBucket(root)) {
    folders = FindFoldersInBucket(root, is_run);
  } else {
    std::set<fs::path> visited;
    FindFolders(given, visited, folders);
  }
  std::vector<std::string> paths;
  paths.reserve(folders.size());
  for (const Folder& folder : folders) paths.push_back(folder.path.string());
  std::vector<runs::CaptureRecord> records = runs::InspectCaptures(paths);
  for (size_t i = 0; i < folders.size(); ++i) {
    // Reading a lone empty file says better what is wrong with it.
    if (!folders[i].packed && (records[i].bytes > 0 || !records[i].receipts.empty()))
      folders[i].record = std::move(records[i]);
  }
  SortNewestFirst(folders);
  return folders;
}

bool IsComplete(const Folder& folder) {
  if (folder.packed) return true;  // Only unpacking it would tell.
  return folder.record.state == runs::CaptureState::kComplete &&
         std::all_of(folder.files.begin(), folder.files.end(), LooksWhole) &&
         std::none_of(folder.objects.begin(), folder.objects.end(),
                      [](auto& object) { return object.second.size == 0; });
}

// What someone else uploaded may have been cut before that, which only its bytes show.
bool ProvesComplete(Folder& folder) {
  if (IsComplete(folder) && folder.record.receipts.empty()) Download(folder);
  return IsComplete(folder);
}

std::string FaultOf(const Folder& folder) {
  return folder.record.state == runs::CaptureState::kComplete ? "a file is empty, cut or damaged"
                                                              : folder.record.note;
}

void NotePassedOver(const Folder& newest, size_t count, Caveats& caveats) {
  caveats.Add("capture-incomplete",
              fmt::format("A newer capture was passed over, as {}: {}.", FaultOf(newest),
                          newest.path.string()),
              count);
}

[[noreturn]] void FailForNoProfile(const std::string& root) {
  throw Error(root + ": holds no profile at any depth; give the folder that the profiler wrote to");
}

Folder ChooseCapture(const std::string& root, Caveats& caveats) {
  std::vector<Folder> folders = FindAllFolders(root);
  if (folders.empty()) FailForNoProfile(root);
  auto chosen = folders.begin();
  if (folders.size() > 1) {
    while (chosen != folders.end() && !ProvesComplete(*chosen)) ++chosen;
    const bool complete = chosen != folders.end();
    if (!complete) chosen = folders.begin();
    caveats.Add(
        "capture-chosen",
        fmt::format("Of {} captures, this is the newest{}: {}. Give another's folder to "
                    "read that one.",
                    folders.size(), complete ? " complete one" : "", chosen->path.string()));
    NotePassedOver(folders[0], chosen - folders.begin(), caveats);
  }
  if (chosen->record.state != runs::CaptureState::kComplete) {
    caveats.Add(
        "capture-incomplete",
        fmt::format("{} is not complete, as {}. These figures are of the hosts that it has.",
                    chosen->path.string(), chosen->record.note));
  }
  return std::move(*chosen);
}

// The files of a capture, which go by the paths that the user would give for them.
struct Found {
  std::vector<fs::path> files;
  std::map<fs::path, std::shared_ptr<const UnpackedFolder>> members;  // Those in a tar or a zip.
};

std::vector<HostFile> NameHosts(const Found& found) {
  std::map<std::string, int> uses;
  for (const fs::path& path : found.files) ++uses[ParseFileName(path).stem];
  std::vector<HostFile> files;
  for (const fs::path& path : found.files) {
    const std::string stem = ParseFileName(path).stem;
    HostFile& file = files.emplace_back(HostFile{uses[stem] == 1 ? stem : path.string(), path});
    if (const auto member = found.members.find(path); member != found.members.end()) {
      file.unpacked = member->second;
      file.path = file.unpacked->archive;
      file.member = path.string().substr(file.path.size());
    }
    std::error_code error;
    const uintmax_t size = fs::file_size(file.Location(), error);
    file.size = error ? 0 : size;
  }
  std::sort(files.begin(), files.end(),
            [](const HostFile& a, const HostFile& b) { return NaturalLess(a.host, b.host); });
  return files;
}

// A combined archive holds several hosts. One that also lies beside it on its own is read once.
std::vector<HostFile> SplitArchives(const std::vector<HostFile>& files) {
  std::vector<HostFile> hosts;
  std::set<std::pair<uint64_t, uint64_t>> seen;
  for (const HostFile& file : files) {
    try {
      std::error_code error;
      const auto input =
          fs::is_regular_file(file.Location(), error) ? Input::Open(file.Location()) : nullptr;
      if (!input || !ZipReader::Recognizes(input->bytes())) {
        hosts.push_back(file);
        continue;
      }
      const auto archive = std::make_shared<const nsight::Archive>(input);
      for (const std::string& part : archive->parts()) {
        const auto identity = archive->IdentityOf(part);
        if (identity && !seen.insert(*identity).second) continue;
        HostFile& host = hosts.emplace_back(file);
        if (part.empty()) continue;
        host.host = host.part = part;
        host.size /= archive->parts().size();
        host.archive = archive;
      }
    } catch (const Error&) {
      hosts.push_back(file);  // Reading it will say what is wrong.
    }
  }
  return hosts;
}

// With its files on this machine.
Folder OpenPath(const std::string& path, Caveats& caveats) {
  std::error_code error;
  const fs::file_status status = fs::status(path, error);
  const bool is_file = status.type() != fs::file_type::not_found && !fs::is_directory(status);
  Folder folder = is_file ? Folder{path, {path}} : ChooseCapture(path, caveats);
  if (const size_t others = TakeEarlierWindows(folder.files).size(); others > 0) {
    caveats.Add("capture-chosen",
                fmt::format("{} holds several windows of one worker. The newest that all have "
                            "complete is read, such as {}; give other files by name.",
                            folder.path.string(), folder.files[0].filename().string()),
                others);
  }
  Download(folder);
  return folder;
}

// `below` is empty, or a path in the archive with a slash before it. Returns the same of the
// capture.
std::string AddPacked(const std::string& archive, const std::string& below, Found& found,
                      Caveats& caveats) {
  const std::shared_ptr<const UnpackedFolder> unpacked = Unpack(archive);
  if (Contains(below + '/', "/../"))
    throw Error(archive + below + ": no such file or folder; check the path");
  Caveats own = unpacked->caveats;
  Folder folder;
  try {
    folder = OpenPath(unpacked->root() + storage::Trimmed(below), own);
  } catch (const Error& error) {
    const std::vector<Caveat>& losses = unpacked->caveats.list();
    throw Error(unpacked->AsGiven(error.what()) +
                (losses.empty() ? "" : " (" + losses[0].message + ')'));
  }
  for (const Caveat& caveat : own.list())
    caveats.Add(caveat.code, unpacked->AsGiven(caveat.message), caveat.count);
  for (const fs::path& file : folder.files)
    found.members[found.files.emplace_back(unpacked->AsGiven(file))] = unpacked;
  return folder.path.string().substr(unpacked->root().size());
}

// Returns the capture's name.
std::string AddPath(const std::string& path, Found& found, Caveats& caveats) {
  if (const std::optional<std::string> archive = PackedFolderOn(path))
    return *archive + AddPacked(*archive, path.substr(archive->size()), found, caveats);
  const Folder folder = OpenPath(path, caveats);
  for (const fs::path& file : folder.files) {
    // Finding a folder on a disk has already told its files from archives.
    const bool may_be_packed = folder.packed || storage::IsBucket(path);
    if (may_be_packed && IsPackedFolder(file)) {
      AddPacked(file, "", found, caveats);
    } else {
      found.files.push_back(file);
    }
  }
  return folder.path;
}

}  // namespace

std::string HostFile::Location() const { return unpacked ? unpacked->root() + member : path; }

HostFile HostAddress::Open() const {
  return {host, path,    size,   nullptr,
          part, nullptr, member, member.empty() ? nullptr : Unpack(path)};
}

uint64_t Capture::bytes() const {
  uint64_t total = 0;
  for (const HostFile& file : files) total += file.size;
  return total;
}

std::vector<std::string> ListPackedCaptures(const std::string& archive) {
  const std::shared_ptr<const UnpackedFolder> unpacked = Unpack(archive);
  std::vector<std::string> paths = ListCaptures(unpacked->root());
  if (paths.size() < 2) return {archive};
  for (std::string& path : paths) path = unpacked->AsGiven(path);
  return paths;
}

std::vector<std::string> ListCaptures(const std::string& root, Caveats* caveats) {
  std::error_code error;
  if (fs::is_regular_file(root, error)) return {root};
  std::vector<std::string> paths;
  for (const Folder& folder : FindAllFolders(root)) {
    if (folder.record.state != runs::CaptureState::kIncomplete) {
      paths.push_back(folder.path.string());
    } else if (caveats != nullptr) {
      caveats->Add("capture-incomplete",
                   fmt::format("{} is left out, as {}.", folder.path.string(), folder.record.note));
    }
  }
  return paths;
}

std::string NewestCompleteCapture(const std::string& root, Caveats& caveats) {
  std::vector<Folder> folders = FindAllFolders(root);
  for (size_t i = 0; i < folders.size(); ++i) {
    if (!ProvesComplete(folders[i])) continue;
    NotePassedOver(folders[0], i, caveats);
    return folders[i].path.string();
  }
  throw Error(folders.empty()
                  ? root + ": has no complete capture yet"
                  : fmt::format("{}: has no complete capture; in {}, {}", root,
                                folders[0].path.filename().string(), FaultOf(folders[0])));
}

Capture FindCapture(const std::vector<std::string>& paths) {
  Capture capture;
  Found found;
  for (const std::string& path : paths) {
    const std::string name = AddPath(path, found, capture.caveats);
    if (capture.name.empty()) capture.name = name;
  }
  if (paths.size() > 1) capture.name += fmt::format(" and {} more", paths.size() - 1);
  std::set<fs::path> seen;
  std::erase_if(found.files, [&](const fs::path& file) {
    std::error_code error;
    return !seen.insert(fs::weakly_canonical(fs::absolute(file).parent_path(), error) /
                        file.filename())
                .second;
  });
  DropTwins(found.files);
  capture.files = SplitArchives(NameHosts(found));
  return capture;
}

}  // namespace stepscope

#include "api/capture.h"

#include <fmt/core.h>

#include <algorithm>
#include <filesystem>
#include <map>
#include <set>

#include "api/formats.h"
#include "base/content.h"
#include "base/error.h"
#include "base/text.h"
#include "import/nsight/archive.h"
#include "runs/captures.h"
#include "runs/documents.h"

namespace stepscope {
namespace {

namespace fs = std::filesystem;

struct FileName {
  std::string stem;
  bool compressed = false;
  bool xplane = false;
  bool json_twin = false;  // JAX writes one beside each XPlane file, with the same events.
};

FileName ParseFileName(const fs::path& path) {
  const std::string name = path.filename().string();
  std::string_view stem = name;
  FileName parsed;
  for (const std::string_view suffix : {".gz", ".xz", ".zst", ".zstd"}) {
    parsed.compressed = ConsumeSuffix(stem, suffix) || parsed.compressed;
  }
  parsed.xplane = ConsumeSuffix(stem, ".xplane.pb") || ConsumeSuffix(stem, ".xplane.riegeli");
  parsed.json_twin = !parsed.xplane && ConsumeSuffix(stem, ".trace.json");
  if (parsed.json_twin) ConsumeSuffix(stem, ".pt");
  if (!parsed.xplane && !parsed.json_twin && !ConsumeSuffix(stem, ".pb")) {
    for (const std::string_view suffix : {".json", ".sqlite", ".nsys-rep", ".qdrep", ".zip"})
      ConsumeSuffix(stem, suffix);
  }
  parsed.stem = stem.empty() ? "host" : stem;
  return parsed;
}

// A cut one may have been a rank's, and its loss is reported.
bool HoldsArchive(const fs::path& path, const std::shared_ptr<const Input>& input) {
  try {
    return nsight::IsArchive(input);
  } catch (const Error&) {
    return path.extension() == ".zip";
  }
}

bool IsNamedLikeProfile(const fs::path& path) {
  return ParseFileName(path).xplane || ParseFileName(path).json_twin ||
         path.extension() == ".nsys-rep";
}

// A file named like a profile counts even if it is broken, so that its loss is reported.
bool IsProfile(const fs::path& path) {
  if (IsNamedLikeProfile(path)) return true;
  // Copy tools keep unfinished files and metadata under such names.
  const std::string name = path.filename().string();
  if (name.starts_with('.') || IsAnyOf(path.extension().string(), {".tmp", ".part", ".gstmp"})) {
    return false;
  }
  try {
    const auto input = Input::Open(path);
    return ZipReader::Recognizes(input->bytes()) ? HoldsArchive(path, input)
                                                 : DetectFormat(input) != nullptr;
  } catch (const Error&) {
    return false;
  }
}

// Leaves one file for each host: not its JSON twin, a compressed copy, or an exported report.
void DropTwins(std::vector<fs::path>& files) {
  std::set<fs::path> xplanes;
  std::set<fs::path> folders_with_xplanes;
  const std::set<fs::path> all(files.begin(), files.end());
  for (const fs::path& file : files) {
    const FileName name = ParseFileName(file);
    if (!name.xplane) continue;
    xplanes.insert(file.parent_path() / name.stem);
    folders_with_xplanes.insert(file.parent_path());
  }
  std::erase_if(files, [&](const fs::path& file) {
    const FileName name = ParseFileName(file);
    return (name.compressed && all.contains(fs::path(file).replace_extension())) ||
           (file.extension() == ".nsys-rep" &&
            all.contains(fs::path(file).replace_extension(".sqlite"))) ||
           (name.json_twin && xplanes.contains(file.parent_path() / name.stem)) ||
           (name.stem == "perfetto_trace" && folders_with_xplanes.contains(file.parent_path()));
  });
}

bool LooksWhole(const fs::path& file) {
  if (store::IsBucket(file.native())) return true;  // An object appears whole or not at all.
  try {
    const auto input = Input::Open(file);
    const Format* format = DetectFormat(input);
    return format != nullptr &&
           (ContentStream::IsCompressed(input->bytes()) || format->looks_whole(input->bytes()));
  } catch (const Error&) {
    return false;
  }
}

// PyTorch writes "WORKER.TIMESTAMP.pt.trace.json" for each window of a schedule, all to one folder.
std::vector<fs::path> TakeEarlierWindows(std::vector<fs::path>& files) {
  std::map<std::string, std::map<uint64_t, fs::path>> by_worker;
  for (const fs::path& file : files) {
    constexpr uint64_t kEarliestTimestamp = 1'000'000'000;
    const std::string stem = ParseFileName(file).stem;
    const std::string_view digits = AfterLast(stem, ".");
    const uint64_t timestamp = ParseNumber<uint64_t>(digits).value_or(0);
    if (timestamp < kEarliestTimestamp || !Contains(file.filename().string(), ".pt.trace.json"))
      continue;
    by_worker[stem.substr(0, stem.size() - digits.size())][timestamp] = file;
  }
  // Workers write a window at about the same time. The newest that all have whole is the one.
  uint64_t shared = UINT64_MAX;
  for (const auto& [worker, windows] : by_worker) {
    const auto whole = std::find_if(windows.rbegin(), windows.rend(),
                                    [](auto& window) { return LooksWhole(window.second); });
    if (whole != windows.rend()) shared = std::min(shared, whole->first);
  }
  const auto distance = [&](uint64_t time) {
    return std::max(time, shared) - std::min(time, shared);
  };
  std::vector<fs::path> earlier;
  for (const auto& [worker, windows] : by_worker) {
    const fs::path& newest =
        std::min_element(windows.begin(), windows.end(), [&](auto& a, auto& b) {
          return distance(a.first) < distance(b.first);
        })->second;
    for (const auto& [timestamp, file] : windows) {
      if (file != newest) earlier.push_back(file);
    }
  }
  const std::set<fs::path> dropped(earlier.begin(), earlier.end());
  std::erase_if(files, [&](const fs::path& file) { return dropped.contains(file); });
  return earlier;
}

struct Folder {
  fs::path path;
  std::vector<fs::path> files;
  std::map<fs::path, store::Entry> objects;  // Those of the files that are still in a bucket.
  runs::CaptureRecord record{.state = runs::CaptureState::kComplete};
};

void Download(Folder& folder) {
  if (folder.objects.empty()) return;
  store::Entries wanted;
  for (const fs::path& file : folder.files) wanted.push_back(folder.objects.at(file));
  const std::vector<std::string> copies = store::LocalCopies(wanted);
  for (size_t i = 0; i < copies.size(); ++i) {
    if (copies[i].empty()) throw Error(wanted[i].path + ": was deleted while it was being read");
    folder.files[i] = copies[i];
  }
  folder.objects.clear();
}

// Throws Error for a run of a newer format.
bool IsRun(const std::string& folder) {
  const store::Entries main = store::List(folder + "/run.json", store::Depth::kChildren);
  if (main.size() != 1) return false;
  const runs::Document document = std::move(runs::ReadDocuments(main)[0]);
  if (document.too_new) throw Error(document.failure);
  return document.json["format"].Integer().has_value();
}

// A folder that holds profiles is a capture, and is not searched further.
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
  std::sort(subfolders.begin(), subfolders.end());
  for (const fs::path& subfolder : subfolders) FindFolders(subfolder, visited, found);
}

// Objects that their names do not give away are told by their first bytes.
store::Entries ProfilesAmong(const store::Entries& objects) {
  store::Entries profiles;
  std::set<std::string> settled;
  for (const store::Entry& object : objects) {
    if (object.name().starts_with('.')) continue;
    if (IsNamedLikeProfile(object.path)) profiles.push_back(object);
    if (IsNamedLikeProfile(object.path) && !object.path.ends_with(".nsys-rep"))
      settled.insert(store::Parent(object.path));
    if (object.name() == "run.json") settled.insert(store::Parent(object.path));
  }
  store::Entries doubtful;
  for (const store::Entry& object : objects) {
    const std::string folder = store::Parent(object.path);
    if (object.size > 0 && !object.name().starts_with('.') && !settled.contains(folder) &&
        !IsNamedLikeProfile(object.path) && !runs::IsProcessFile(object) &&
        !Contains(object.name(), ".jsonl") &&
        ContainsAny(object.name(), {".json", ".sqlite", ".zip", ".pb", ".qdrep"}))
      doubtful.push_back(object);
  }
  const std::vector<std::string> heads = store::Heads(doubtful);
  for (size_t i = 0; i < heads.size(); ++i) {
    if (DetectFormat(Input::Borrow(heads[i])) != nullptr) profiles.push_back(doubtful[i]);
  }
  return profiles;
}

std::vector<Folder> FindFoldersInBucket(const std::string& root, bool is_run) {
  const store::Entries objects =
      store::List(is_run ? root + "/plugins/profile" : root, store::Depth::kAllFiles);
  if (objects.empty() && !is_run)
    throw Error(root + ": no such file or folder; check the bucket's name and the path");
  if (objects.size() == 1 && objects[0].path == root) return {{root, {root}, {{root, objects[0]}}}};
  std::map<std::string, Folder> by_path;
  for (const store::Entry& object : ProfilesAmong(objects)) {
    Folder& folder = by_path[store::Parent(object.path)];
    folder.path = store::Parent(object.path);
    folder.files.emplace_back(object.path);
    folder.objects[object.path] = object;
  }
  std::vector<Folder> folders;
  for (auto& [path, folder] : by_path) {
    bool nested = false;
    for (std::string above = path; !nested && above.size() > root.size();)
      nested = by_path.contains(above = store::Parent(above));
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
      for (const store::Entry& entry : object != folder.objects.end()
                                           ? store::Entries{object->second}
                                           : store::List(file.string(), store::Depth::kChildren))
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
  const std::string root = store::Trimmed(given);
  std::error_code error;
  if (!store::IsBucket(root) && !fs::exists(root, error) && !error)
    throw Error(given + ": no such file or folder; check the path");
  const bool is_run = store::CanList(root) && IsRun(root);
  std::vector<Folder> folders;
  if (store::IsBucket(root)) {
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
    if (records[i].bytes > 0 || !records[i].receipts.empty())
      folders[i].record = std::move(records[i]);
  }
  SortNewestFirst(folders);
  return folders;
}

bool IsComplete(const Folder& folder) {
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

std::vector<HostFile> NameHosts(const std::vector<fs::path>& paths) {
  std::map<std::string, int> uses;
  for (const fs::path& path : paths) ++uses[ParseFileName(path).stem];
  std::vector<HostFile> files;
  for (const fs::path& path : paths) {
    const std::string stem = ParseFileName(path).stem;
    std::error_code error;
    const uintmax_t size = fs::file_size(path, error);
    files.push_back({uses[stem] == 1 ? stem : path.string(), path.string(), error ? 0 : size});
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
      const auto input = fs::is_regular_file(file.path, error) ? Input::Open(file.path) : nullptr;
      if (!input || !ZipReader::Recognizes(input->bytes())) {
        hosts.push_back(file);
        continue;
      }
      const auto archive = std::make_shared<const nsight::Archive>(input);
      for (const std::string& part : archive->parts()) {
        const auto identity = archive->IdentityOf(part);
        if (identity && !seen.insert(*identity).second) continue;
        hosts.push_back({part.empty() ? file.host : part, file.path,
                         file.size / archive->parts().size(), nullptr, part,
                         part.empty() ? nullptr : archive});
      }
    } catch (const Error&) {
      hosts.push_back(file);  // Reading it will say what is wrong.
    }
  }
  return hosts;
}

}  // namespace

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
  std::vector<fs::path> files;
  for (const std::string& path : paths) {
    std::error_code error;
    const fs::file_status status = fs::status(path, error);
    const bool is_file = status.type() != fs::file_type::not_found && !fs::is_directory(status);
    Folder folder = is_file ? Folder{path, {path}} : ChooseCapture(path, capture.caveats);
    if (const size_t others = TakeEarlierWindows(folder.files).size(); others > 0) {
      capture.caveats.Add(
          "capture-chosen",
          fmt::format(
              "{} holds several windows of one worker. The newest that all have complete is "
              "read, such as {}; give other files by name.",
              folder.path.string(), folder.files[0].filename().string()),
          others);
    }
    Download(folder);
    if (capture.name.empty()) capture.name = folder.path.string();
    files.insert(files.end(), folder.files.begin(), folder.files.end());
  }
  if (paths.size() > 1) capture.name += fmt::format(" and {} more", paths.size() - 1);
  std::set<fs::path> seen;
  std::erase_if(files, [&](const fs::path& file) {
    std::error_code error;
    return !seen.insert(fs::weakly_canonical(fs::absolute(file).parent_path(), error) /
                        file.filename())
                .second;
  });
  DropTwins(files);
  capture.files = SplitArchives(NameHosts(files));
  return capture;
}

}  // namespace stepscope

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
  parsed.xplane = ConsumeSuffix(stem, ".xplane.pb");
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

// A file named like a profile counts even if it is broken, so that its loss is reported.
bool IsProfile(const fs::path& path) {
  if (ParseFileName(path).xplane || ParseFileName(path).json_twin ||
      path.extension() == ".nsys-rep")
    return true;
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
};

// A folder that holds profiles is a capture, and is not searched further.
void FindFolders(const fs::path& folder, std::set<fs::path>& visited, std::vector<Folder>& found) {
  std::error_code error;
  if (!visited.insert(fs::canonical(folder, error)).second) return;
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

// "2026_01_31_23_59_59"
bool IsNamedByTime(const Folder& folder) {
  std::string name = folder.path.filename().string();
  std::replace_if(name.begin(), name.end(), IsDigit, '0');
  return name.starts_with("0000_00_00_00_00_00");
}

// Copying changes file times, so names that hold the time go first.
void SortNewestFirst(std::vector<Folder>& folders) {
  const bool by_name = std::all_of(folders.begin(), folders.end(), IsNamedByTime);
  std::map<fs::path, fs::file_time_type> written;
  for (const Folder& folder : folders) {
    fs::file_time_type& latest = written[folder.path] = fs::file_time_type::min();
    for (size_t i = 0; !by_name && i < folder.files.size(); ++i) {
      std::error_code error;
      latest = std::max(latest, fs::last_write_time(folder.files[i], error));
    }
  }
  std::stable_sort(folders.begin(), folders.end(), [&](const Folder& a, const Folder& b) {
    if (written[a.path] != written[b.path]) return written[a.path] > written[b.path];
    return NaturalLess(b.path.filename().string(), a.path.filename().string());
  });
}

Folder ChooseCapture(const fs::path& root, Caveats& caveats) {
  std::set<fs::path> visited;
  std::vector<Folder> folders;
  FindFolders(root, visited, folders);
  if (folders.empty()) {
    throw Error(
        fmt::format("{}: holds no profile at any depth; give the folder that the profiler wrote to",
                    root.string()));
  }
  if (folders.size() == 1) return folders[0];
  SortNewestFirst(folders);
  auto chosen = std::find_if(folders.begin(), folders.end(), [](const Folder& folder) {
    return std::all_of(folder.files.begin(), folder.files.end(), LooksWhole);
  });
  const bool complete = chosen != folders.end();
  if (!complete) chosen = folders.begin();
  caveats.Add("capture-chosen",
              fmt::format("Of {} captures, this is the newest{}: {}. Give another's folder to read "
                          "that one.",
                          folders.size(), complete ? " complete one" : "", chosen->path.string()));
  caveats.Add("capture-incomplete",
              fmt::format("A newer capture was passed over for an empty, cut or damaged file: {}.",
                          folders[0].path.string()),
              chosen - folders.begin());
  return *chosen;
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
      const nsight::Archive archive(input);
      for (const std::string& part : archive.parts()) {
        const auto identity = archive.IdentityOf(part);
        if (identity && !seen.insert(*identity).second) continue;
        hosts.push_back({part.empty() ? file.host : part, file.path,
                         file.size / archive.parts().size(), nullptr, part});
      }
    } catch (const Error&) {
      hosts.push_back(file);  // Reading it will say what is wrong.
    }
  }
  return hosts;
}

}  // namespace

std::vector<std::string> ListCaptures(const std::string& root) {
  std::error_code error;
  if (fs::is_regular_file(root, error)) return {root};
  std::set<fs::path> visited;
  std::vector<Folder> folders;
  FindFolders(root, visited, folders);
  SortNewestFirst(folders);
  std::vector<std::string> paths;
  paths.reserve(folders.size());
  for (const Folder& folder : folders) paths.push_back(folder.path.string());
  return paths;
}

Capture FindCapture(const std::vector<std::string>& paths) {
  Capture capture;
  std::vector<fs::path> files;
  for (const std::string& path : paths) {
    std::error_code error;
    const fs::file_status status = fs::status(path, error);
    if (status.type() == fs::file_type::not_found) {
      throw Error(path + (Contains(path, "://")
                              ? ": is not a local path; copy the profile to this machine first"
                              : ": no such file or folder; check the path"));
    }
    Folder folder =
        fs::is_directory(status) ? ChooseCapture(path, capture.caveats) : Folder{path, {path}};
    if (const size_t others = TakeEarlierWindows(folder.files).size(); others > 0) {
      capture.caveats.Add(
          "capture-chosen",
          fmt::format(
              "{} holds several windows of one worker. The newest that all have complete is "
              "read, such as {}; give other files by name.",
              folder.path.string(), folder.files[0].filename().string()),
          others);
    }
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

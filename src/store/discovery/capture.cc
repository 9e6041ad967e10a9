#include "store/discovery/capture.h"

#include <fmt/core.h>

#include <algorithm>
#include <filesystem>
#include <map>
#include <set>

#include "base/error.h"
#include "base/text.h"
#include "import/nsight/archive.h"
#include "store/discovery/choose.h"
#include "store/discovery/engine_files.h"
#include "store/discovery/packed_folder.h"
#include "store/discovery/profile_files.h"
#include "store/discovery/recordings.h"

namespace stepscope {
namespace {

namespace fs = std::filesystem;

// The files of a capture, under the paths that a user would give, such as logs.tar/host.xplane.pb.
struct Found {
  std::vector<fs::path> files;
  std::map<fs::path, std::shared_ptr<const UnpackedFolder>> members;  // Those in a tar or a zip.
  bool in_place = false;
  std::map<fs::path, storage::Entry> objects;  // Those that were left in a bucket.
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
    if (const auto object = found.objects.find(path); object != found.objects.end())
      file.size = object->second.size;
  }
  std::ranges::sort(files, NaturalLess, &HostFile::host);
  return files;
}

// A combined archive holds several hosts. A host that also has an archive of its own is read once.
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

CaptureFolder OpenRecording(const std::string& path, Caveats& caveats) {
  const auto [parent, label] = SplitRecording(path);
  const std::optional<uint64_t> timestamp = ParseNumber<uint64_t>(label);
  for (CaptureFolder& folder : FindCaptureFolders(parent)) {
    if (timestamp ? !KeepWindow(folder.files, *timestamp) : folder.path != path) continue;
    KeepWorkers(folder.files, caveats);
    folder.path = path;
    return std::move(folder);
  }
  throw Error(
      fmt::format("{}: holds no recording {}; its files may have been deleted", parent, label));
}

// Chooses the capture at a path.
CaptureFolder OpenPath(const std::string& path, Caveats& caveats) {
  if (!SplitRecording(path).label.empty()) return OpenRecording(path, caveats);
  std::error_code error;
  const fs::file_status status = fs::status(path, error);
  const bool is_file = status.type() != fs::file_type::not_found && !fs::is_directory(status);
  const std::vector<fs::path> failures = is_file ? std::vector<fs::path>() : FailuresOfRun(path);
  if (!failures.empty() && FindCaptureFolders(path).empty()) return {path, failures};
  CaptureFolder folder = is_file ? CaptureFolder{path, {path}} : ChooseCapture(path, caveats);
  KeepWorkers(folder.files, caveats);
  if (const size_t others = KeepNewestWindow(folder.files); others > 0) {
    caveats.Add("capture-chosen",
                fmt::format("{} holds several windows of one worker. The newest that all have "
                            "complete is read, such as {}; give other files by name.",
                            folder.path.string(), folder.files[0].filename().string()),
                others);
  }
  folder.files.insert(folder.files.end(), failures.begin(), failures.end());
  return folder;
}

// `below` is a path inside the archive that starts with a slash, or is empty. Returns the chosen
// capture's path in the same form.
std::string AddPacked(const std::string& archive, const std::string& below, Found& found,
                      Caveats& caveats) {
  const std::shared_ptr<const UnpackedFolder> unpacked = Unpack(archive);
  if (Contains(below + '/', "/../"))
    throw Error(archive + below + ": no such file or folder; check the path");
  Caveats own = unpacked->caveats;
  CaptureFolder folder;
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
  CaptureFolder folder = OpenPath(path, caveats);
  const auto is_plain = [](const auto& object) { return ParseFileName(object.first).own_suffix; };
  if (found.in_place && std::ranges::all_of(folder.objects, is_plain))
    found.objects.merge(folder.objects);
  Download(folder);
  for (const fs::path& file : folder.files) {
    // The search of a disk has already marked packed folders, but that of a bucket may not have.
    const bool may_be_packed = folder.packed || storage::IsBucket(path);
    if (may_be_packed && IsPackedFolder(file)) {
      AddPacked(file, "", found, caveats);
    } else {
      found.files.push_back(file);
    }
  }
  return folder.path;
}

Capture Find(const std::vector<std::string>& paths, bool in_place) {
  Capture capture;
  Found found{.in_place = in_place};
  for (const std::string& path : paths) {
    const std::string name = AddPath(path, found, capture.caveats);
    if (capture.name.empty()) capture.name = name;
  }
  if (paths.size() > 1) capture.name += fmt::format(" and {} more", paths.size() - 1);
  std::set<fs::path> seen;
  std::erase_if(found.files, [&](const fs::path& file) {
    std::error_code error;
    const fs::path folder = fs::weakly_canonical(fs::absolute(file).parent_path(), error);
    return !seen.insert(folder / file.filename()).second;
  });
  DropDuplicates(found.files);
  capture.files = SplitArchives(JoinStages(NameHosts(found)));
  return capture;
}

}  // namespace

std::string HostFile::Location() const { return unpacked ? unpacked->root() + member : path; }

std::vector<std::string> HostFile::StageLocations() const {
  std::vector<std::string> locations;
  locations.reserve(stages.size());
  for (const std::string& name : stages)
    locations.push_back(fs::path(Location()).replace_filename(name));
  return locations;
}

HostFile HostAddress::Open() const {
  if (storage::IsBucket(path)) {
    // The stages' copies come to lie beside the first file's.
    std::vector<std::string> wanted{path};
    for (const std::string& name : stages) wanted.push_back(storage::Parent(path) + '/' + name);
    CaptureFolder folder;
    for (const storage::Entries& listed : storage::List(wanted, storage::Depth::kChildren)) {
      if (listed.size() != 1) throw Error(path + ": was deleted while it was being read");
      folder.objects[folder.files.emplace_back(listed[0].path)] = listed[0];
    }
    Download(folder);
    return {.host = host, .path = folder.files[0], .size = size, .stages = stages};
  }
  return {host,  path,    size,   nullptr,
          part,  nullptr, member, member.empty() ? nullptr : Unpack(path),
          false, stages};
}

uint64_t Capture::bytes() const {
  uint64_t total = 0;
  for (const HostFile& file : files) total += file.size;
  return total;
}

std::vector<std::string> ListPackedCaptures(const std::string& archive) {
  const std::shared_ptr<const UnpackedFolder> unpacked = Unpack(archive);
  std::vector<std::string> paths = ListRecordings(unpacked->root());
  if (paths.size() < 2) return {archive};
  for (std::string& path : paths) path = unpacked->AsGiven(path);
  return paths;
}

std::vector<std::string> ListCaptures(const std::string& root, Caveats* caveats) {
  std::error_code error;
  if (fs::is_regular_file(root, error)) return {root};
  std::vector<std::string> paths;
  for (const CaptureFolder& folder : FindCaptureFolders(root)) {
    if (folder.record.state != runs::CaptureState::kIncomplete) {
      paths.push_back(folder.path.string());
    } else if (caveats != nullptr) {
      caveats->Add("capture-incomplete",
                   fmt::format("{} is left out, as {}.", folder.path.string(), folder.record.note));
    }
  }
  return paths;
}

std::vector<std::string> ListRecordings(const std::string& root) {
  if (std::error_code error; fs::is_regular_file(root, error)) return {root};
  std::vector<std::string> paths;
  for (CaptureFolder& folder : FindCaptureFolders(root)) {
    if (folder.record.state == runs::CaptureState::kIncomplete) continue;
    Caveats unused;
    KeepWorkers(folder.files, unused);
    // The SDK gives each capture a folder of its own.
    const std::vector<uint64_t> windows =
        folder.record.receipts.empty() && folder.path != folder.files[0] ? WindowsOf(folder.files)
                                                                         : std::vector<uint64_t>();
    if (windows.empty()) paths.push_back(folder.path);
    for (const uint64_t timestamp : windows)
      paths.push_back(folder.path / fmt::format("@{}", timestamp));
  }
  return paths;
}

Capture FindCapture(const std::vector<std::string>& paths) { return Find(paths, false); }
Capture FindCaptureInPlace(const std::vector<std::string>& paths) { return Find(paths, true); }

}  // namespace stepscope

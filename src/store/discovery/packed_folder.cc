#include "store/discovery/packed_folder.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/stat.h>

#include <deque>
#include <fstream>
#include <map>
#include <mutex>

#include "base/error.h"
#include "base/limits.h"
#include "base/text.h"
#include "import/formats.h"
#include "import/nsight/archive.h"
#include "io/file_version.h"
#include "io/tar.h"
#include "io/zip.h"
#include "runs/captures.h"
#include "store/discovery/profile_files.h"

namespace stepscope {
namespace {

namespace fs = std::filesystem;
using NextBytes = std::function<std::string_view()>;

constexpr size_t kHeadBytes = size_t{64} << 10;
constexpr size_t kMostUnpackedFiles = 100'000;

std::string ReadHead(const NextBytes& next) {
  std::string head;
  for (std::string_view bytes; head.size() < kHeadBytes && !(bytes = next()).empty();)
    head += bytes;
  return head;
}

bool IsTar(const std::shared_ptr<const Input>& input) {
  std::string head(512, '\0');
  head.resize(ContentStream::Open(input)->Read(head));
  return TarReader::Recognizes(head);
}

bool StartsLikeProfile(std::string_view name, std::string_view head) {
  // PyTorch's checkpoints are zips too.
  if (ZipReader::Recognizes(head)) return name.ends_with(ZipReader::kSuffix);
  try {
    return DetectFormat(Input::Borrow(head)) != nullptr;
  } catch (const Error&) {
    return false;
  }
}

// macOS adds a member with this prefix for each file's metadata.
bool IsResourceFork(std::string_view name) { return AfterLast(name, "/").starts_with("._"); }

bool ShowsProfile(const std::shared_ptr<const Input>& input) {
  constexpr int kMembersLookedAt = 32;
  constexpr size_t kBytesLookedAt = size_t{8} << 20;
  TarReader tar(input);
  size_t seen = 0;
  for (int i = 0; i < kMembersLookedAt && tar.Next(); ++i) {
    const std::string& name = tar.member().name;
    if (IsNamedLikeProfile(name) || Contains('/' + name, "/plugins/profile/") ||
        StartsLikeProfile(name, ReadHead([&] { return tar.Read(); })))
      return true;
    for (std::string_view bytes; !(bytes = tar.Read()).empty();) {
      seen += bytes.size();
      if (seen > kBytesLookedAt) return false;
    }
  }
  return false;
}

bool IsZipOfProfiles(const std::shared_ptr<const Input>& input) {
  if (!ZipReader::Recognizes(input->bytes()) || nsight::IsArchive(input)) return false;
  const ZipReader zip(input);
  // A checkpoint has thousands of members, so only this many are opened to see their first bytes.
  int likely_left = 256;
  int others_left = 4;
  return std::ranges::any_of(zip.members(), [&](const auto& member) {
    const std::string& name = member.first;
    if (IsNamedLikeProfile(name)) return true;
    return --(MayBeNamedLikeProfile(name) ? likely_left : others_left) >= 0 &&
           StartsLikeProfile(name, ReadHead(zip.Open(name)));
  });
}

// Applies the test to a file. An unreadable file fails it, and loading it later reports the cause.
bool Passes(const std::string& file, bool (*test)(const std::shared_ptr<const Input>&)) {
  try {
    std::error_code error;
    return fs::is_regular_file(file, error) && test(Input::Open(file));
  } catch (const Error&) {
    return false;
  }
}

// The relative path to unpack a member to. Empty if the name leads out of the folder or is invalid.
std::optional<fs::path> PlaceOf(const fs::path& name) {
  constexpr size_t kLongestPath = 2048;
  constexpr ptrdiff_t kDeepestPath = 32;
  if (name.native().size() > kLongestPath || name.native().find('\0') != std::string::npos)
    return std::nullopt;
  fs::path place = name.relative_path().lexically_normal();
  const bool fits = std::all_of(place.begin(), place.end(), [](const fs::path& part) {
    return part != ".." && part != "." && !part.empty() && part.native().size() <= NAME_MAX;
  });
  if (place.empty() || !fits || std::distance(place.begin(), place.end()) > kDeepestPath)
    return std::nullopt;
  return place;
}

// Never creates a symbolic link, so one member cannot redirect a later one out of the folder.
class Unpacker {
 public:
  Unpacker(UnpackedFolder& folder, uint64_t stored_bytes)
      : folder_(folder), root_(folder.root()), stored_bytes_(stored_bytes) {
    fs::create_directory(root_);
  }

  void AddFile(const std::string& name, int64_t modified, const NextBytes& next) {
    if (IsResourceFork(name)) return;
    const std::string head = ReadHead(next);
    if (!IsNamedLikeProfile(name) && !DescribesCapture(name) && !StartsLikeProfile(name, head))
      return;
    const std::optional<fs::path> path = MakeRoomFor(name);
    if (!path) return;
    std::ofstream file(*path, std::ios::binary);
    uint64_t size = 0;
    for (std::string_view bytes = head; !bytes.empty() && file << bytes; bytes = next())
      size += bytes.size();
    file.close();
    if (!file) {
      throw Error(fmt::format("cannot be unpacked to {} ({}); set TMPDIR to a folder with room",
                              root_.parent_path().parent_path().string(),
                              std::generic_category().message(errno)));
    }
    // File times are kept, because they decide which capture is the newest.
    const std::array<timespec, 2> times{{{modified, 0}, {modified, 0}}};
    utimensat(AT_FDCWD, path->c_str(), times.data(), 0);
    if (ContentStream::IsCompressed(head)) {
      compressed_.push_back(*path);
      compressed_bytes_ += size;
    }
  }

  // Links are made in Finish, because a link's target may come later in the archive.
  void AddLink(const std::string& name, const fs::path& target) {
    Count(1);
    links_.emplace_back(name, target);
  }

  void Finish() {
    for (const auto& [name, target] : links_) {
      const std::optional<fs::path> place = PlaceOf(target);
      std::error_code error;
      if (place && fs::is_regular_file(root_ / *place, error)) {
        const auto path = PlaceOf(name) == place ? std::nullopt : MakeRoomFor(name);
        if (path) fs::create_hard_link(root_ / *place, *path, error);
        if (path && error) NoteDropped(name);
      } else if (IsNamedLikeProfile(name)) {
        NoteDropped(name);
      }
    }
    // Compressed members that shrank again in the archive may be a two-level decompression bomb.
    if (compressed_bytes_ > 2 * stored_bytes_) CheckInnerExpansion();
  }

 private:
  // Matches a run's records, the empty file of a rank that never wrote, and an upload's marker.
  static bool DescribesCapture(const std::string& name) {
    return name.ends_with(".json") || HasSuffix(name, Suffix::kCreatedEmpty) ||
           (name.ends_with(".jsonl") && Contains('/' + name, "/metrics/")) ||
           Contains('/' + name, "/plugins/profile/") ||
           AfterLast(name, "/").starts_with(runs::kIncompleteMarker);
  }

  void Count(size_t files) {
    files_ += files;
    if (files_ <= kMostUnpackedFiles) return;
    throw Error(fmt::format(
        "is past the limit of {} unpacked files and folders; unpack it and give the result",
        kMostUnpackedFiles));
  }

  void NoteDropped(const std::string& name) {
    folder_.caveats.Add(
        "members-dropped",
        fmt::format("{} in {} is left out: its name or its link leads to no file in that folder.",
                    name.substr(0, NAME_MAX), folder_.archive));
  }

  std::optional<fs::path> MakeRoomFor(const std::string& name) {
    const std::optional<fs::path> place = PlaceOf(name);
    std::error_code error;
    if (place) {
      fs::path path = root_ / *place;
      const bool is_new = fs::create_directories(path.parent_path(), error);
      Count(is_new ? std::distance(place->begin(), place->end()) : 1);
      // As in tar, a later member replaces an earlier one of its name.
      if (!error) fs::remove(path, error);
      if (!error) return path;
    }
    NoteDropped(name);
    return std::nullopt;
  }

  void CheckInnerExpansion() const {
    std::vector<char> discarded(size_t{1} << 20);
    uint64_t total = 0;
    for (const fs::path& file : compressed_) {
      const auto stream = ContentStream::Open(Input::Open(file));
      while (const size_t count = stream->Read(discarded))
        CheckExpansion(stored_bytes_, total += count);
    }
  }

  UnpackedFolder& folder_;
  const fs::path root_;
  const uint64_t stored_bytes_;
  size_t files_ = 0;
  std::vector<std::pair<std::string, fs::path>> links_;
  std::vector<fs::path> compressed_;
  uint64_t compressed_bytes_ = 0;
};

// Returns false if the tar is cut short.
bool UnpackTar(const std::shared_ptr<const Input>& input, Unpacker& unpacker) {
  TarReader tar(input);
  for (size_t count = 0; tar.Next(); ++count) {
    if (count == kMostArchiveMembers) {
      throw Error(
          fmt::format("is past the limit of {} members in an archive; unpack it and give "
                      "the result",
                      kMostArchiveMembers));
    }
    const auto& [name, kind, target, modified] = tar.member();
    if (kind == TarReader::Kind::kFile)
      unpacker.AddFile(name, modified, [&] { return tar.Read(); });
    if (kind == TarReader::Kind::kHardLink) unpacker.AddLink(name, target);
    if (kind == TarReader::Kind::kSymbolicLink)
      unpacker.AddLink(name, target.starts_with('/') ? "" : fs::path(name).parent_path() / target);
  }
  return !tar.cut();
}

std::shared_ptr<const UnpackedFolder> UnpackAnew(const std::string& archive,
                                                 const std::string& version) {
  auto folder = std::make_shared<UnpackedFolder>();
  folder->archive = archive;
  folder->version = version;
  const auto input = Input::Open(archive);
  Unpacker unpacker(*folder, input->bytes().size());
  if (ZipReader::Recognizes(input->bytes())) {
    const ZipReader zip(input);
    for (const auto& [name, member] : zip.members()) {
      // Some Windows tools write the other slash.
      std::string path = name;
      std::replace(path.begin(), path.end(), '\\', '/');
      unpacker.AddFile(path, member.modified, zip.Open(name));
    }
  } else if (!UnpackTar(input, unpacker)) {
    folder->caveats.Add("archive-cut",
                        archive +
                            " stops early. What comes before that is read, but hosts or "
                            "captures after it are missing; copy it again.");
  }
  unpacker.Finish();
  return folder;
}

}  // namespace

bool IsPackedFolder(const std::string& file) {
  return Passes(file, [](const auto& input) { return IsTar(input) || IsZipOfProfiles(input); });
}

bool IsPackedCapture(const std::string& file) {
  return !IsNamedLikeLeftover(file) && Passes(file, [](const auto& input) {
    return IsTar(input) ? ShowsProfile(input) : IsZipOfProfiles(input);
  });
}

bool StartsLikePackedCapture(std::string_view head) {
  try {
    return IsTar(Input::Borrow(head)) && ShowsProfile(Input::Borrow(head));
  } catch (const Error&) {
    return false;
  }
}

std::optional<std::string> PackedFolderOn(const std::string& path) {
  std::string_view part = path;
  std::error_code error;
  while (!fs::exists(part, error) && Contains(part, "/")) part = part.substr(0, part.rfind('/'));
  const std::string file(part);
  return IsPackedFolder(file) ? std::optional(file) : std::nullopt;
}

std::string UnpackedFolder::AsGiven(std::string text) const {
  const std::string temporary = root();
  for (size_t at = 0; (at = text.find(temporary, at)) != std::string::npos; at += archive.size())
    text.replace(at, temporary.size(), archive);
  return text;
}

std::shared_ptr<const UnpackedFolder> Unpack(const std::string& archive) {
  struct Slot {
    std::mutex unpacking;
    std::weak_ptr<const UnpackedFolder> folder;
  };
  // The server lists an archive's captures and opens them later, so the latest folders are kept.
  constexpr size_t kKept = 2;
  static std::mutex mutex;
  static std::map<std::string, Slot> slots;
  static std::deque<std::shared_ptr<const UnpackedFolder>> latest;

  std::unique_lock lock(mutex);
  Slot& slot = slots[archive];
  lock.unlock();
  const std::lock_guard unpacking(slot.unpacking);
  const std::string version = SettledVersionOf(archive);
  std::shared_ptr<const UnpackedFolder> folder = slot.folder.lock();
  if (folder && folder->version == version) return folder;
  try {
    folder = UnpackAnew(archive, version);
  } catch (const Error& error) {
    throw Error(fmt::format("{}: {}", archive, error.what()));
  }
  slot.folder = folder;
  lock.lock();
  latest.push_back(folder);
  if (latest.size() > kKept) latest.pop_front();
  return folder;
}

}  // namespace stepscope

#include "store/discovery/profile_files.h"

#include <algorithm>
#include <map>
#include <set>

#include "base/error.h"
#include "base/text.h"
#include "import/formats.h"
#include "import/nsight/archive.h"
#include "io/content.h"
#include "io/storage.h"

namespace stepscope {
namespace {

namespace fs = std::filesystem;

// A cut one may have been a rank's, and its loss is reported.
bool HoldsArchive(const fs::path& path, const std::shared_ptr<const Input>& input) {
  try {
    return nsight::IsArchive(input);
  } catch (const Error&) {
    return path.extension() == ".zip";
  }
}

}  // namespace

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

bool IsNamedLikeProfile(const fs::path& path) {
  return ParseFileName(path).xplane || ParseFileName(path).json_twin ||
         path.extension() == ".nsys-rep";
}

bool MayBeNamedLikeProfile(std::string_view name) {
  return !Contains(name, ".jsonl") &&
         ContainsAny(name, {".json", ".sqlite", ".zip", ".pb", ".qdrep"});
}

bool IsNamedLikeLeftover(const fs::path& path) {
  return path.filename().string().starts_with('.') ||
         IsAnyOf(path.extension().string(), {".tmp", ".part", ".gstmp"});
}

bool IsProfile(const fs::path& path) {
  if (IsNamedLikeProfile(path)) return true;
  if (IsNamedLikeLeftover(path)) return false;
  try {
    const auto input = Input::Open(path);
    return ZipReader::Recognizes(input->bytes()) ? HoldsArchive(path, input)
                                                 : DetectFormat(input) != nullptr;
  } catch (const Error&) {
    return false;
  }
}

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
  if (storage::IsBucket(file.native())) return true;  // An object appears whole or not at all.
  try {
    const auto input = Input::Open(file);
    const Format* format = DetectFormat(input);
    return format != nullptr &&
           (ContentStream::IsCompressed(input->bytes()) || format->looks_whole(input->bytes()));
  } catch (const Error&) {
    return false;
  }
}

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

}  // namespace stepscope

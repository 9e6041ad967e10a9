#include "store/discovery/engine_files.h"

#include <fmt/core.h>

#include <algorithm>
#include <fstream>
#include <map>
#include <set>

#include "base/text.h"
#include "import/names/engines.h"
#include "store/discovery/profile_files.h"
#include "table/json.h"

namespace stepscope {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kGraphFolder = "capture_traces";
constexpr std::string_view kDetailsFile = "execution_details.json";

// The batch size of each file that the details list. They only spare reading every file, so any
// fault in them is passed over.
std::map<std::string, int64_t> ListedSizes(const fs::path& details) {
  std::map<std::string, int64_t> sizes;
  const Json list = Json::parse(std::ifstream(details), nullptr, /*allow_exceptions=*/false);
  for (size_t i = 0; list.is_array() && i < list.size(); ++i) {
    const Json& entry = list[i];
    if (!entry.contains("file") || !entry["file"].is_string() || !entry.contains("batch_size"))
      continue;
    const Json& size = entry["batch_size"];
    if (size.is_number_integer()) sizes[entry["file"]] = size;
    if (!size.is_string()) continue;
    if (const auto number = ParseNumber<int64_t>(size.get<std::string>()))
      sizes[entry["file"]] = *number;
  }
  return sizes;
}

// A worker that has files of several windows was profiled several times.
size_t DropOlderWindows(std::vector<fs::path>& files) {
  std::set<std::string> places;
  std::string newest;
  bool repeats = false;
  for (const fs::path& file : files) {
    const std::string stem = ParseFileName(file).stem;
    const std::string_view window = ReadEngineFileName(stem).window;
    if (window.empty()) return 0;
    repeats = !places.insert(stem.substr(window.size())).second || repeats;
    if (NaturalLess(newest, window)) newest = window;
  }
  return std::erase_if(files, [&](const fs::path& file) {
    return repeats && ReadEngineFileName(ParseFileName(file).stem).window != newest;
  });
}

}  // namespace

void KeepWorkers(std::vector<fs::path>& files, Caveats& caveats) {
  const auto is = [](bool EngineFile::*flag) {
    return
        [flag](const fs::path& file) { return ReadEngineFileName(ParseFileName(file).stem).*flag; };
  };
  const bool has_workers = std::ranges::any_of(files, is(&EngineFile::is_worker));
  if (std::ranges::all_of(files, is(&EngineFile::is_no_rank))) return;
  std::erase_if(files, [&](const fs::path& file) {
    const bool left_out =
        has_workers ? !is(&EngineFile::is_worker)(file) : is(&EngineFile::is_no_rank)(file);
    caveats.Add(
        "not-a-rank",
        fmt::format("{} is not a worker's trace, and is left out. Give it by name to read it.",
                    file.filename().string()),
        left_out ? 1 : 0);
    return left_out;
  });
  if (const size_t older = DropOlderWindows(files); older > 0) {
    caveats.Add("capture-chosen",
                fmt::format("The server was profiled several times. The newest is read, such as "
                            "{}; give other files by name.",
                            files[0].filename().string()),
                older);
  }
}

std::vector<HostFile> JoinStages(const std::vector<HostFile>& files) {
  std::vector<HostFile> hosts;
  std::map<fs::path, size_t> by_worker;
  for (const HostFile& file : files) {
    const fs::path location = file.Location();
    const std::string stem = ParseFileName(location).stem;
    const std::string_view worker = ReadEngineFileName(stem).worker;
    const size_t index =
        worker == stem
            ? hosts.size()
            : by_worker.try_emplace(location.parent_path() / worker, hosts.size()).first->second;
    if (index == hosts.size()) {
      hosts.push_back(file);
      continue;
    }
    HostFile& host = hosts[index];
    if (file.host == stem) host.host = worker;
    host.stages.push_back(location.filename());
    host.size += file.size;
  }
  return hosts;
}

std::vector<GraphFile> GraphFilesOf(const HostFile& file) {
  const fs::path folder = fs::path(file.Location()).parent_path() / kGraphFolder;
  std::error_code error;
  // A server follows no link here, since it could lead out of the served paths.
  const auto type_of = [&](const fs::path& path) {
    return (file.read_from_copy ? fs::symlink_status(path, error) : fs::status(path, error)).type();
  };
  std::vector<GraphFile> files;
  if (file.input || type_of(folder) != fs::file_type::directory) return files;
  const bool has_details = type_of(folder / kDetailsFile) == fs::file_type::regular;
  const auto sizes =
      has_details ? ListedSizes(folder / kDetailsFile) : std::map<std::string, int64_t>();
  for (const fs::directory_entry& entry : fs::directory_iterator(folder, error)) {
    const fs::path& path = entry.path();
    const std::string name = path.filename();
    if (name == kDetailsFile || !MayBeNamedLikeProfile(name) || IsNamedLikeLeftover(path) ||
        type_of(path) != fs::file_type::regular)
      continue;
    const EngineFile named = ReadEngineFileName(name);
    files.push_back({path, sizes.contains(name) ? sizes.at(name) : named.batch_size, named.rank});
  }
  std::ranges::sort(files, NaturalLess, &GraphFile::path);
  return files;
}

}  // namespace stepscope

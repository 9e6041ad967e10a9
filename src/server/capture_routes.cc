#include <sys/stat.h>

#include <algorithm>
#include <filesystem>
#include <set>

#include "base/text.h"
#include "io/storage.h"
#include "server/routes.h"
#include "store/discovery/packed_folder.h"
#include "store/discovery/recordings.h"
#include "table/json.h"

namespace stepscope::server {
namespace {

namespace fs = std::filesystem;

// A capture's path below the root, without the plugins/profile folders.
std::string ShortName(std::string_view path, std::string_view root) {
  ConsumeSuffix(root, "/");
  ConsumeSuffix(path, "/");
  std::string name;
  if (path != root && ConsumePrefix(path, root)) {
    name = path;
  } else {
    const std::string whole =
        storage::IsBucket(path) ? std::string(path) : fs::weakly_canonical(path).string();
    const std::string_view run = Before(whole, "/plugins/profile/");
    name = '/' + std::string(AfterLast(run, "/")) + whole.substr(run.size());
  }
  constexpr std::string_view kLayout = "/plugins/profile";
  if (const size_t at = name.find(std::string(kLayout) + '/'); at != std::string::npos)
    name.erase(at, kLayout.size());
  if (const auto [folder, label] = SplitRecording(std::string(path)); !label.empty())
    name = name.substr(0, name.size() - label.size() - 1) + DescribeRecording(label);
  return name.substr(name.starts_with('/') ? 1 : 0);
}

Json Describe(const Roots& roots, const std::string& path, const std::string& name, bool is_root) {
  std::optional<size_t> hosts;
  std::optional<uint64_t> bytes;
  std::optional<int64_t> modified;
  std::string problem;
  try {
    // Finding a bucket's capture would download it, and finding a tar's would unpack it.
    const bool is_costly = storage::IsBucket(path) || (!is_root && IsPackedFolder(path));
    for (const HostFile& file : is_costly ? std::vector<HostFile>() : roots.Find({path}).files) {
      hosts = hosts.value_or(0) + 1;
      bytes = bytes.value_or(0) + file.size;
      if (struct stat facts{}; !file.input && stat(file.Location().c_str(), &facts) == 0)
        modified = std::max<int64_t>(modified.value_or(0), facts.st_mtime);
    }
  } catch (const Error& error) {
    problem = error.what();
  }
  return {{"path", path},
          {"name", OrNull(name)},
          {"hosts", OrNull(hosts)},
          {"bytes", OrNull(bytes)},
          {"modified_unix_s", OrNull(modified)},
          {"problem", OrNull(problem)}};
}

HttpReply ListAll(const Call& call) {
  const std::string under = call.request.Text("path");
  const std::vector<std::string> folders =
      under.empty() ? call.roots.paths() : std::vector{call.roots.Resolve(under)};
  std::vector<Json> captures;
  std::set<std::string> seen;
  for (const std::string& folder : folders) {
    for (const std::string& path : call.roots.List(folder)) {
      if (!seen.insert(path).second) continue;
      captures.push_back(Describe(
          call.roots, path, ShortName(path, folders.size() > 1 ? path : folder), path == folder));
    }
  }
  // The demo opens at once, and its fixed twin is listed as the newer of the two.
  const bool is_demo = call.roots.is_built_in();
  const Json opening = captures.size() == 1 || is_demo ? captures[0]["path"] : Json();
  if (is_demo) std::ranges::reverse(captures);
  return {Dump({{"roots", folders}, {"captures", captures}, {"opening", opening}})};
}

HttpReply TellStatus(const Call& call) {
  const Json loaded = JsonArray(call.store.Held(), [](const auto& held) {
    return Json{{"path", held.first}, {"bytes", held.second}};
  });
  return {Dump({{"budget_bytes", call.store.settings().budget_bytes}, {"loaded", loaded}})};
}

}  // namespace

std::vector<Route> CaptureRoutes() { return {{"captures", ListAll}, {"status", TellStatus}}; }

}  // namespace stepscope::server

#include "import/nsight/raw_report.h"

#include <fmt/core.h>

#include <algorithm>
#include <cstdlib>
#include <filesystem>
#include <fstream>

#include "base/error.h"
#include "base/hash_map.h"
#include "base/process.h"
#include "base/text.h"
#include "import/nsight/sqlite_export.h"

namespace stepscope::nsight {
namespace {

namespace fs = std::filesystem;

constexpr uintmax_t kCacheBytes = uintmax_t{8} << 30;

// Exports hold the captured environment, so only their owner may read the folder.
std::optional<fs::path> CacheFolder() {
  const std::string cache = Environment("XDG_CACHE_HOME");
  const std::string home = Environment("HOME");
  const bool has_cache = !cache.empty();
  if (!has_cache && home.empty()) return std::nullopt;
  const fs::path folder =
      (has_cache ? fs::path(cache) : fs::path(home) / ".cache") / "stepscope" / "nsys";
  std::error_code error;
  fs::create_directories(folder, error);
  if (!error) fs::permissions(folder, fs::perms::owner_all, error);
  return error ? std::nullopt : std::optional(folder);
}

void EvictOldest(const fs::path& folder) {
  std::vector<std::pair<fs::file_time_type, fs::path>> exports;
  std::error_code error;
  for (fs::directory_iterator entry(folder, error); !error && entry != fs::directory_iterator();
       entry.increment(error)) {
    std::error_code gone;
    if (entry->path().extension() == ".sqlite")
      exports.emplace_back(entry->last_write_time(gone), entry->path());
  }
  std::sort(exports.rbegin(), exports.rend());
  uintmax_t kept = 0;
  for (const auto& [time, path] : exports) {
    const uintmax_t size = fs::file_size(path, error);
    kept += error ? 0 : size;
    if (kept > kCacheBytes && path != exports.front().second) fs::remove(path, error);
  }
}

std::string LastLine(const std::string& path) {
  std::ifstream file(path);
  std::string last;
  for (std::string line; std::getline(file, line);) {
    if (line.find_first_not_of(" \r\t") != std::string::npos) last = AfterLast(line, "\r");
  }
  return last;
}

std::shared_ptr<const Input> Export(const Source& source, const std::optional<fs::path>& cached) {
  const std::optional<std::string> nsys = FindProgram("nsys");
  if (!nsys) {
    throw Error(
        "is an Nsight Systems report, which only nsys can open, and there is none on PATH; run "
        "`nsys export --type sqlite` on it wherever nsys is installed, and give the .sqlite file");
  }
  const ScratchFolder scratch(cached ? cached->parent_path().string() : "");
  // nsys goes by the extension.
  const std::string report = scratch.PathOf("report.nsys-rep");
  const std::string output = scratch.PathOf("report.sqlite");
  std::error_code error;
  if (fs::is_regular_file(source.path, error)) {
    fs::create_symlink(fs::absolute(source.path), report, error);
  } else {
    std::ofstream(report, std::ios::binary) << source.input->bytes();
  }
  RunExport(*nsys, report, output);
  auto input = Input::Open(output);
  if (cached) {
    fs::rename(output, *cached, error);
    EvictOldest(cached->parent_path());
  }
  return input;
}

}  // namespace

bool RecognizesReport(std::string_view head) {
  return head.starts_with("NVIDIA Tegra Profiler Report");
}

void RunExport(const std::string& nsys, const std::string& report, const std::string& output) {
  const std::string log = output + ".log";
  const int status =
      RunProgram({nsys, "export", "--type=sqlite", "--output=" + output, report}, log);
  std::error_code error;
  if (status == 0 && fs::exists(output, error)) return;
  throw Error(
      fmt::format("could not be exported by {} ({}); a report needs an nsys at least as new as the "
                  "one that wrote it",
                  nsys, LastLine(log)));
}

Trace ImportReport(const Source& source) { return ImportExport(Exported(source)); }

Source Exported(const Source& source) {
  std::optional<fs::path> cached = source.use_cache ? CacheFolder() : std::nullopt;
  const std::string_view report = source.input->bytes();
  if (cached) *cached /= fmt::format("{:016x}-{}.sqlite", Hash()(report), report.size());
  Source exported = source;
  std::error_code error;
  exported.input = cached && fs::exists(*cached, error) ? Input::Open(*cached) : nullptr;
  if (!exported.input || !ExportLooksWhole(exported.input->bytes()))
    exported.input = Export(source, cached);
  return exported;
}

}  // namespace stepscope::nsight

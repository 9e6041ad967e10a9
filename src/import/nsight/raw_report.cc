#include "import/nsight/raw_report.h"

#include <fmt/core.h>

#include <filesystem>
#include <fstream>

#include "base/error.h"
#include "base/hash_map.h"
#include "base/text.h"
#include "import/nsight/sqlite_export.h"
#include "import/nsight/table_pages.h"
#include "io/cache_folder.h"
#include "io/process.h"

namespace stepscope::nsight {
namespace {

namespace fs = std::filesystem;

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
  // nsys recognizes a report by its extension.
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
    TrimCache();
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
  const std::string folder = source.use_cache ? CacheFolder("nsys") : "";
  std::optional<fs::path> cached;
  const std::string_view report = source.input->bytes();
  if (!folder.empty())
    cached = fmt::format("{}/{:016x}-{}.sqlite", folder, Hash()(report), report.size());
  Source exported = source;
  std::error_code error;
  exported.input = cached && fs::exists(*cached, error) ? Input::Open(*cached) : nullptr;
  if (!exported.input || !HasAllPages(exported.input->bytes()))
    exported.input = Export(source, cached);
  if (cached) MarkUsed(*cached);
  return exported;
}

}  // namespace stepscope::nsight

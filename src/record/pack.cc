#include "record/pack.h"

#include <fmt/core.h>

#include <set>

#include "base/error.h"
#include "hlo/module.h"
#include "import/nsight/archive.h"
#include "import/nsight/database.h"
#include "import/nsight/raw_report.h"
#include "record/record_options.h"

namespace stepscope {
namespace {

namespace fs = std::filesystem;
using nsight::Database;

// Whether the program died inside its capture range. nsys prints the same either way, but it logs a
// stop only if the range ended.
bool RangeLeftOpen(const Database& database) {
  bool open = false;
  if (!database.Has("DIAGNOSTIC_EVENT")) return false;
  for (const auto& row : database.Query("SELECT text FROM DIAGNOSTIC_EVENT")) {
    if (row[0].starts_with("Starting the profiling session using NVTX")) open = true;
    if (row[0].starts_with("Stopping the profiling session using")) open = false;
  }
  return open;
}

// The environment, the command line and the program's output are spread over tables that change
// with the version of nsys, so only the tables known to hold none of them are kept.
void KeepOnlyEvents(const Database& database) {
  const auto tables = database.Query(
      "SELECT name FROM sqlite_master WHERE type = 'table' AND name NOT LIKE 'sqlite_%'");
  database.Query("PRAGMA journal_mode = OFF");
  database.Query("CREATE TEMP TABLE used (id INTEGER PRIMARY KEY)");
  for (const auto& row : tables) {
    const std::string& table = row[0];
    if (table == "StringIds") continue;
    if (!StartsWithAny(table, {"CUPTI_ACTIVITY_KIND_", "CUDA_GRAPH_", "ENUM_"}) &&
        !IsAnyOf(table, {"NVTX_EVENTS", "OSRT_API", "CUBLAS_EVENTS", "CUDNN_EVENTS", "ThreadNames",
                         "TARGET_INFO_GPU", "TARGET_INFO_CUDA_DEVICE",
                         "TARGET_INFO_NVTX_CUDA_DEVICE", "TARGET_INFO_SESSION_START_TIME"})) {
      database.Query(fmt::format("DROP TABLE \"{}\"", table));
      continue;
    }
    for (const auto& info : database.Query(fmt::format("PRAGMA table_info(\"{}\")", table))) {
      const std::string& column = info[1];
      if (table == "TARGET_INFO_CUDA_DEVICE" &&
          !IsAnyOf(column, {"gpuId", "cudaId", "pid", "uuid", "numMultiprocessors"})) {
        database.Query(fmt::format("ALTER TABLE {} DROP COLUMN \"{}\"", table, column));
        continue;
      }
      if (!IsAnyOf(column, {"nameId", "textId", "shortName", "demangledName", "mangledName"}))
        continue;
      database.Query(fmt::format(
          "INSERT OR IGNORE INTO used SELECT DISTINCT {0} FROM \"{1}\" WHERE {0} IS NOT NULL",
          column, table));
    }
  }
  if (database.Has("StringIds")) database.Query("DELETE FROM StringIds WHERE id NOT IN used");
  database.Query("VACUUM");
}

std::string Manifest() {
  std::string manifest = fmt::format("key,value\nformat,{}\n", nsight::kArchiveFormat);
  if (OwnRank()) manifest += fmt::format("rank,{}\n", *OwnRank());
  if (JobSize()) manifest += fmt::format("ranks,{}\n", *JobSize());
  return manifest;
}

// Returns whether there were any HLO dumps.
bool AddDumpsAndSources(const NsysRecording& recording, ZipWriter& zip) {
  std::set<fs::path> dumps;
  std::error_code error;
  for (fs::directory_iterator entry(recording.dump_folder, error);
       !error && entry != fs::directory_iterator(); entry.increment(error)) {
    std::error_code gone;
    if (entry->path().string().ends_with("after_optimizations.hlo.pb") &&
        entry->last_write_time(gone) >= recording.started)
      dumps.insert(entry->path());
  }
  std::set<fs::path> sources;
  for (const fs::path& dump : dumps) {
    const auto input = Input::Open(dump);
    zip.Add("dump/" + dump.filename().string(), input->bytes());
    if (const std::optional<hlo::Module> module = hlo::Module::Parse(input->bytes())) {
      for (const std::string_view file : module->SourceFiles())
        sources.insert(fs::absolute(file, error).lexically_normal());
    }
  }
  for (const fs::path& source : sources) {
    try {
      if (fs::is_regular_file(source, error))
        zip.Add("sources" + source.string(), Input::Open(source)->bytes());
    } catch (const Error&) {
      continue;  // An unreadable source file is no reason to lose the recording.
    }
  }
  return !dumps.empty();
}

}  // namespace

Packed Pack(const NsysRecording& recording, const std::string& report, const std::string& archive) {
  const std::string exported = fs::path(report).replace_extension(".export.sqlite");
  Packed packed;
  try {
    nsight::RunExport(recording.nsys, report, exported);
    const Database database = Database::OpenToWrite(exported);
    packed.range_left_open = RangeLeftOpen(database);
    KeepOnlyEvents(database);
  } catch (const Error& error) {
    throw Error(fmt::format("the report {}", error.what()));
  }
  ZipWriter zip(archive);
  zip.Add(std::string(nsight::kManifestMember), Manifest());
  const auto events = Input::Open(exported);
  const bool ran_xla = Contains(events->bytes(), "XlaModule:#");
  zip.Add(std::string(nsight::kExportMember), events->bytes());
  packed.lacks_hlo = !AddDumpsAndSources(recording, zip) && ran_xla;
  if (recording.keep_report)
    zip.Add(fmt::format("report{}", kReportSuffix), Input::Open(report)->bytes());
  zip.Close();
  return packed;
}

}  // namespace stepscope

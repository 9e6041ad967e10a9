#include <fmt/core.h>
#include <unistd.h>

#include <cstdio>
#include <filesystem>

#include "analysis/common/selection.h"
#include "base/error.h"
#include "base/text.h"
#include "cli/console.h"
#include "cli/progress_line.h"
#include "cli/tools.h"
#include "export/flame_graphs.h"
#include "export/parquet.h"
#include "export/perfetto.h"
#include "export/pgle.h"
#include "export/tensorboard.h"
#include "io/inputs_guard.h"
#include "io/output_file.h"
#include "io/storage.h"
#include "runs/commands.h"
#include "server/snapshot.h"
#include "store/capture_store.h"
#include "store/commands.h"
#include "store/discovery/packed_folder.h"
#include "store/discovery/profile_files.h"

namespace stepscope {
namespace {

namespace fs = std::filesystem;

// Whether the file is inside the folder and is either a profile or one of a run's own records.
bool BelongsTo(const fs::path& folder, const std::string& file) {
  std::error_code error;
  if (!fs::is_directory(folder, error) || !fs::is_regular_file(file, error)) return false;
  const fs::path real = fs::canonical(file, error);
  const fs::path top = fs::canonical(folder, error);
  if (std::mismatch(top.begin(), top.end(), real.begin(), real.end()).first != top.end())
    return false;
  for (fs::path part = real; part != top; part = part.parent_path()) {
    if (IsAnyOf(part.filename().native(), {"run.json", "processes", "metrics", "captures"}) &&
        fs::exists(part.parent_path() / "run.json", error))
      return true;
  }
  return IsProfile(real) || IsPackedCapture(real);
}

// Throws UsageError for an output that is part of the input. An empty one is standard output.
void CheckOutput(const std::string& output, const std::vector<std::string>& paths,
                 const Capture& capture) {
  const std::string file = output.empty() ? "/dev/stdout" : output;
  InputsGuard guard;
  for (const HostFile& host : capture.files) guard.Add(host.path);
  for (const std::string& path : paths) guard.Add(BelongsTo(path, file) ? file : path);
  guard.Check(file);
}

void Deliver(const std::string& output, std::string_view bytes) {
  output.empty() ? Print(bytes) : WriteFile(output, bytes);
}

void ExportPgle(const Table& latencies, const std::string& output,
                const std::vector<std::string>& paths, const Capture& capture) {
  const std::vector<LatencyFile> files = ToPgle(latencies);
  if (files.empty())
    throw Error(paths[0] +
                ": holds no execution of an XLA program, so there are no latencies to export");
  std::error_code error;
  if (output.empty() || (fs::path(output).has_extension() && !fs::is_directory(output, error)))
    return Deliver(output, files[0].text);
  for (const LatencyFile& file : files) CheckOutput(fs::path(output) / file.name, paths, capture);
  fs::create_directories(output, error);
  for (const LatencyFile& file : files) WriteFile(fs::path(output) / file.name, file.text);
}

// The trace can be larger than memory, so it is written as it is made.
void ExportPerfetto(const timeline::Timeline& timeline, const std::string& output) {
  if (output.empty()) return WritePerfetto(timeline, Print);
  WriteFile(output, [&](const Sink& write) { WritePerfetto(timeline, write); });
}

Caveats ExportWhole(const Capture& capture, const std::string& format, const std::string& output) {
  if (format == "html") {
    Deliver(output, server::SnapshotHtml(capture));
    return capture.caveats;
  }
  const timeline::Timeline timeline(capture.hosts, capture.caveats);
  ExportPerfetto(timeline, output);
  return timeline.caveats();
}

const auto kTo = TextOption(
    "to", "FORMAT",
    "html is the viewer's tables and charts in one file. folded and pprof "
    "are flame graphs, in nanoseconds. tensorboard is a run's metrics, as event files in a folder.",
    {"html", "perfetto", "parquet", "pgle", "folded", "pprof", "tensorboard"});
const auto kOutput = TextOption("output", "PATH",
                                "Instead of standard output. For pgle, a folder gets a file for "
                                "each program, and a file gets the busiest program.")
                         .Short('o');

int Export(const Request& given) {
  const std::string format = given.options.Text(kTo);
  std::string output = given.options.Text(kOutput);
  // What is left of the options is for the analysis that makes the data.
  Request request = given;
  request.use_cache = !given.options.Get(kNoCacheOption);
  for (const OptionSpec& own : std::initializer_list<OptionSpec>{kTo, kOutput, kNoCacheOption})
    request.options.Remove(own);
  if (output == "-") output.clear();
  if (format.empty() || request.paths.empty())
    throw UsageError("export needs a PATH and --to FORMAT");
  if (IsAnyOf(format, {"pprof", "perfetto", "html"}) && output.empty() &&
      isatty(STDOUT_FILENO) != 0)
    throw UsageError(format + " is not for a terminal; give a file with -o");
  if (format == "tensorboard") {
    if (output.empty() || storage::IsBucket(output) || request.paths.size() > 1 ||
        !request.options.texts().empty())
      throw UsageError("--to tensorboard takes one RUN, and a local folder with -o");
    std::fputs(CaveatsText(ExportTensorBoard(runs::RunPath(request.paths[0]), output)).c_str(),
               stderr);
    return 0;
  }
  Progress progress;
  std::jthread progress_line = ShowProgress(progress);
  if (format == "parquet" && output.empty())
    throw UsageError("parquet is written to a file; give one with -o");
  Capture capture;
  const auto find = [&](const CaptureStore::Paths& paths) {
    capture = FindCapture(paths);
    CheckOutput(output, paths, capture);
    return capture;
  };
  CaptureStore store({.find = find});
  if (IsAnyOf(format, {"html", "perfetto", "parquet"})) {
    if (!request.options.texts().empty()) {
      throw UsageError(fmt::format("--to {} writes the whole capture, and takes no --{}", format,
                                   request.options.texts().begin()->first));
    }
    const std::shared_ptr<OpenCapture> open = store.Open({request.paths})[0];
    const ReadOptions whole{Reads::kArguments, request.use_cache};
    const auto in_batches = [&](const auto& take) {
      progress.total = capture.bytes();
      return ReadBatches(capture, whole, progress, take);
    };
    const Caveats caveats = format == "parquet"
                                ? ExportParquet(in_batches, output)
                                : ExportWhole(open->Load(whole, progress), format, output);
    progress_line = {};
    std::fputs(CaveatsText(caveats).c_str(), stderr);
    return 0;
  }
  const Result result = store.Run(
      *FindCommand(Commands(), format == "pgle" ? "latencies" : "stacks"), request, progress);
  progress_line = {};
  const Table& table = result.tables[0];
  if (format == "pgle") {
    ExportPgle(table, output, request.paths, capture);
  } else {
    Deliver(output, format == "folded" ? ToFolded(table) : ToPprof(table));
  }
  std::fputs(CaveatsText(result.caveats).c_str(), stderr);
  return 0;
}

}  // namespace

Command DeclareExport() {
  return {.name = "export",
          .summary =
              "Write a page to share, a Perfetto trace, Parquet, a flame graph, XLA's latency "
              "file, or TensorBoard's event files.",
          .options = {kTo, kOutput,
                      TextOption("by", "KEY", "A flame graph's frames; the default is scope.",
                                 {"scope", "source"}),
                      kNoCacheOption, kStepsOption, kKindOption, kPhaseOption},
          .work = Export,
          .input = InputKind::kOther,
          .usage = "PATH... --to FORMAT [options]",
          .writes = true};
}

}  // namespace stepscope

#include <fmt/core.h>
#include <unistd.h>

#include <cstdio>
#include <filesystem>

#include "analysis/common/selection.h"
#include "base/error.h"
#include "base/text.h"
#include "cli/arguments.h"
#include "cli/console.h"
#include "cli/progress_line.h"
#include "cli/tools.h"
#include "export/flame_graphs.h"
#include "export/perfetto.h"
#include "export/pgle.h"
#include "io/inputs_guard.h"
#include "io/output_file.h"
#include "server/snapshot.h"
#include "store/packed_folder.h"
#include "store/parquet.h"
#include "store/profile_files.h"
#include "store/run.h"

namespace stepscope {
namespace {

namespace fs = std::filesystem;

// Whether it lies in the folder as a profile, read this time or not, or as one of a run's own
// files.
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

// Throws UsageError for an output that is part of the input. Empty is standard output.
void CheckOutput(const std::string& output, const std::vector<std::string>& paths,
                 const Capture& capture) {
  const std::string file = output.empty() ? "/dev/stdout" : output;
  InputsGuard guard;
  for (const HostFile& host : capture.files) guard.Add(host.path);
  for (const std::string& path : paths) guard.Add(BelongsTo(path, file) ? file : path);
  guard.Check(file);
}

void Deliver(const std::string& output, std::string_view bytes) {
  if (output.empty()) {
    Print(bytes);
  } else {
    WriteFile(output, bytes);
  }
}

void ExportPgle(const Table& latencies, const std::string& output,
                const std::vector<std::string>& paths, const Capture& capture) {
  const std::vector<LatencyFile> files = ToPgle(latencies);
  if (files.empty())
    throw Error(paths[0] + ": holds no run of an XLA program, so there are no latencies to export");
  std::error_code error;
  if (output.empty() || (fs::path(output).has_extension() && !fs::is_directory(output, error))) {
    Deliver(output, files[0].text);
    return;
  }
  for (const LatencyFile& file : files) CheckOutput(fs::path(output) / file.name, paths, capture);
  fs::create_directories(output, error);
  for (const LatencyFile& file : files) WriteFile(fs::path(output) / file.name, file.text);
}

// It can be larger than memory, so it is written as it is made.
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

int Export(const Tool& tool, const std::vector<std::string>& words) {
  Arguments arguments = ParseArguments(words, tool.options);
  const std::string format = arguments.Take("to").value_or("");
  std::string output = arguments.Take("output").value_or("");
  if (output == "-") output.clear();
  if (format.empty() || arguments.positional.empty())
    throw UsageError("export needs a PATH and --to FORMAT");
  if (IsAnyOf(format, {"pprof", "perfetto", "html"}) && output.empty() &&
      isatty(STDOUT_FILENO) != 0)
    throw UsageError(format + " is not for a terminal; give a file with -o");
  const bool use_cache = !arguments.Take("no-cache");
  Progress progress;
  std::optional<ProgressLine> line(std::in_place, progress);
  if (format == "parquet" && output.empty())
    throw UsageError("parquet is written to a file; give one with -o");
  Capture capture;
  const auto find = [&] {
    capture = FindCapture(arguments.positional);
    CheckOutput(output, arguments.positional, capture);
    return std::vector{capture};
  };
  if (IsAnyOf(format, {"html", "perfetto", "parquet"})) {
    if (!arguments.options.empty()) {
      throw UsageError(fmt::format("--to {} writes the whole capture, and takes no --{}", format,
                                   arguments.options.begin()->first));
    }
    find();
    const Caveats caveats =
        format == "parquet"
            ? ExportParquet(capture, output, use_cache, progress)
            : ExportWhole(LoadCapture(capture, use_cache, progress), format, output);
    line.reset();
    std::fputs(CaveatsText(caveats).c_str(), stderr);
    return 0;
  }
  const Result result =
      RunAnalysis(*FindAnalysis(format == "pgle" ? "latencies" : "stacks"),
                  {.use_cache = use_cache, .options = arguments.options}, find, progress);
  line.reset();
  const Table& table = result.tables[0];
  if (format == "pgle") {
    ExportPgle(table, output, arguments.positional, capture);
  } else {
    Deliver(output, format == "folded" ? ToFolded(table) : ToPprof(table));
  }
  std::fputs(CaveatsText(result.caveats).c_str(), stderr);
  return 0;
}

}  // namespace

Tool DeclareExport() {
  return {"export", "PATH... --to FORMAT [options]",
          "Write a page to share, a Perfetto trace, Parquet, a flame graph, or XLA's latency file.",
          StepFilter::WithOptions(
              {{"to",
                "FORMAT",
                "html is the viewer's tables and charts in one file. folded and pprof are flame "
                "graphs, in nanoseconds.",
                {"html", "perfetto", "parquet", "pgle", "folded", "pprof"}},
               {"output",
                "PATH",
                "Instead of standard output. For pgle, a folder gets a file for each program, and "
                "a file gets the busiest program.",
                {},
                'o'},
               {"by", "KEY", "A flame graph's frames; the default is scope.", {"scope", "source"}},
               {"no-cache", "", "Neither read nor write the cache."}}),
          Export};
}

}  // namespace stepscope

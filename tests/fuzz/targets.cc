#include "targets.h"

#include <algorithm>
#include <filesystem>
#include <map>

#include "base/error.h"
#include "base/text.h"
#include "export/perfetto.h"
#include "hlo/buffers.h"
#include "hlo/cost.h"
#include "hlo/describe.h"
#include "hlo/framework_name.h"
#include "hlo/text.h"
#include "import/chrome/chrome.h"
#include "import/nsight/projection.h"
#include "import/xplane/xplane.h"
#include "io/output_file.h"
#include "io/process.h"
#include "io/zip.h"
#include "store/capture_store.h"
#include "store/commands.h"
#include "table/data_writers.h"
#include "table/text_writer.h"
#include "timeline/totals.h"

namespace stepscope {
namespace {

// How tests/fuzz/seeds.py joins several files: this, a name, a newline and the content, for each.
constexpr std::string_view kNextFile = "\n@@ ";

std::map<std::string, std::string_view> FilesIn(std::string_view bytes) {
  std::map<std::string, std::string_view> files;
  while (ConsumePrefix(bytes, kNextFile)) {
    const std::string_view file = Before(bytes, kNextFile);
    const std::string_view name = Before(file, "\n");
    files[std::string(name)] = file.substr(std::min(file.size(), name.size() + 1));
    bytes.remove_prefix(file.size());
  }
  return files;
}

void Show(const Result& result) {
  ToJson(result);
  for (const Table& table : result.tables)
    WriteText(result.RowsOf(table), {}, [](std::string_view) {});
}

// Of the analyses and the timeline, in turn. Unset for all.
std::optional<size_t> only_one;

void Analyze(const Capture& capture) {
  Progress progress;
  CaptureStore store({.find = [&](const CaptureStore::Paths&) { return capture; }});
  const auto turns =
      static_cast<size_t>(std::ranges::count_if(Commands(), &Command::is_analysis)) + 1;
  size_t turn = 0;
  const auto is_chosen = [&] { return !only_one || *only_one % turns == turn++; };
  for (const Command& analysis : Commands()) {
    if (!analysis.is_analysis() || !is_chosen()) continue;
    Request request{.paths = {"capture"}, .options = {{"top", "3"}}, .use_cache = false};
    if (analysis.input == InputKind::kTwoCaptures) request.paths.emplace_back("capture");
    try {
      Show(store.Run(analysis, request, progress));
      request.options.Add("steps", "1:");
      Show(store.Run(analysis, request, progress));
    } catch (const Error&) {
      continue;
    }
  }
  if (!is_chosen()) return;
  const timeline::Timeline timeline(capture.hosts, capture.caveats);
  std::vector<size_t> rows(timeline.rows().size());
  for (size_t i = 0; i < rows.size(); ++i) rows[i] = i;
  timeline::Totals(timeline, rows, {0, timeline.end() / 2});
  WritePerfetto(timeline, [](std::string_view) {});
}

void Analyze(Trace trace) {
  Analyze(Capture{.hosts = {std::make_shared<const Trace>(std::move(trace))}});
}

// Several files are the hosts of one job.
void ReadProfile(std::string_view bytes) {
  Capture capture;
  for (const auto& [name, content] : FilesIn(bytes))
    capture.files.push_back({name, name, content.size(), Input::Borrow(content)});
  if (capture.files.empty())
    capture.files.push_back({"host", "host", bytes.size(), Input::Borrow(bytes)});
  Progress progress;
  Analyze(LoadCapture(capture, {Reads::kArguments, /*use_cache=*/false}, progress));
}

// In tiny windows, so that short inputs cross their edges.
void ReadJson(std::string_view bytes) {
  if (bytes.starts_with(kNextFile)) return ReadProfile(bytes);
  const chrome::Chunking chunking{.task_bytes = 64 + bytes.size() % 512, .tasks_per_window = 3};
  Analyze(chrome::Import({"host", Input::Borrow(bytes), true}, xplane::Import, chunking));
}

void ReadHlo(std::string_view bytes) {
  const std::optional<hlo::Module> module = hlo::Module::Parse(bytes);
  if (!module) throw Error("is not HLO");
  for (const hlo::Instruction& instruction : module->instructions()) {
    hlo::ParseFrameworkName(hlo::Describe(*module, instruction).op_name);
    hlo::ToText(*module, instruction);
    hlo::DetailsText(*module, instruction);
    hlo::FusedFlops(*module, instruction);
    module->Stack(instruction);
    module->FindByKernel(instruction.name);
  }
  module->Parameters();
  module->SourceFiles();
  hlo::PlanMemory(*module);
}

// nsys-jax's tables, as the companion returns them, so that most changes reach a name or a time.
void ReadNvtx(std::string_view bytes) {
  auto files = FilesIn(bytes);
  const auto table = [&](const char* name) { return std::string(files[name]); };
  Analyze(nsight::ImportProjection(
      "host", {table("projected"), table("host"), table("threads"), table("devices")},
      [&](uint64_t, std::string_view) { return Input::Borrow(files["hlo"]); }));
}

// Files are zipped here, or a checksum would stop every change at the door.
void ReadArchive(std::string_view bytes) {
  const ScratchFolder scratch;
  const std::string path = scratch.PathOf("archive");
  if (bytes.starts_with(kNextFile)) {
    ZipWriter zip(path);
    for (const auto& [name, content] : FilesIn(bytes)) zip.Add(name, content);
    zip.Close();
  } else {
    WriteFile(path, bytes);
  }
  Progress progress;
  Analyze(LoadCapture(FindCapture({path}), {Reads::kArguments, /*use_cache=*/false}, progress));
}

void ReadRun(std::string_view bytes) {
  const ScratchFolder scratch;
  const std::string run = scratch.PathOf("run");
  for (const auto& [name, content] : FilesIn(bytes)) {
    if (Contains(name, "..")) continue;
    const std::filesystem::path path = scratch.PathOf("run/" + name);
    std::error_code error;
    std::filesystem::create_directories(path.parent_path(), error);
    WriteFile(path, content);
  }
  const auto show = [](std::string_view name, const Request& request) {
    Progress progress;
    Show(CaptureStore().Run(*FindCommand(Commands(), name), request, progress));
  };
  show("runs list", {{scratch.PathOf("")}});
  for (const std::string_view name :
       {"runs show", "runs goodput", "runs events", "runs metrics", "runs urls"})
    show(name, {{run}});
  show("runs metrics", {{run}, {{"name", "*s*"}, {"points", "5"}}});
  show("runs diff", {{run, run}, {{"all", ""}}});
}

}  // namespace

bool Fuzz(std::string_view target, std::string_view bytes, bool thorough) {
  only_one = thorough ? std::nullopt : std::optional(std::hash<std::string_view>()(bytes));
  static const std::map<std::string_view, void (*)(std::string_view)> kTargets{
      {"xplane", ReadProfile},  {"hlo", ReadHlo}, {"json", ReadJson},    {"nvtx", ReadNvtx},
      {"archive", ReadArchive}, {"run", ReadRun}, {"dumps", ReadProfile}};
  try {
    kTargets.at(target)(bytes);
    return true;
  } catch (const Error&) {
    return false;
  }
}

}  // namespace stepscope

#include "runs/run_folder.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <filesystem>
#include <fstream>

#include "base/error.h"
#include "base/text.h"
#include "runs/documents.h"

namespace stepscope::runs {
namespace {

using storage::Depth;

std::string FirstLine(const std::string& path) {
  std::string line;
  std::getline(std::ifstream(path), line);
  return line;
}

// An id that two processes share only if they see the same process ids. The SDK builds the same.
const std::string& ThisMachine() {
  static const std::string kMachine = [] {
    std::error_code error;
    const std::string boot = FirstLine("/proc/sys/kernel/random/boot_id");
    const std::string ids = std::filesystem::read_symlink("/proc/self/ns/pid", error).string();
    // If /proc hides other users' processes, a missing process id does not prove a death.
    const bool sees_all = std::filesystem::exists("/proc/1/stat", error);
    return boot.empty() || ids.empty() || !sees_all ? "" : boot + ' ' + ids;
  }();
  return kMachine;
}

// On the process's own machine, /proc shows a kill before the heartbeat times out.
bool KnownToHaveDied(const JsonValue& record) {
  const std::optional<int64_t> pid = record["pid"].Integer();
  if (!pid || ThisMachine().empty() || record["machine"].Text() != ThisMachine()) return false;
  const std::string status = FirstLine(fmt::format("/proc/{}/stat", *pid));
  return status.empty() || AfterLast(status, ") ").starts_with('Z');
}

Phase PhaseOf(const JsonValue& record, double now) {
  const Phase last = FinalPhase(record);
  if (last != Phase::kLost && record["phase"].Text() == PhaseName(last)) return last;
  constexpr double kDefaultTimeoutSeconds = 30;
  const double silence = now - record["heartbeat"].Number().value_or(0);
  if (silence <= record["lost_after"].Number().value_or(kDefaultTimeoutSeconds) &&
      !KnownToHaveDied(record))
    return Phase::kActive;
  return last;
}

// Files of an earlier attempt remain if a restart has fewer processes, or some are yet to start.
void DropEarlierAttempts(std::vector<Process>& processes) {
  if (processes.empty()) return;
  const Process newest = *std::ranges::max_element(processes, {}, &Process::started);
  std::erase_if(processes, [&](const Process& process) {
    return process.phase != Phase::kActive && process.heartbeat < newest.started &&
           process.record["attempt"].Integer() < newest.record["attempt"].Integer();
  });
}

// If one process is saving a checkpoint, the others have good reason to wait.
std::string_view TroubleOf(const std::vector<Process>& processes) {
  const auto any = [&](auto test) {
    return std::ranges::any_of(processes, [&](const Process& each) { return test(each.record); });
  };
  if (any([](const JsonValue& record) { return record["out_of_memory"].Flag(); }))
    return "out-of-memory";
  const bool excused =
      any([](const JsonValue& record) { return !record["stall"]["excuse"].Text().empty(); });
  return !excused && any([](const JsonValue& record) { return record["stall"].IsObject(); })
             ? "stalled"
             : "";
}

void Summarize(Run& run) {
  std::ranges::sort(run.processes, {}, &Process::index);
  DropEarlierAttempts(run.processes);
  run.trouble = TroubleOf(run.processes);
  run.name = AfterLast(storage::Absolute(run.path), "/");
  run.group = run.record["group"].Text();
  run.created = run.record["created"].Number();
  for (const Process& process : run.processes) {
    run.phase = std::max(run.phase, std::optional(process.phase));
    run.step = std::max(run.step, process.step);
    run.updated = std::max(run.updated, std::optional(process.heartbeat));
    if (run.group.empty()) run.group = process.record["group"].Text();
    if (!run.created) run.created = process.started;
  }
}

bool LooksLikeRun(const storage::Entries& children) {
  const auto has = [&](std::string_view name) {
    return std::ranges::count(children, name, &storage::Entry::name) > 0;
  };
  return has("run.json") || (has("processes") && has("metrics"));
}

std::vector<Run> ReadOnce(const std::vector<std::string>& paths, Caveats& caveats) {
  std::vector<Run> runs(paths.size());
  std::vector<std::string> places;
  for (size_t i = 0; i < paths.size(); ++i) {
    runs[i].path = storage::Trimmed(paths[i]);
    places.push_back(runs[i].path + "/run.json");
    places.push_back(runs[i].path + "/processes");
  }
  storage::Entries files;
  std::vector<size_t> owners;
  const std::vector<storage::Entries> lists = storage::List(places, Depth::kChildren);
  for (size_t i = 0; i < lists.size(); ++i) {
    for (const storage::Entry& file : lists[i]) {
      if (i % 2 == 0 ? file.name() != "run.json" : !IsProcessFile(file)) continue;
      files.push_back(file);
      owners.push_back(i / 2);
    }
  }

  // Take the time first, so that a slow read does not make the heartbeats look old.
  const double now = UnixNow();
  std::vector<std::string> failures(runs.size());
  std::vector<Document> documents = ReadDocuments(files);
  for (size_t i = 0; i < files.size(); ++i) {
    Run& run = runs[owners[i]];
    JsonValue& json = documents[i].json;
    const bool is_main = files[i].name() == "run.json";
    std::string& failure = failures[owners[i]];
    if (documents[i].too_new) {
      if (failure.empty()) failure = documents[i].failure;
    } else if (!documents[i].failure.empty()) {
      run.caveats.Add("run-damaged", documents[i].failure + ", and is left out.");
    } else if (is_main) {
      if (json["format"].Integer()) run.record = std::move(json);
    } else if (json.IsObject()) {
      run.processes.push_back(Process::From(files[i].name(), json, PhaseOf(json, now)));
    }
  }

  std::vector<Run> readable;
  for (size_t i = 0; i < runs.size(); ++i) {
    Run& run = runs[i];
    if (failures[i].empty() && !run.record.IsObject() && run.processes.empty()) {
      failures[i] =
          run.caveats.list().empty()
              ? run.path + ": is not a run; give a folder that stepscope.init made, ROOT/NAME"
              : std::string(Before(run.caveats.list()[0].message, ", and is left out"));
    }
    if (failures[i].empty()) {
      Summarize(run);
      caveats.Add(run.caveats);
      readable.push_back(std::move(run));
    } else {
      caveats.Add("run-unreadable", failures[i] + ". That run is left out.");
    }
  }
  if (readable.empty() && !runs.empty()) throw Error(failures[0]);
  return readable;
}

}  // namespace

std::string_view PhaseName(Phase phase) {
  constexpr std::array kNames{"completed", "ended", "active", "preempted", "lost", "failed"};
  static_assert(kNames.size() == static_cast<size_t>(Phase::kFailed) + 1);
  return kNames[static_cast<size_t>(phase)];
}

Process Process::From(std::string_view file_name, const JsonValue& record, Phase phase) {
  return {.index = ParseNumber<int64_t>(Before(file_name, ".")).value_or(0),
          .phase = phase,
          .started = record["started"].Number().value_or(0),
          .heartbeat = record["heartbeat"].Number().value_or(0),
          .step = record["step"].Integer(),
          .record = record};
}

Phase FinalPhase(const JsonValue& record) {
  for (const Phase phase : {Phase::kCompleted, Phase::kEnded, Phase::kPreempted, Phase::kFailed}) {
    if (record["phase"].Text() == PhaseName(phase)) return phase;
  }
  return record["terminated"].Flag() ? Phase::kPreempted : Phase::kLost;
}

std::vector<std::string> FindRuns(const std::string& root) {
  constexpr int kDeepest = 3;
  std::error_code error;
  if (!storage::IsBucket(root) && !std::filesystem::is_directory(root, error))
    throw Error(root + ": no such folder; give the root that stepscope.init wrote to");
  std::vector<std::string> runs;
  std::vector<std::string> level{storage::Trimmed(root)};
  for (int depth = 0; depth <= kDeepest && !level.empty(); ++depth) {
    const std::vector<storage::Entries> lists = storage::List(level, Depth::kChildren);
    if (depth == 0 && lists[0].empty() && storage::IsBucket(root))
      throw Error(root + ": no such folder; check the bucket's name and the path");
    std::vector<std::string> below;
    for (size_t i = 0; i < level.size(); ++i) {
      if (LooksLikeRun(lists[i])) {
        runs.push_back(level[i]);
        continue;
      }
      for (const storage::Entry& child : lists[i]) {
        if (child.is_folder && !child.name().starts_with('.') && storage::CanList(child.path))
          below.push_back(child.path);
      }
    }
    level = std::move(below);
  }
  return runs;
}

std::vector<Run> ReadRuns(const std::vector<std::string>& paths, Caveats& caveats) {
  std::vector<Run> runs = ReadOnce(paths, caveats);
  // A process that exits normally between the read of its file and the check of its id looks lost,
  // so a run that was lost recently is read again.
  constexpr double kRecentSeconds = 120;
  for (Run& run : runs) {
    Caveats known;
    if (run.phase == Phase::kLost && run.updated > UnixNow() - kRecentSeconds)
      run = std::move(ReadOnce({run.path}, known)[0]);
  }
  return runs;
}

Run ReadRun(const std::string& path) {
  Caveats ignored;
  return std::move(ReadRuns({path}, ignored)[0]);
}

}  // namespace stepscope::runs

#include "runs/attempts.h"

#include <algorithm>
#include <map>

#include "runs/documents.h"

namespace stepscope::runs {
namespace {

int64_t NumberOf(const JsonValue& record) { return record["attempt"].Integer().value_or(1); }

void AddProcesses(Attempt& attempt, const std::map<int64_t, Process>& processes) {
  // One process's failure brings the others down, so the first to stop has the cause.
  const auto rank = [](auto& e) { return std::pair(e.second.phase, -e.second.heartbeat); };
  const Process& decisive = std::ranges::max_element(processes, {}, rank)->second;
  for (const auto& [index, process] : processes) {
    attempt.step = std::max(attempt.step, process.step);
    attempt.started = std::min(attempt.started.value_or(process.started), process.started);
    const double launched =
        std::clamp(process.record["launched"].Number().value_or(process.started), 0.0,
                   std::max(process.started, 0.0));
    attempt.launched = std::min(attempt.launched.value_or(launched), launched);
    attempt.counts_steps |= process.record["counts_steps"].Flag();
    attempt.updated = std::max(attempt.updated, std::optional(process.heartbeat));
  }
  attempt.processes = std::ssize(processes);
  attempt.phase = decisive.phase;
  attempt.reason = decisive.record["reason"].Text();
}

}  // namespace

std::vector<Attempt> ReadAttempts(const Run& run, Caveats& caveats) {
  // An earlier attempt's file stays in processes/ until a later process of that index replaces it.
  storage::Entries files = storage::List(run.path + "/attempts", storage::Depth::kAllFiles);
  const storage::Entries present =
      storage::List(run.path + "/processes", storage::Depth::kChildren);
  const size_t archived = files.size();
  if (present.size() > run.processes.size())
    files.insert(files.end(), present.begin(), present.end());

  std::map<int64_t, Attempt> attempts;
  std::map<int64_t, std::map<int64_t, Process>> processes;
  std::vector<Document> documents = ReadDocuments(files);
  for (size_t i = 0; i < files.size(); ++i) {
    const bool is_main = files[i].name() == "run.json";
    if (!is_main && !IsProcessFile(files[i])) continue;
    if (i < archived && !documents[i].failure.empty())
      caveats.Add("run-damaged", documents[i].failure + ", and is left out.");
    JsonValue& json = documents[i].json;
    if (!json.IsObject()) continue;
    const int64_t number = NumberOf(json);
    if (is_main) {
      attempts[number].record = std::move(json);
      continue;
    }
    const Process process = Process::From(files[i].name(), json, FinalPhase(json));
    processes[number][process.index] = process;
  }
  for (const Process& process : run.processes)
    processes[NumberOf(process.record)][process.index] = process;
  for (const auto& [number, members] : processes) AddProcesses(attempts[number], members);
  if (!attempts.empty()) {
    const int64_t newest = run.record["attempt"].Integer().value_or(attempts.rbegin()->first);
    attempts[newest].record = run.record;
  }

  std::vector<Attempt> all;
  for (auto& [number, attempt] : attempts) {
    attempt.number = number;
    all.push_back(std::move(attempt));
  }
  return all;
}

}  // namespace stepscope::runs

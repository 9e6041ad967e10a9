#include "runs/attempts.h"

#include <algorithm>
#include <map>

#include "base/text.h"
#include "runs/documents.h"

namespace stepscope::runs {
namespace {

int64_t NumberOf(const Json& record) { return record["attempt"].Integer().value_or(1); }

void AddProcesses(Attempt& attempt, const std::map<int64_t, Process>& processes) {
  const Process* telling = nullptr;
  for (const auto& [index, process] : processes) {
    // One process's failure brings the others down, so the first has the cause.
    if (telling == nullptr || process.phase > telling->phase ||
        (process.phase == telling->phase && process.heartbeat < telling->heartbeat))
      telling = &process;
    attempt.step = std::max(attempt.step, process.step);
    attempt.started = std::min(attempt.started.value_or(process.started), process.started);
    attempt.updated = std::max(attempt.updated, std::optional(process.heartbeat));
  }
  if (telling == nullptr) return;
  attempt.processes = static_cast<int64_t>(processes.size());
  attempt.phase = telling->phase;
  attempt.reason = telling->record["reason"].Text();
}

}  // namespace

std::vector<Attempt> ReadAttempts(const Run& run, Caveats& caveats) {
  // A process that no later attempt has replaced is still among the present ones' files.
  storage::Entries files = storage::List(run.path + "/attempts", storage::Depth::kAllFiles);
  const storage::Entries present =
      storage::List(run.path + "/processes", storage::Depth::kChildren);
  const size_t kept = files.size();
  if (present.size() > run.processes.size())
    files.insert(files.end(), present.begin(), present.end());

  std::map<int64_t, Attempt> attempts;
  std::map<int64_t, std::map<int64_t, Process>> processes;
  std::vector<Document> documents = ReadDocuments(files);
  for (size_t i = 0; i < files.size(); ++i) {
    const bool is_main = files[i].name() == "run.json";
    if (!is_main && !IsProcessFile(files[i])) continue;
    if (i < kept && !documents[i].failure.empty())
      caveats.Add("run-damaged", documents[i].failure + ", and is left out.");
    Json& json = documents[i].json;
    if (json.type() != Json::Type::kObject) continue;
    const int64_t number = NumberOf(json);
    if (is_main) {
      attempts[number].record = std::move(json);
      continue;
    }
    const int64_t index = ParseNumber<int64_t>(Before(files[i].name(), ".")).value_or(0);
    processes[number][index] = {index,
                                FinalPhase(json),
                                json["started"].Number().value_or(0),
                                json["heartbeat"].Number().value_or(0),
                                json["step"].Integer(),
                                std::move(json)};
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

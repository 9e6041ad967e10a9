#include "record/request.h"

#include <fmt/chrono.h>

#include <algorithm>
#include <cmath>
#include <ctime>
#include <random>
#include <thread>

#include "base/error.h"
#include "base/text.h"
#include "runs/documents.h"
#include "runs/run_folder.h"
#include "table/json.h"

namespace stepscope {
namespace {

using runs::CaptureRecord;
using runs::CaptureState;
using runs::Process;
using runs::UnixNow;

constexpr int64_t kDefaultSteps = 3;
constexpr double kDefaultSeconds = 2;

Json TracersJson(const TracerOptions& tracers) {
  Json json = Json::object();
  if (tracers.host_level) json["host_tracer_level"] = *tracers.host_level;
  if (tracers.device_level) json["device_tracer_level"] = *tracers.device_level;
  if (tracers.python_level) json["python_tracer_level"] = *tracers.python_level;
  for (const auto& [key, value] : tracers.advanced) {
    Json& setting = json["advanced"][key] = value;
    if (const auto number = ParseNumber<int64_t>(value)) setting = *number;
    if (IsAnyOf(value, {"true", "false"})) setting = value == "true";
  }
  return json;
}

// A file in the run's requests/ folder. The destructor removes it, which withdraws the request.
class RequestFile {
 public:
  RequestFile(std::string path, const std::string& json) : path_(std::move(path)) {
    storage::Put(path_, json);
  }
  RequestFile(const RequestFile&) = delete;
  RequestFile& operator=(const RequestFile&) = delete;
  ~RequestFile() {
    try {
      storage::Remove(path_);
    } catch (const Error&) {
      // The job ignores the request once it has expired.
    }
  }

 private:
  std::string path_;
};

class CaptureRequester {
 public:
  CaptureRequester(std::string run, CaptureRequest request, const std::atomic<bool>& cancelled)
      : run_(std::move(run)),
        request_(std::move(request)),
        cancelled_(cancelled),
        deadline_(UnixNow() + request_.timeout_seconds) {}

  CaptureRecord Ask(Caveats& caveats) {
    constexpr int kTries = 5;
    ChooseStepsOrTime(caveats);
    const std::string base =
        request_.name.empty()
            ? fmt::format("request_{}_{:04x}", NameFromTime(), std::random_device()() & 0xffff)
            : request_.name;
    for (int attempt = 1;; ++attempt) {
      const std::string name = attempt == 1 ? base : fmt::format("{}_try{}", base, attempt);
      if (const CaptureRecord old = Inspect(name); old.files > 0 || !old.receipts.empty())
        throw Error(fmt::format("{}: exists already; give another --name", old.path));
      const std::vector<Process> processes = ActiveProcesses();
      const RequestFile file(fmt::format("{}/requests/{}.json", run_, name),
                             RequestJson(processes, 1 << (attempt - 1)));
      CaptureRecord capture = Await(name, processes, caveats);
      const bool worth_retrying =
          std::ranges::any_of(capture.receipts, [](auto& r) { return r["retry"].Flag(); });
      if (!worth_retrying || attempt == kTries) return capture;
    }
  }

 private:
  std::vector<Process> ActiveProcesses() {
    runs::Run run = runs::ReadRun(run_);
    // A job that is starting may have written run.json but not yet every process's heartbeat.
    constexpr double kStartUpSeconds = 30;
    const auto is_starting = [&] {
      if (run.processes.empty()) return run.created > UnixNow() - kStartUpSeconds;
      const Process& first = run.processes[0];
      return request_.processes.empty() && first.phase == runs::Phase::kActive &&
             first.started > UnixNow() - kStartUpSeconds &&
             first.record["world_size"].Integer() > static_cast<int64_t>(run.processes.size());
    };
    for (; is_starting(); run = runs::ReadRun(run_)) Pause("its processes did not all start");
    std::vector<Process> chosen;
    for (Process& process : run.processes) {
      const auto& wanted = request_.processes;
      if (process.phase == runs::Phase::kActive &&
          (wanted.empty() || std::ranges::count(wanted, process.index) > 0))
        chosen.push_back(std::move(process));
    }
    for (const int64_t index : request_.processes) {
      if (std::ranges::count(chosen, index, &Process::index) == 0)
        throw Error(fmt::format("{}: has no active process {}", run_, index));
    }
    if (chosen.empty()) {
      throw Error(
          fmt::format("{}: is {}, not active; only a running job can be asked for a capture", run_,
                      run.phase ? PhaseName(*run.phase) : "without processes"));
    }
    left_out_ = request_.processes.empty() ? run.processes.size() - chosen.size() : 0;
    return chosen;
  }

  void ChooseStepsOrTime(Caveats& caveats) {
    if (request_.seconds) return;
    // A job that is still loading or compiling has not said yet whether it marks steps.
    constexpr double kWaitSeconds = 2;
    constexpr double kWaitSecondsIfStepsGiven = 10;
    const double give_up_at =
        UnixNow() + (request_.steps ? kWaitSecondsIfStepsGiven : kWaitSeconds);
    while (true) {
      const auto marks_steps = [](const Process& p) {
        return !p.record["kinds"].Members().empty();
      };
      if (std::ranges::any_of(ActiveProcesses(), marks_steps)) {
        request_.steps = request_.steps.value_or(kDefaultSteps);
        return;
      }
      if (UnixNow() > give_up_at) break;
      Pause("it has not begun a step");
    }
    if (request_.steps) {
      caveats.Add("capture-timed",
                  fmt::format("The job has marked no step, so it was captured for {} seconds. Give "
                              "--duration for another time.",
                              kDefaultSeconds));
    }
    request_.steps.reset();
    request_.seconds = kDefaultSeconds;
  }

  // A single process starts when it can. Several must start together, so they get a step or a time
  // far enough ahead for each to see the request. `backoff` multiplies that lead on a retry.
  std::string RequestJson(const std::vector<Process>& processes, double backoff) const {
    constexpr double kMostStepsAhead = 1e15;  // Keeps a damaged rate from overflowing.
    const double write_seconds = storage::IsBucket(run_) ? 2 : 0.5;
    const double now = UnixNow();
    const std::string_view kind =
        request_.kind.empty() ? processes[0].record["kind"].Text() : request_.kind;
    std::vector<int64_t> indices;
    double lead = 0;
    for (const Process& process : processes) {
      indices.push_back(process.index);
      const double poll_seconds = process.record["poll_interval"].Number().value_or(1);
      lead = std::max(lead, backoff * (2 * poll_seconds + write_seconds));
    }
    int64_t first_step = 0;
    for (const Process& process : processes) {
      const runs::JsonValue progress = process.record["kinds"][kind];
      const double ahead = (std::max(now - process.heartbeat, 0.0) + lead) *
                           progress["steps_per_second"].Number().value_or(0);
      first_step =
          std::max(first_step,
                   progress["step"].Integer().value_or(0) +
                       static_cast<int64_t>(std::min(std::ceil(ahead), kMostStepsAhead) + backoff));
    }
    const bool together = processes.size() > 1;
    Json json{{"format", runs::kFormat}, {"expires", deadline_}};
    if (request_.seconds) {
      json["seconds"] = *request_.seconds;
      if (together) json["start_time"] = now + lead;
    } else {
      json["steps"] = *request_.steps;
      if (together) json["first_step"] = first_step;
      if (!kind.empty()) json["kind"] = kind;
    }
    json["processes"] = indices;
    json["options"] = TracersJson(request_.tracers);
    return Dump(json) + '\n';
  }

  CaptureRecord Await(const std::string& name, const std::vector<Process>& asked,
                      Caveats& caveats) const {
    while (true) {
      // Read the phases before the capture, so that an ended process's files are all seen.
      const runs::Run run = runs::ReadRun(run_);
      CaptureRecord capture = Inspect(name);
      if (!capture.receipts.empty() && capture.state != CaptureState::kIncomplete) {
        if (capture.state == CaptureState::kComplete)
          caveats.Add("host-missing", "Processes that are not active were left out.", left_out_);
        return capture;
      }
      const auto is_to_come = [&](const Process& one) {
        const auto is_active = [&](const Process& now) {
          return now.index == one.index && now.phase == runs::Phase::kActive;
        };
        const auto is_done = [&](const runs::JsonValue& receipt) {
          return receipt["index"].Integer() == one.index && receipt["state"].Text() != "recording";
        };
        return std::ranges::any_of(run.processes, is_active) &&
               std::ranges::none_of(capture.receipts, is_done);
      };
      if (std::ranges::none_of(asked, is_to_come)) {
        // Files are listed before receipts, so the last file may have arrived in between.
        capture = Inspect(name);
        if (capture.files > 0) return capture;
        throw Error(fmt::format("{}: the job ended ({}) before the capture was stored", run_,
                                PhaseName(run.phase.value_or(runs::Phase::kLost))));
      }
      if (run.trouble == "stalled" && request_.steps)
        throw Error(
            fmt::format("{0}: has stalled, so no step will be captured; `stepscope {0}` says which "
                        "rank holds it up",
                        run_));
      Pause(capture.receipts.empty() ? "the job has not reached the steps or the time asked for"
                                     : capture.note);
    }
  }

  CaptureRecord Inspect(const std::string& name) const {
    return std::move(runs::InspectCaptures({run_ + "/plugins/profile/" + name})[0]);
  }

  void Pause(std::string_view reason) const {
    if (cancelled_) throw Error(run_ + ": the request was withdrawn");
    if (UnixNow() > deadline_) {
      throw Error(fmt::format("{}: no capture after {} seconds, as {}; give a longer --timeout",
                              run_, request_.timeout_seconds, reason));
    }
    std::this_thread::sleep_for(std::chrono::milliseconds(storage::IsBucket(run_) ? 1000 : 100));
  }

  std::string run_;
  CaptureRequest request_;
  const std::atomic<bool>& cancelled_;
  double deadline_;
  size_t left_out_ = 0;
};

}  // namespace

void CheckCaptureName(const std::string& name) {
  constexpr size_t kLongest = 90;
  const auto is_word = [](char c) { return IsLower(c) || IsUpper(c) || IsDigit(c) || c == '_'; };
  const bool plain =
      std::ranges::all_of(name, [&](char c) { return is_word(c) || c == '-' || c == '.'; });
  const bool valid_ends = name.empty() || (is_word(name.front()) && is_word(name.back()));
  if (!plain || !valid_ends || name.size() > kLongest) {
    throw UsageError(
        fmt::format("a capture's name is up to {} letters, digits, '_', '-' and '.', with neither "
                    "of the last two at an end; not '{}'",
                    kLongest, name));
  }
}

std::string NameFromTime() {
  return fmt::format("{:%Y_%m_%d_%H_%M_%S}", fmt::localtime(std::time(nullptr)));
}

CaptureRecord AskRun(const std::string& run, CaptureRequest request,
                     const std::atomic<bool>& cancelled, Caveats& caveats) {
  CheckCaptureName(request.name);
  if (request.steps && request.seconds) throw UsageError("--steps excludes --duration");
  CaptureRecord capture =
      CaptureRequester(storage::Trimmed(run), std::move(request), cancelled).Ask(caveats);
  if (capture.state == CaptureState::kFailed)
    throw Error(fmt::format("{}: nothing was captured; {}", run, capture.note));
  if (capture.state == CaptureState::kPartial || capture.state == CaptureState::kIncomplete) {
    caveats.Add("host-missing", fmt::format("The capture lacks a process: {}.", capture.note));
  } else if (!capture.note.empty()) {
    caveats.Add("capture-note", fmt::format("The job says: {}.", capture.note));
  }
  return capture;
}

}  // namespace stepscope

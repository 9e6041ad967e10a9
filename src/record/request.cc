#include "record/request.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <ctime>
#include <random>
#include <thread>

#include "base/error.h"
#include "base/text.h"
#include "runs/documents.h"
#include "runs/run_folder.h"
#include "table/data_writers.h"

namespace stepscope {
namespace {

using runs::CaptureRecord;
using runs::CaptureState;
using runs::Process;
using runs::UnixNow;

constexpr int64_t kUsualSteps = 3;
constexpr double kUsualSeconds = 2;

std::string Quoted(std::string_view text) {
  std::string out;
  AppendJsonString(out, text);
  return out;
}

std::string TracersJson(const TracerOptions& tracers) {
  std::vector<std::string> members;
  for (const auto& [name, level] : {std::pair{"host", tracers.host_level},
                                    {"device", tracers.device_level},
                                    {"python", tracers.python_level}}) {
    if (level) members.push_back(fmt::format(R"("{}_tracer_level": {})", name, *level));
  }
  std::vector<std::string> advanced;
  for (const auto& [key, value] : tracers.advanced) {
    const auto number = ParseNumber<int64_t>(value);
    advanced.push_back(Quoted(key) + ": " +
                       (number                              ? std::to_string(*number)
                        : IsAnyOf(value, {"true", "false"}) ? value
                                                            : Quoted(value)));
  }
  if (!advanced.empty())
    members.push_back(fmt::format(R"("advanced": {{{}}})", fmt::join(advanced, ", ")));
  return fmt::format("{{{}}}", fmt::join(members, ", "));
}

// While it lives, the request stands.
class Posting {
 public:
  Posting(std::string path, const std::string& json) : path_(std::move(path)) {
    storage::Put(path_, json);
  }
  Posting(const Posting&) = delete;
  Posting& operator=(const Posting&) = delete;
  ~Posting() {
    try {
      storage::Remove(path_);
    } catch (const Error&) {
      // It expires by itself.
    }
  }

 private:
  std::string path_;
};

class Asker {
 public:
  Asker(std::string run, CaptureRequest request, const std::atomic<bool>& cancelled)
      : run_(std::move(run)),
        request_(std::move(request)),
        cancelled_(cancelled),
        deadline_(UnixNow() + request_.timeout_seconds) {}

  CaptureRecord Ask(Caveats& caveats) {
    constexpr int kTries = 5;
    ChooseExtent(caveats);
    const std::string base =
        request_.name.empty()
            ? fmt::format("request_{}_{:04x}", NameFromTime(), std::random_device()() & 0xffff)
            : request_.name;
    for (int attempt = 1;; ++attempt) {
      const std::string name = attempt == 1 ? base : fmt::format("{}_try{}", base, attempt);
      if (const CaptureRecord old = Inspect(name); old.files > 0 || !old.receipts.empty())
        throw Error(fmt::format("{}: exists already; give another --name", old.path));
      const std::vector<Process> processes = ActiveProcesses();
      const Posting posting(fmt::format("{}/requests/{}.json", run_, name),
                            RequestJson(processes, 1 << (attempt - 1)));
      CaptureRecord capture = Await(name, processes, caveats);
      const bool worth_retrying = std::any_of(capture.receipts.begin(), capture.receipts.end(),
                                              [](auto& r) { return r["retry"].Flag(); });
      if (!worth_retrying || attempt == kTries) return capture;
    }
  }

 private:
  std::vector<Process> ActiveProcesses() {
    runs::Run run = runs::ReadRun(run_);
    // Its first heartbeat may be a moment behind run.json, and its peers' a moment behind that.
    constexpr double kStartUp = 30;
    const auto is_starting = [&] {
      if (run.processes.empty()) return run.created > UnixNow() - kStartUp;
      const Process& first = run.processes[0];
      return request_.processes.empty() && first.phase == runs::Phase::kActive &&
             first.started > UnixNow() - kStartUp &&
             first.record["world_size"].Integer() > static_cast<int64_t>(run.processes.size());
    };
    for (; is_starting(); run = runs::ReadRun(run_)) Pause("its processes did not all start");
    std::vector<Process> chosen;
    for (Process& process : run.processes) {
      const auto& wanted = request_.processes;
      if (process.phase == runs::Phase::kActive &&
          (wanted.empty() || std::count(wanted.begin(), wanted.end(), process.index) > 0))
        chosen.push_back(std::move(process));
    }
    for (const int64_t index : request_.processes) {
      if (std::none_of(chosen.begin(), chosen.end(), [&](auto& p) { return p.index == index; }))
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

  void ChooseExtent(Caveats& caveats) {
    if (request_.seconds) return;
    // A job that is still loading or compiling has not said yet whether it marks steps.
    const double patience = UnixNow() + (request_.steps ? 10 : 2);
    while (true) {
      const std::vector<Process> processes = ActiveProcesses();
      if (std::any_of(processes.begin(), processes.end(),
                      [](auto& p) { return !p.record["kinds"].items().empty(); })) {
        request_.steps = request_.steps.value_or(kUsualSteps);
        return;
      }
      if (UnixNow() > patience) break;
      Pause("it has not begun a step");
    }
    if (request_.steps) {
      caveats.Add("capture-timed",
                  fmt::format("The job has marked no step, so it was captured for {} seconds. Give "
                              "--duration for another time.",
                              kUsualSeconds));
    }
    request_.steps.reset();
    request_.seconds = kUsualSeconds;
  }

  // One process starts when it can. Several are given a step or a time that lies ahead of all of
  // them, by long enough for each to see the request.
  std::string RequestJson(const std::vector<Process>& processes, double caution) const {
    const double now = UnixNow();
    const std::string kind =
        request_.kind.empty() ? processes[0].record["kind"].Text() : request_.kind;
    std::vector<int64_t> indices;
    double lead = 0;
    for (const Process& process : processes) {
      indices.push_back(process.index);
      lead = std::max(lead, caution * (2 * process.record["poll_interval"].Number().value_or(1) +
                                       (storage::IsBucket(run_) ? 2 : 0.5)));
    }
    int64_t first_step = 0;
    for (const Process& process : processes) {
      const runs::Json& progress = process.record["kinds"][kind];
      const double ahead = (std::max(now - process.heartbeat, 0.0) + lead) *
                           progress["steps_per_second"].Number().value_or(0);
      first_step = std::max(first_step,
                            progress["step"].Integer().value_or(0) +
                                static_cast<int64_t>(std::min(std::ceil(ahead), 1e15) + caution));
    }
    const bool together = processes.size() > 1;
    std::string extent;
    if (request_.seconds) {
      extent = fmt::format(R"("seconds": {})", *request_.seconds);
      if (together) extent += fmt::format(R"(, "start_time": {:.3f})", now + lead);
    } else {
      extent = fmt::format(R"("steps": {})", *request_.steps);
      if (together) extent += fmt::format(R"(, "first_step": {})", first_step);
      if (!kind.empty()) extent += R"(, "kind": )" + Quoted(kind);
    }
    return fmt::format(
        R"({{"format": {}, "expires": {:.3f}, {}, "processes": [{}], "options": {}}})"
        "\n",
        runs::kFormat, deadline_, extent, fmt::join(indices, ", "), TracersJson(request_.tracers));
  }

  CaptureRecord Await(const std::string& name, const std::vector<Process>& asked,
                      Caveats& caveats) const {
    while (true) {
      // Phases first: a process that has ended by then has nothing more to write.
      const runs::Run run = runs::ReadRun(run_);
      CaptureRecord capture = Inspect(name);
      if (!capture.receipts.empty() && capture.state != CaptureState::kIncomplete) {
        if (capture.state == CaptureState::kComplete) {
          caveats.Add("host-missing", "Processes that are not active were left out.", left_out_);
        }
        return capture;
      }
      const bool any_to_come = std::any_of(asked.begin(), asked.end(), [&](const Process& one) {
        return std::any_of(run.processes.begin(), run.processes.end(),
                           [&](const Process& p) {
                             return p.index == one.index && p.phase == runs::Phase::kActive;
                           }) &&
               std::none_of(capture.receipts.begin(), capture.receipts.end(), [&](auto& receipt) {
                 return receipt["index"].Integer() == one.index &&
                        receipt["state"].Text() != "recording";
               });
      });
      if (!any_to_come) {
        // Files are listed before receipts, so the last may have arrived just then.
        capture = Inspect(name);
        if (capture.files > 0) return capture;
        throw Error(fmt::format("{}: the job ended ({}) before the capture was stored", run_,
                                PhaseName(run.phase.value_or(runs::Phase::kLost))));
      }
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
  const bool plain = std::all_of(name.begin(), name.end(), [](char c) {
    return IsLower(c) || IsUpper(c) || IsDigit(c) || c == '_' || c == '-' || c == '.';
  });
  const bool bare_ends = name.empty() || !(Contains(".-", name.substr(0, 1)) ||
                                           Contains(".-", name.substr(name.size() - 1)));
  if (!plain || !bare_ends || name.size() > kLongest) {
    throw UsageError(
        fmt::format("a capture's name is up to {} letters, digits, '_', '-' and '.', with neither "
                    "of the last two at an end; not '{}'",
                    kLongest, name));
  }
}

std::string NameFromTime() {
  const std::time_t now = std::time(nullptr);
  std::tm parts{};
  localtime_r(&now, &parts);
  std::array<char, 32> text{};
  return {text.data(), std::strftime(text.data(), text.size(), "%Y_%m_%d_%H_%M_%S", &parts)};
}

CaptureRecord AskRun(const std::string& run, CaptureRequest request,
                     const std::atomic<bool>& cancelled, Caveats& caveats) {
  CheckCaptureName(request.name);
  if (request.steps && request.seconds) throw UsageError("--steps excludes --duration");
  CaptureRecord capture = Asker(storage::Trimmed(run), std::move(request), cancelled).Ask(caveats);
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

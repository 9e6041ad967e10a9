#include "record/record.h"

#include <fmt/core.h>

#include <algorithm>
#include <atomic>
#include <csignal>
#include <cstdlib>
#include <filesystem>

#include "base/error.h"
#include "base/text.h"
#include "io/inputs_guard.h"
#include "io/output_file.h"
#include "io/process.h"
#include "record/pack.h"

namespace stepscope {
namespace {

namespace fs = std::filesystem;

std::atomic<int> running_child = 0;
std::atomic<int> received_signal = 0;

// Signals are passed to the command, and this process survives them to pack the recording. The
// handlers stay installed afterwards, or a second Ctrl-C would lose the recording.
int RunForwardingSignals(const std::vector<std::string>& command) {
  struct sigaction forward {};
  forward.sa_flags = SA_SIGINFO | SA_RESTART;
  forward.sa_sigaction = [](int signal, siginfo_t* info, void*) {
    received_signal = signal;
    // The terminal has already sent its own to the whole group.
    if (running_child > 0 && info->si_code != SI_KERNEL) kill(running_child, signal);
  };
  for (const int signal : {SIGTERM, SIGINT, SIGHUP, SIGUSR1, SIGUSR2})
    sigaction(signal, &forward, nullptr);
  running_child = StartProgram(command);
  const int status = WaitFor(running_child);
  running_child = 0;
  return status;
}

bool IsChosen(const RecordOptions& options) {
  if (options.ranks && std::ranges::count(*options.ranks, OwnRank().value_or(0)) == 0) return false;
  if (options.condition.empty()) return true;
  const int status =
      WaitFor(StartProgram({"bash", "-c", fmt::format("[[ {} ]]", options.condition)}));
  if (status > 1)
    throw UsageError(fmt::format("the condition '{}' is not a valid bash test", options.condition));
  return status == 0;
}

// Returns the folder that XLA will dump to: the user's own, if there is one.
std::string PrepareEnvironment(const std::string& own_folder) {
  std::string flags = Environment("XLA_FLAGS");
  std::string folder;
  for (std::string_view flag : Split(flags, ' ')) {
    if (ConsumePrefix(flag, "--xla_dump_to=")) folder = flag;
  }
  std::erase_if(folder, [](char c) { return c == '"' || c == '\''; });
  if (folder.empty()) {
    folder = own_folder;
    flags += fmt::format(" --xla_dump_to={1}{0}{1}", folder, Contains(folder, " ") ? "'" : "");
  }
  if (!Contains(flags, "--xla_dump_hlo_as_proto")) flags += " --xla_dump_hlo_as_proto=true";
  setenv("XLA_FLAGS", flags.c_str() + flags.find_first_not_of(' '), 1);
  setenv("JAX_TRACEBACK_IN_LOCATIONS_LIMIT", "-1", 0);
  // Without it, nsys overlooks a capture range whose name is a plain string.
  setenv("NSYS_NVTX_PROFILER_REGISTER_ONLY", "0", 0);
  return folder;
}

std::vector<std::string> NsysCommand(const std::string& nsys, const RecordOptions& options,
                                     const std::string& report) {
  std::vector<std::string> command{nsys, "profile"};
  if (!options.NsysValue("trace", 't'))
    command.emplace_back("--trace=cublas,cuda,cudnn,cusolver,nvtx,osrt");
  if (!options.NsysValue("cuda-graph-trace")) command.emplace_back("--cuda-graph-trace=node");
  if (!options.NsysValue("cpuctxsw")) command.emplace_back("--cpuctxsw=none");
  command.insert(command.end(), options.nsys.begin(), options.nsys.end());
  command.push_back("--output=" + report);
  command.insert(command.end(), options.command.begin(), options.command.end());
  return command;
}

bool HasCaptureRange(const RecordOptions& options) {
  return options.NsysValue("capture-range", 'c').value_or("none") != "none";
}

// The status that nsys returns when it stops the program itself.
std::optional<int> StatusOfShutdown(const RecordOptions& options) {
  const bool shuts_down =
      HasCaptureRange(options) &&
      Contains(options.NsysValue("capture-range-end").value_or("stop-shutdown"), "shutdown");
  const std::string signal = options.NsysValue("kill").value_or("sigterm");
  if (!shuts_down || signal == "none") return std::nullopt;
  return 128 + ParseNumber<int>(signal).value_or(signal == "sigkill" ? SIGKILL : SIGTERM);
}

std::vector<std::string> FilesIn(const std::string& folder, std::string_view extension) {
  std::vector<std::string> reports;
  for (const fs::directory_entry& entry : fs::directory_iterator(folder)) {
    if (entry.path().extension() == extension) reports.push_back(entry.path());
  }
  std::sort(reports.begin(), reports.end(), NaturalLess);
  return reports;
}

// A repeated capture range gives a report for each time, and each gets an archive.
std::string NumberedName(const std::string& archive, size_t index) {
  if (index == 0) return archive;
  return fs::path(archive).replace_extension(fmt::format(".{}.zip", index + 1));
}

// A recording may be impossible to repeat, so its raw report is kept if packing fails.
void KeepRawReport(const std::string& report, const std::string& archive, const Say& say) {
  const fs::path kept = fs::path(archive).replace_extension(fs::path(report).extension());
  std::error_code error;
  if (!fs::exists(kept, error)) fs::rename(report, kept, error);
  if (!error)
    say(fmt::format("the raw report, which holds the environment, is kept as {}", kept.string()));
}

}  // namespace

int Record(const RecordOptions& options, const Say& say) {
  if (!IsChosen(options)) return RunForwardingSignals(options.command);
  for (const std::string& note : options.notes) say(note);
  const std::optional<std::string> nsys = FindProgram("nsys");
  if (!nsys)
    throw Error("record needs nsys, and there is none on PATH; install NVIDIA Nsight Systems");
  // The command may name a zip file as its code or its data, and the archive must not replace it.
  InputsGuard guard;
  for (const std::string& word : options.command) guard.Add(std::string(AfterLast(word, "=")));
  guard.Check(options.archive);
  std::error_code error;
  if (fs::exists(options.archive, error) && !options.overwrite) {
    throw Error(
        options.archive +
        ": exists already, so nothing was run; give -f to overwrite it, or another name with -o");
  }
  const fs::path folder = fs::absolute(options.archive).parent_path();
  fs::create_directories(folder, error);
  const OutputFile write_test(options.archive);
  const ScratchFolder scratch(folder);
  NsysRecording recording{.nsys = *nsys,
                          .dump_folder = PrepareEnvironment(scratch.PathOf("dump")),
                          .started = fs::last_write_time(write_test.draft(), error),
                          .keep_report = options.keep_report};

  int status = RunForwardingSignals(NsysCommand(*nsys, options, scratch.PathOf("report")));
  const std::vector<std::string> reports = FilesIn(scratch.PathOf(""), kReportSuffix);
  if (reports.empty()) {
    // nsys writes a .qdstrm file first. Its QdstrmImporter can convert that on another machine.
    const std::vector<std::string> streams = FilesIn(scratch.PathOf(""), ".qdstrm");
    for (size_t i = 0; i < streams.size(); ++i)
      KeepRawReport(streams[i], NumberedName(options.archive, i), say);
    say(HasCaptureRange(options) && streams.empty()
            ? "the capture range never started, so nothing was recorded; "
              "check that the program reaches it"
            : "nsys wrote no report; its messages above say why");
    return status == 0 ? 1 : status;
  }
  bool packed = true;
  bool range_left_open = false;
  for (size_t i = 0; i < reports.size(); ++i) {
    const std::string archive = NumberedName(options.archive, i);
    try {
      guard.Check(archive);
      if (fs::exists(archive, error) && !options.overwrite)
        throw Error(
            archive +
            ": was written by another process meanwhile; give each rank its own name with %q{VAR}");
      const Packed outcome = Pack(recording, reports[i], archive);
      range_left_open = outcome.range_left_open;
      if (outcome.lacks_hlo)
        say("XLA ran but dumped no HLO; check that the launcher passes XLA_FLAGS on, and turn "
            "JAX's compilation cache off");
      say(fmt::format("wrote {0}; read it with `stepscope {0}`", archive));
    } catch (const std::exception& failure) {
      say(failure.what());
      KeepRawReport(reports[i], archive, say);
      packed = false;
    }
  }
  if (status == StatusOfShutdown(options) && received_signal == 0 && !range_left_open) status = 0;
  return status == 0 && !packed ? 1 : status;
}

}  // namespace stepscope

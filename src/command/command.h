#pragma once

#include <functional>
#include <memory>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "command/option.h"
#include "command/run_account.h"
#include "table/table.h"

// Every command is declared once, as a Command. The terminal, the server, SQL, Python and the
// manual are all made from those declarations.
namespace stepscope {

struct Trace;
struct Command;
using Hosts = std::vector<std::shared_ptr<const Trace>>;

// The most rows of one table that a shared server sends.
constexpr size_t kMostServedRows = 500'000;

// A run's own timing of the undisturbed steps just before and after a capture.
struct UnprofiledSteps {
  std::string kind;
  bool captured = false;  // The capture was taken for steps of this kind.
  int64_t count = 0;
  double usual = 0;  // The median of a step and its gap, in milliseconds.
  double slow = 0;   // A quarter of them took longer than this.
};

// One use of a command.
struct Request {
  std::vector<std::string> paths;
  Options options;
  bool use_cache = true;
  std::string ray_address;  // The cluster that reads the hosts; empty for this machine.
  bool limited = false;     // It came to a shared server, which limits its rows, time and memory.
  std::string shown_table;  // Set if the caller will show no other table.

  // The store fills these in for an analysis.
  std::string capture;
  std::vector<UnprofiledSteps> unprofiled;
  std::vector<RunAccount> runs;  // One for each capture, if all of them are of runs.
};

// --top, which every command that reads a capture takes.
extern const Option<int64_t> kTopOption;

// How many rows of a table are worth making. On a server that is one more than it would send.
size_t RowsWanted(const Request& request);

// What a command's paths stand for.
enum class InputKind : uint8_t {
  kCapture,        // Together, the hosts of one capture.
  kTwoCaptures,    // Before and after.
  kCaptureOrRuns,  // A capture, a run or a folder of runs, whichever the command asks for.
  kRun,
  kRunIfAny,    // One run, unless an option names the input.
  kRuns,        // Two or more.
  kRunFolders,  // Folders that hold runs.
  kOther,       // Described by the command's `usage`.
  kUnparsed,    // All the words of the command line, options included.
};

// All that follows from a kind of input.
struct InputTraits {
  InputKind kind;
  std::string_view name;
  std::string_view usage;   // What follows the command's name, unless the command says.
  std::string_view wanted;  // Completes "COMMAND takes ...", for a wrong number of paths.
  size_t fewest_paths = 0;
  size_t most_paths = SIZE_MAX;
  bool is_capture = false;
  bool names_runs = false;  // Each path is one run.
};

const InputTraits& TraitsOf(InputKind input);

// How much of a profile an analysis needs. Each level includes those before it.
enum class Reads : uint8_t {
  kDeviceEvents,  // An importer may skip the host's threads, and with them ops and steps.
  kAllEvents,
  kArguments,
};

// An analysis under way. Each host is reduced to a summary that does not point into its trace,
// so that memory follows the largest host and not the job.
class Reduction {
 public:
  virtual ~Reduction() = default;
  // Safe from any thread. Calling the results, in host order, merges the summaries.
  virtual std::function<void()> Summarize(const Trace& host) = 0;
  // The same, in two halves that different machines can run.
  virtual std::string Pack(const Trace& host) = 0;
  virtual void MergePacked(std::string summary) = 0;
  // Called between the two captures of an analysis that compares.
  virtual void NextCapture() = 0;
  virtual void Finish(Result& result) = 0;
};

// What a command can ask of the store that runs it.
class Context {
 public:
  virtual ~Context() = default;
  virtual const std::vector<Command>& commands() const = 0;
  // Runs another command. If it reads a capture, that is the capture of the outer request.
  virtual Result Run(const Command& command, Request request) = 0;
  // Every host of the request's capture at once, with the events' arguments.
  virtual Hosts LoadHosts(Caveats& caveats) = 0;
  // False for a path that leads out of what a server was started with.
  virtual bool MayRead(const std::string& path) const = 0;
};

// How a terminal shows a result when no table is named.
struct Screen {
  enum class Layout : uint8_t {
    kTables,    // The first few tables that have rows, with three digits.
    kReport,    // The summary, bars, findings and top ops of `report`.
    kFindings,  // The findings, as sentences.
    kVerdict,   // The summary's verdict, and then as kTables.
    // The prediction of `what-if` as sentences, and then its levers.
    kPrediction,
    kRecords,  // Every table, with six digits. Caveats go to standard error.
    kLinks,    // As kRecords, but no cell is shortened.
    kPath,     // The folder of one capture, for use in a pipeline.
  };
  Layout layout = Layout::kTables;
  size_t tables = 1;
  Options defaults;
  // For kPath, the folder that the first table names. If that is empty, the tables are shown.
  std::string_view (*folder_of)(const Table&) = nullptr;
  // If the first of these tables has rows, they are shown in place of the first few.
  std::vector<std::string_view> preferred;

  bool shows_records() const {
    return layout == Layout::kRecords || layout == Layout::kLinks || layout == Layout::kPath;
  }
};

// Whether any table has a row, apart from the one given.
bool HasRows(const Result& result, const TableSpec* apart_from = nullptr);

// How the viewer finds out whether a command has anything to show for a capture.
struct Contents {
  // Tests the command's result. If it is null, there is always something to show.
  bool (*are_in)(const Result&) = [](const Result& result) { return HasRows(result); };
  std::string_view stand_in;  // A quicker command, whose contents decide instead.
};

struct Command {
  // An analysis, which the store feeds one host at a time.
  using Analyze = std::unique_ptr<Reduction> (*)(const Request&);
  // Any other command that answers with tables.
  using Answer = Result (*)(const Request&, Context&);
  // A program that makes its own output and returns its exit status. Only a terminal runs these.
  using Main = int (*)(const Request&);

  std::string_view name;  // One word or, like "runs list", two.
  std::string_view summary;
  std::vector<OptionSpec> options;
  std::vector<const TableSpec*> tables;  // The first is the main one.
  std::variant<Analyze, Answer, Main> work;
  InputKind input = InputKind::kCapture;
  Reads (*reads)(const Request&) = [](const Request&) { return Reads::kAllEvents; };
  Screen screen{.defaults = {{"top", "30"}}};
  Contents contents;
  std::string_view usage;               // What follows its name, if the input does not say.
  std::vector<std::string_view> words;  // What its first argument may be, if that is not a path.
  // In a terminal, the last argument may stand for this option.
  const OptionSpec* trailing_option = nullptr;
  // It changes files or calls other machines, so SQL, Python and GET requests do not offer it.
  bool writes = false;
  // It runs what its user wrote, so a server gives it a process of its own, with limits.
  bool runs_user_code = false;
  // Its rows are the profile's own content and not a summary, so a shared page leaves it out.
  bool is_raw = false;
  // Whether the analysis wants its captures' runs too, and can answer from those alone.
  bool reads_runs = false;

  bool is_analysis() const { return std::holds_alternative<Analyze>(work); }
  bool reads_capture() const { return TraitsOf(input).is_capture; }
  // Whether it only answers a question, so that every front end may offer it.
  bool is_query() const { return !writes && !std::holds_alternative<Main>(work); }
  std::unique_ptr<Reduction> Start(const Request& request) const {
    return std::get<Analyze>(work)(request);
  }
};

inline Reads WithArguments(const Request& /*request*/) { return Reads::kArguments; }

// Null if there is none.
const Command* FindCommand(const std::vector<Command>& commands, std::string_view name);

// Throws UsageError for a wrong option or a wrong number of paths, before anything is read.
void CheckRequest(const Command& command, const Request& request);

}  // namespace stepscope

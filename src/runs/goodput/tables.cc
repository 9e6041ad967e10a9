#include "runs/goodput/tables.h"

#include <fmt/core.h>

#include <algorithm>
#include <numeric>

#include "base/error.h"
#include "runs/goodput/account.h"
#include "runs/goodput/history.h"
#include "table/schema.h"

namespace stepscope::runs {

const Option<int64_t> kProcessOption =
    IntegerOption("process", "As this process saw it. The default is the first.", 0, INT32_MAX);

namespace {

// A smaller share of the run is not worth a row of `pauses`.
constexpr double kLeastShare = 0.001;
constexpr std::string_view kCauses = "One of the classes of `goodput`.";
constexpr std::string_view kName =
    "The function that was compiled, the library that saved or loaded, or the line of the job's "
    "code in which stack samples found it.";

struct ClassRow {
  TimeClass time_class;
  double seconds;
  double share;
  double sampled;
};

const Schema<ClassRow> kGoodput =
    Schema<ClassRow>(
        "goodput",
        "One row for each class of time. They add up to the run's wall time, over all its "
        "attempts.",
        {{"class", Unit::kText, [](auto& r) { return NameOf(r.time_class); },
          "productive, start-up, compilation, data-wait, garbage-collection, checkpoint, "
          "evaluation, lost-steps, downtime, profiling or other."},
         {"seconds", Unit::kNumber, &ClassRow::seconds, "Its time."},
         {"share", Unit::kFraction, &ClassRow::share, "Of the wall time."},
         {"sampled_seconds", Unit::kNumber, &ClassRow::sampled,
          "The part that no hook timed, and that stack samples put in this class.", kDetail}})
        .Indivisible();

const Schema<SlowProcess> kSlowProcesses(
    "slow_processes", "The processes that are persistently slower than the others, slowest first.",
    {{"process", Unit::kInteger, &SlowProcess::process, "Its rank."},
     {"host", Unit::kText, &SlowProcess::host, "Its machine's name."},
     {"step_ms", Unit::kMs, [](auto& r) { return r.step * 1e3; }, "Its median step, of late."},
     {"extra_ms", Unit::kMs, [](auto& r) { return r.extra * 1e3; },
      "How much more of a step it spends on its own work than the median process does."}});

struct PauseRow : PauseTotal {
  double every;
};

const Schema<PauseRow> kPauses(
    "pauses", "What holds up the steps, costliest first. Each attempt's first step is left out.",
    {{"cause", Unit::kText, [](auto& r) { return NameOf(r.cause); }, kCauses},
     {"name", Unit::kText, &PauseTotal::name, kName},
     {"seconds", Unit::kNumber, &PauseTotal::seconds, "The time lost to it."},
     {"steps", Unit::kInteger, &PauseTotal::steps, "The steps that had it."},
     {"every", Unit::kNumber, &PauseRow::every, "It comes once in this many steps."},
     {"longest_ms", Unit::kMs, [](auto& r) { return r.longest * 1e3; },
      "The most that it cost one step."},
     {"longest_step", Unit::kInteger, &PauseTotal::longest_step, "That step."},
     {"process", Unit::kInteger, &PauseTotal::process, "The process that paused."},
     {"rare", Unit::kFlag, &PauseTotal::rare,
      "True if those steps were slow, and false if it is a part of the usual step.", kDetail}});

const Schema<SlowStep> kSlowSteps(
    "slow_steps", "The steps that took far longer than those around them, slowest first.",
    {{"step", Unit::kInteger, &SlowStep::step,
      "Its number. A pause between two steps counts for the later one."},
     {"step_ms", Unit::kMs, [](auto& r) { return r.seconds * 1e3; },
      "Its time, from the end of the step before."},
     {"usual_ms", Unit::kMs, [](auto& r) { return r.usual * 1e3; },
      "The median of those around it."},
     {"cause", Unit::kText, [](auto& r) { return NameOf(r.cause); }, kCauses},
     {"name", Unit::kText, &SlowStep::name, kName},
     {"process", Unit::kInteger, &SlowStep::process, "The process that paused."},
     {"attempt", Unit::kInteger, &SlowStep::attempt, "The attempt that took the step.", kDetail},
     {"time", Unit::kNumber, &SlowStep::time, "When it ended, in Unix seconds.", kDetail},
     {"stack", Unit::kText, &SlowStep::stack, "The sampled stack, from the loop inwards.",
      kDetail}});

const Schema<Pause> kEvents(
    "events", "One row for each pause that a hook recorded, in order of their ends.",
    {{"time", Unit::kNumber, &Pause::start, "When it began, in Unix seconds."},
     {"step", Unit::kInteger, &Pause::step, "The last step that had begun."},
     {"cause", Unit::kText, [](auto& r) { return NameOf(r.cause); }, kCauses},
     {"name", Unit::kText, &Pause::name,
      "The function that was compiled, or the library that saved or loaded."},
     {"duration_ms", Unit::kMs, [](auto& r) { return (r.end - r.start) * 1e3; },
      "Its length. It may lie within another event, or be hidden by work on a device."},
     {"background", Unit::kFlag, &Pause::background, "True if it was not on the training thread.",
      kDetail}});

double WallTime(const RunAccount& account) {
  return std::accumulate(account.seconds.begin(), account.seconds.end(), 0.0);
}

int64_t ChosenProcess(const Run& run, const Request& request) {
  const std::optional<int64_t> process = request.options.Get(kProcessOption);
  if (process && std::ranges::count(run.processes, *process, &Process::index) == 0)
    throw Error(
        fmt::format("{}: has no process {}; `stepscope runs show` lists them", run.path, *process));
  return process.value_or(run.processes.empty() ? 0 : run.processes[0].index);
}

Result Goodput(const Request& request, Context& /*context*/) {
  const Run run = ReadRun(request.paths[0]);
  RunAccount account = ReadAccount(run, ChosenProcess(run, request));
  Result result{.tables = AccountTables(account), .caveats = run.caveats};
  result.caveats.AddNew(account.caveats);
  result.caveats.Add(
      "no-steps", "The job has marked or logged no step, so none of its time counts as productive.",
      GoodputOf(account) ? 0 : 1);
  std::ranges::stable_sort(account.slow_steps, {},
                           [](auto& each) { return each.usual - each.seconds; });
  result.tables.push_back(kSlowSteps.Fill(account.slow_steps));
  for (Table& table : result.tables) {
    if (!table.spec().indivisible) table.KeepFirst(RowsWanted(request));
  }
  return result;
}

Result Events(const Request& request, Context& /*context*/) {
  const Run run = ReadRun(request.paths[0]);
  Result result{.caveats = run.caveats};
  const std::vector<Segment> segments = FindSegments(run.path, ChosenProcess(run, request));
  result.tables.push_back(kEvents.Fill(ReadHistory(segments, false, result.caveats).pauses));
  result.tables[0].KeepFirst(RowsWanted(request));
  return result;
}

}  // namespace

std::optional<double> GoodputOf(const RunAccount& account) {
  if (account.kind.empty() || WallTime(account) <= 0) return std::nullopt;
  return account.seconds[static_cast<size_t>(TimeClass::kProductive)] / WallTime(account);
}

std::vector<const TableSpec*> AccountSpecs() {
  return {kGoodput.spec(), kSlowProcesses.spec(), kPauses.spec()};
}

std::vector<Table> AccountTables(const RunAccount& account) {
  const double wall = WallTime(account);
  std::vector<ClassRow> classes;
  for (size_t i = 0; i < kTimeClasses && wall > 0; ++i)
    classes.push_back({static_cast<TimeClass>(i), account.seconds[i], account.seconds[i] / wall,
                       account.sampled[i]});
  std::vector<PauseRow> pauses;
  for (const PauseTotal& total : account.pauses) {
    if (total.seconds >= kLeastShare * wall)
      pauses.push_back(
          {total, static_cast<double>(account.steps) / static_cast<double>(total.steps)});
  }
  return {kGoodput.Fill(classes), kSlowProcesses.Fill(account.slow_processes),
          kPauses.Fill(pauses)};
}

Command DeclareGoodput() {
  std::vector<const TableSpec*> tables = AccountSpecs();
  tables.push_back(kSlowSteps.spec());
  return {
      .name = "runs goodput",
      .summary = "Where a run's wall time went, over all its attempts, and why steps were slow.",
      .options = {kProcessOption, kTopOption},
      .tables = tables,
      .work = Goodput,
      .input = InputKind::kRun,
      .screen = {.tables = tables.size(), .defaults = {{"top", "10"}}}};
}

Command DeclareEvents() {
  return {.name = "runs events",
          .summary = "A run's compilations, checkpoints, garbage collections and waits for data.",
          .options = {kProcessOption, kTopOption},
          .tables = {kEvents.spec()},
          .work = Events,
          .input = InputKind::kRun,
          .screen = {Screen::Layout::kRecords}};
}

}  // namespace stepscope::runs

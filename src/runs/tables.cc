#include "runs/tables.h"

#include <algorithm>
#include <array>
#include <ctime>
#include <map>
#include <set>

#include "table/schema.h"

namespace stepscope {
namespace {

using runs::Attempt;
using runs::CaptureRecord;
using runs::JsonValue;
using runs::Process;

// A column's getter must return text that outlives the call. This text lasts until the thread's
// next call, which is enough because a table copies each cell before it asks for the next.
std::string_view IsoTime(std::optional<double> unix_seconds) {
  constexpr double kYear9999 = 2.5e11;
  if (!unix_seconds || *unix_seconds <= 0 || *unix_seconds > kYear9999) return "";
  const auto whole = static_cast<std::time_t>(*unix_seconds);
  std::tm parts{};
  gmtime_r(&whole, &parts);
  thread_local std::array<char, 32> text;
  return {text.data(), std::strftime(text.data(), text.size(), "%Y-%m-%dT%H:%M:%SZ", &parts)};
}

struct RunRow {
  const runs::Run* run;
  int64_t captures = 0;
  int64_t problems = 0;
};

// The SDK's own problems, and the trouble of the job.
std::vector<JsonValue> ProblemsOf(const runs::Run& run, const Process& process) {
  std::vector<JsonValue> problems = process.record["problems"].Items();
  if (run.trouble == "stalled" && process.record["stall"].IsObject())
    problems.push_back(process.record["stall"]);
  return problems;
}

RunRow MakeRunRow(const runs::Run& run, const std::vector<CaptureRecord>& captures) {
  RunRow row{&run,
             std::ranges::count(captures, runs::CaptureState::kComplete, &CaptureRecord::state)};
  for (const Process& process : run.processes) row.problems += std::ssize(ProblemsOf(run, process));
  return row;
}

Schema<RunRow>::Fields RunFields() {
  using R = const RunRow&;
  return {
      {"run", Unit::kText, [](R r) -> auto& { return r.run->name; }, "Its name."},
      {"group", Unit::kText, [](R r) -> auto& { return r.run->group; }, "The sweep that it is of."},
      {"phase", Unit::kText, [](R r) { return r.run->phase ? PhaseName(*r.run->phase) : ""; },
       "active, completed, failed, preempted, lost, or ended with a status that is not known."},
      {"trouble", Unit::kText, [](R r) { return r.run->trouble; },
       "stalled or out-of-memory. `stepscope RUN` then says which rank and where."},
      {"step", Unit::kInteger, [](R r) { return r.run->step; }, "The last step that it began."},
      {"attempts", Unit::kInteger,
       [](R r) { return r.run->record["attempt"].Integer().value_or(1); },
       "1, and one more for each restart."},
      {"captures", Unit::kInteger, &RunRow::captures, "Complete captures."},
      {"processes", Unit::kInteger, [](R r) { return r.run->processes.size(); },
       "Processes that have written to it."},
      {"problems", Unit::kInteger, &RunRow::problems, "Failures that the SDK met and noted."},
      {"created", Unit::kText, [](R r) { return IsoTime(r.run->created); },
       "When it first started.", kDetail},
      {"updated", Unit::kText, [](R r) { return IsoTime(r.run->updated); }, "Its last heartbeat."},
      {"path", Unit::kText, [](R r) -> auto& { return r.run->path; }, "Its folder.", kDetail},
  };
}

const Schema<RunRow> kRuns("runs", "One row for each run, newest first.", RunFields());
const Schema<RunRow> kRun("run", "The run.", RunFields());

auto ProcessText(std::string_view key) {
  return [key](const Process& process) { return process.record[key].Text(); };
}
auto ProcessInteger(std::string_view key) {
  return [key](const Process& process) { return process.record[key].Integer(); };
}

const Schema<Process> kProcesses(
    "processes", "One row for each process.",
    {
        {"process", Unit::kInteger, &Process::index, "Its rank."},
        {"host", Unit::kText, ProcessText("host"), "Its machine's name."},
        {"phase", Unit::kText, [](auto& r) { return PhaseName(r.phase); }, "As a run's."},
        {"step", Unit::kInteger, &Process::step, "The last step that it began."},
        {"attempt", Unit::kInteger, ProcessInteger("attempt"), "1, and one more for each restart."},
        {"device", Unit::kText, [](auto& r) { return r.record["hardware"]["device_kind"].Text(); },
         "The model of its devices."},
        {"devices", Unit::kInteger,
         [](auto& r) { return r.record["hardware"]["local_devices"].Integer(); },
         "How many it has."},
        {"pid", Unit::kInteger, ProcessInteger("pid"), "Its process id.", kDetail},
        {"heartbeat", Unit::kText, [](auto& r) { return IsoTime(r.heartbeat); },
         "When it last wrote."},
        {"reason", Unit::kText, ProcessText("reason"), "Why it ended."},
    });

const Schema<Attempt> kAttempts(
    "attempts", "One row for each start of the job, oldest first.",
    {
        {"attempt", Unit::kInteger, &Attempt::number, "From 1."},
        {"phase", Unit::kText, [](auto& r) { return r.phase ? PhaseName(*r.phase) : ""; },
         "As a run's."},
        {"step", Unit::kInteger, &Attempt::step, "The last step that it began."},
        {"processes", Unit::kInteger, &Attempt::processes, "Processes that wrote to the run."},
        {"started", Unit::kText, [](auto& r) { return IsoTime(r.started); }, "When it began."},
        {"time", Unit::kNumber, &Attempt::started, "The same in Unix seconds.", kDetail},
        {"updated", Unit::kText, [](auto& r) { return IsoTime(r.updated); }, "Its last heartbeat."},
        {"reason", Unit::kText, &Attempt::reason, "Why it ended."},
    });

struct ProblemRow {
  int64_t process;
  JsonValue problem;
};

const Schema<ProblemRow> kProblems(
    "problems", "Failures that the SDK kept from the job, and stalls.",
    {
        {"process", Unit::kInteger, &ProblemRow::process, "Where it happened."},
        {"code", Unit::kText, [](auto& r) { return r.problem["code"].Text(); }, "What failed."},
        {"count", Unit::kInteger, [](auto& r) { return r.problem["count"].Integer(); },
         "How often."},
        {"last", Unit::kText, [](auto& r) { return IsoTime(r.problem["last"].Number()); },
         "When it last did."},
        {"message", Unit::kText, [](auto& r) { return r.problem["message"].Text(); }, "The cause."},
    });

auto ReceiptText(std::string_view key) {
  return [key](const CaptureRecord& capture) {
    return capture.receipts.empty() ? "" : capture.receipts[0][key].Text();
  };
}

const Schema<CaptureRecord> kCaptures(
    "captures", "One row for each capture, newest first.",
    {
        {"capture", Unit::kText, &CaptureRecord::name, "Its name."},
        {"state", Unit::kText, [](auto& r) { return StateName(r.state); },
         "complete, partial, incomplete, failed or external."},
        {"source", Unit::kText, ReceiptText("source"),
         "code, schedule, request, sample or trigger."},
        {"kind", Unit::kText, ReceiptText("kind"), "The kind of its steps.", kDetail},
        {"attempt", Unit::kInteger,
         [](auto& r) {
           return r.receipts.empty() ? std::nullopt : r.receipts[0]["attempt"].Integer();
         },
         "The attempt that took it.", kDetail},
        {"first_step", Unit::kInteger, &CaptureRecord::first_step, "Its first step."},
        {"last_step", Unit::kInteger, &CaptureRecord::last_step, "Its last."},
        {"files", Unit::kInteger, &CaptureRecord::files, "Files stored."},
        {"bytes", Unit::kBytes, [](auto& r) { return static_cast<double>(r.bytes); },
         "Their size."},
        {"started", Unit::kText, [](auto& r) { return IsoTime(r.started); }, "When it began."},
        {"time", Unit::kNumber, &CaptureRecord::started, "The same in Unix seconds.", kDetail},
        {"note", Unit::kText, &CaptureRecord::note, "What is missing, and why."},
        {"path", Unit::kText, &CaptureRecord::path, "Its folder.", kDetail},
    });

struct SettingRow {
  std::string_view section;
  std::string_view key;
  std::string_view run;
  std::string_view type;
  std::string value;
  bool differs;
};

const Schema<SettingRow> kConfig(
    "config", "One row for each key and run.",
    {
        {"section", Unit::kText, &SettingRow::section, "config, software, hardware or source."},
        {"key", Unit::kText, &SettingRow::key, "Nested keys are joined by dots."},
        {"run", Unit::kText, &SettingRow::run, "Its name, or its path if names are equal."},
        {"type", Unit::kText, &SettingRow::type,
         "null, flag, integer, number, text, list or object. Unknown if the run lacks the key.",
         kDetail},
        {"value", Unit::kText, &SettingRow::value, "As JSON."},
        {"differs", Unit::kFlag, &SettingRow::differs, "Whether the runs disagree.", kDetail},
    });

struct EarlierSettingRow {
  int64_t attempt;
  std::string_view section;
  std::string_view key;
  std::string value;
  std::string now;
};

const Schema<EarlierSettingRow> kEarlierConfig(
    "earlier_config", "One row for each key that an earlier attempt had otherwise.",
    {
        {"attempt", Unit::kInteger, &EarlierSettingRow::attempt, "The earlier attempt."},
        {"section", Unit::kText, &EarlierSettingRow::section,
         "config, software, hardware or source."},
        {"key", Unit::kText, &EarlierSettingRow::key, "Nested keys are joined by dots."},
        {"value", Unit::kText, &EarlierSettingRow::value, "As JSON. Unknown if it lacked the key."},
        {"now", Unit::kText, &EarlierSettingRow::now, "The same of the newest attempt."},
    });

constexpr std::array<std::string_view, 4> kSections{"config", "software", "hardware", "source"};

void AppendSection(Table& table, std::string_view section, const std::vector<runs::Run>& runs,
                   bool with_equal) {
  std::vector<Settings> settings(runs.size());
  std::set<std::string> keys;
  std::set<std::string> names;
  for (size_t i = 0; i < runs.size(); ++i) {
    Flatten(runs[i].record[section], "", settings[i]);
    for (const auto& setting : settings[i]) keys.insert(setting.first);
    names.insert(runs[i].name);
  }
  for (const std::string& key : keys) {
    std::vector<SettingRow> rows;
    bool differs = false;
    for (size_t i = 0; i < runs.size(); ++i) {
      SettingRow row{section, key, names.size() == runs.size() ? runs[i].name : runs[i].path};
      if (const auto found = settings[i].find(key); found != settings[i].end()) {
        row.type = found->second.TypeName();
        row.value = found->second.Dump();
      }
      differs = differs || (i > 0 && row.value != rows[0].value);
      rows.push_back(std::move(row));
    }
    for (SettingRow& row : rows) {
      row.differs = differs;
      if (differs || with_equal) kConfig.Append(table, row);
    }
  }
}

Table EarlierConfigTable(const runs::Run& run, const std::vector<Attempt>& attempts) {
  Table table(*kEarlierConfig.spec());
  for (const Attempt& attempt : attempts) {
    if (!attempt.record.IsObject()) continue;
    for (const std::string_view section : kSections) {
      Settings then;
      Settings now;
      Flatten(attempt.record[section], "", then);
      Flatten(run.record[section], "", now);
      std::map<std::string_view, std::pair<std::string, std::string>> values;
      for (const auto& [key, value] : then) values[key].first = value.Dump();
      for (const auto& [key, value] : now) values[key].second = value.Dump();
      for (const auto& [key, both] : values) {
        if (both.first != both.second)
          kEarlierConfig.Append(table, {attempt.number, section, key, both.first, both.second});
      }
    }
  }
  return table;
}

Table ProblemsTable(const runs::Run& run) {
  Table table(*kProblems.spec());
  for (const Process& process : run.processes) {
    for (const JsonValue& problem : ProblemsOf(run, process))
      kProblems.Append(table, {process.index, problem});
  }
  return table;
}

}  // namespace

void Flatten(const JsonValue& object, const std::string& prefix, Settings& settings) {
  for (const auto& [name, value] : object.Members()) {
    std::string key = prefix + std::string(name);
    if (!value.Members().empty()) {
      Flatten(value, key + '.', settings);
      continue;
    }
    // The key "a.b" and the key "b" inside "a" get the same name, so a prime tells them apart.
    while (!settings.emplace(key, value).second) key += '\'';
  }
}

const TableSpec* RunsSpec() { return kRuns.spec(); }
const TableSpec* CapturesSpec() { return kCaptures.spec(); }
const TableSpec* ConfigSpec() { return kConfig.spec(); }

std::vector<const TableSpec*> RunSpecs() {
  return {kRun.spec(),    kProcesses.spec(), kCaptures.spec(),     kProblems.spec(),
          kConfig.spec(), kAttempts.spec(),  kEarlierConfig.spec()};
}

std::vector<Table> RunTables(const runs::Run& run, const std::vector<CaptureRecord>& captures,
                             const std::vector<Attempt>& attempts) {
  return {kRun.Fill({MakeRunRow(run, captures)}),
          kProcesses.Fill(run.processes),
          kCaptures.Fill(captures),
          ProblemsTable(run),
          ConfigTable({run}, /*with_equal=*/true),
          kAttempts.Fill(attempts),
          EarlierConfigTable(run, attempts)};
}

Table RunsTable(const std::vector<runs::Run>& runs,
                const std::vector<std::vector<CaptureRecord>>& captures) {
  Table table(*kRuns.spec());
  for (size_t i = 0; i < runs.size(); ++i) kRuns.Append(table, MakeRunRow(runs[i], captures[i]));
  return table;
}

Table CapturesTable(const std::vector<CaptureRecord>& captures) { return kCaptures.Fill(captures); }

Table ConfigTable(const std::vector<runs::Run>& runs, bool with_equal) {
  Table table(*kConfig.spec());
  for (const std::string_view section : kSections) AppendSection(table, section, runs, with_equal);
  return table;
}

}  // namespace stepscope

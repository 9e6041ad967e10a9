#include "runs/commands.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <filesystem>
#include <set>

#include "base/error.h"
#include "base/statistics.h"
#include "base/text.h"
#include "io/process.h"
#include "runs/goodput/account.h"
#include "runs/goodput/tables.h"
#include "runs/metrics.h"
#include "runs/ranking.h"
#include "runs/tables.h"
#include "table/schema.h"

namespace stepscope::runs {
namespace {

struct AverageRow {
  const Series* series;
  const Point* last = nullptr;
  Statistics statistics;
  bool rate = false;
  int64_t points = 0;
  int64_t left_out = 0;
  int64_t nonfinite = 0;
};

const Schema<AverageRow> kAverages(
    "averages", "One row for each metric of one process.",
    {
        {"process", Unit::kInteger, [](auto& r) { return r.series->process; }, "Who logged it.",
         kDetail},
        {"name", Unit::kText, [](auto& r) -> auto& { return r.series->name; }, "The metric."},
        {"kind", Unit::kText, [](auto& r) -> auto& { return r.series->kind; }, "Of its steps."},
        {"last", Unit::kNumber,
         [](auto& r) { return r.last ? std::optional(r.last->value) : std::nullopt; },
         "The newest value that is not superseded."},
        {"median", Unit::kNumber, [](auto& r) { return r.statistics.median; }, "Of the points."},
        {"mean", Unit::kNumber, [](auto& r) { return r.statistics.mean; },
         "Of the points. Of a rate, total work over total time."},
        {"min", Unit::kNumber, [](auto& r) { return r.statistics.min; }, "Of the points."},
        {"max", Unit::kNumber, [](auto& r) { return r.statistics.max; }, "Of the points."},
        {"points", Unit::kInteger, &AverageRow::points, "Values that count."},
        {"left_out", Unit::kInteger, &AverageRow::left_out,
         "Values that are disturbed, warm-up or superseded."},
        {"nonfinite", Unit::kInteger, &AverageRow::nonfinite,
         "Other values that are NaN or infinite, which do not count either."},
        {"rate", Unit::kFlag, &AverageRow::rate, "Whether the mean is work over time.", kDetail},
    });

AverageRow Average(const Series& series, const std::vector<Series>& all) {
  AverageRow row{&series};
  std::vector<double> values;
  for (const Point& point : series.points) {
    if (!point.superseded) row.last = &point;
    if (!std::isfinite(point.value) && !point.superseded) {
      ++row.nonfinite;
    } else if (!point.counts()) {
      ++row.left_out;
    } else {
      values.push_back(point.value);
    }
  }
  row.points = static_cast<int64_t>(values.size());
  row.statistics = Describe(values);
  if (const std::optional<double> overall = OverallRate(series, all)) {
    row.statistics.mean = overall;
    row.rate = true;
  }
  return row;
}

struct UrlRow {
  std::string_view kind;
  std::string name;
  std::string path;
  std::string url;
};

const Schema<UrlRow> kUrls("urls", "The run's page, and then each complete capture, newest first.",
                           {
                               {"kind", Unit::kText, &UrlRow::kind, "run or capture."},
                               {"name", Unit::kText, &UrlRow::name, "Its name."},
                               {"url", Unit::kText, &UrlRow::url, "Its link in the viewer."},
                               {"path", Unit::kText, &UrlRow::path, "Its folder.", kDetail},
                           });

std::string PercentEncoded(std::string_view text) {
  std::string encoded;
  for (const char c : text) {
    const bool plain = IsLower(c) || IsUpper(c) || IsDigit(c) || Contains("-._~/:", {&c, 1});
    encoded += plain ? std::string(1, c) : fmt::format("%{:02X}", static_cast<uint8_t>(c));
  }
  return encoded;
}

const auto kGroup = TextOption("group", "NAME", "Only the runs of this group.");
const auto kViewer =
    TextOption("viewer", "URL", "The viewer. The default is $STEPSCOPE_VIEWER or localhost:8791.");
const auto kAll = FlagOption("all", "Also the keys on which the runs agree.");

std::vector<CaptureRecord> CapturesOf(const Run& run) {
  return std::move(ReadCaptures({run.path})[0]);
}

std::vector<Run> RunsUnder(const std::string& folder, const Context& context, Caveats& caveats) {
  std::vector<std::string> paths = FindRuns(folder);
  const size_t outside = std::erase_if(paths, [&](const std::string& path) {
    return !context.MayRead(path + "/run.json") || !context.MayRead(path + "/processes");
  });
  caveats.Add("run-outside", "A run that links out of the served paths is left out.", outside);
  return ReadRuns(paths, caveats);
}

Result List(const Request& request, Context& context) {
  Result result;
  std::vector<Run> all;
  std::set<std::string> seen;
  const std::optional<std::string> group = request.options.Get(kGroup);
  const bool several = request.paths.size() > 1;
  for (const std::string& folder : request.paths) {
    try {
      for (Run& run : RunsUnder(folder, context, result.caveats)) {
        std::error_code error;
        const bool is_new =
            !several || seen.insert(std::filesystem::weakly_canonical(run.path, error)).second;
        if (is_new && run.group == group.value_or(run.group)) all.push_back(std::move(run));
      }
    } catch (const Error& error) {
      // One folder that cannot be read must not hide the runs of the others.
      if (!several) throw;
      result.caveats.Add("root-unreadable", std::string(error.what()) + ". Its runs are left out.");
    }
  }
  std::sort(all.begin(), all.end(), [](const Run& a, const Run& b) {
    return a.created != b.created ? a.created > b.created : NaturalLess(a.path, b.path);
  });
  std::vector<std::string> paths;
  paths.reserve(all.size());
  for (const Run& run : all) paths.push_back(run.path);
  result.tables.push_back(
      Rank(RunsTable(all, ReadCaptures(paths)), all, request.options, context, result.caveats));
  return result;
}

Result Show(const Request& request, Context& /*context*/) {
  const Run run = ReadRun(request.paths[0]);
  const std::vector<CaptureRecord> captures = CapturesOf(run);
  Result result{.caveats = run.caveats};
  result.tables = RunTables(run, captures, ReadAttempts(run, result.caveats));
  Table& averages = result.tables.emplace_back(*kAverages.spec());
  const int64_t process = request.options.Get(kProcessOption)
                              .value_or(run.processes.empty() ? 0 : run.processes[0].index);
  const std::vector<Series> all = ReadMetrics(run.path, {.process = process}, result.caveats);
  for (const Series& series : all) kAverages.Append(averages, Average(series, all));
  const RunAccount account = ReadAccount(run, process);
  const std::vector<Table> leading = AccountTables(account);
  result.tables.insert(result.tables.begin() + 1, leading.begin(), leading.end());
  result.caveats.AddNew(account.caveats);
  return result;
}

Result Captures(const Request& request, Context& /*context*/) {
  return {.tables = {CapturesTable(CapturesOf(ReadRun(request.paths[0])))}};
}

Result Compare(const Request& request, Context& /*context*/) {
  Result result;
  std::vector<Run> all;
  for (const std::string& path : request.paths)
    result.caveats.Add(all.emplace_back(ReadRun(path)).caveats);
  result.tables.push_back(ConfigTable(all, request.options.Get(kAll)));
  return result;
}

Result Urls(const Request& request, Context& /*context*/) {
  const Run run = ReadRun(request.paths[0]);
  std::string viewer = request.options.Text(kViewer, Environment("STEPSCOPE_VIEWER"));
  if (viewer.empty()) viewer = "localhost:8791";
  const std::string base = storage::Trimmed(Contains(viewer, "://") ? viewer : "http://" + viewer);
  const auto row = [&](std::string_view kind, const std::string& name, const std::string& folder) {
    const std::string absolute = storage::Absolute(folder);
    return UrlRow{
        kind, name, absolute,
        fmt::format("{}/?{}={}", base, kind == "run" ? "run" : "path", PercentEncoded(absolute))};
  };
  std::vector<UrlRow> rows{row("run", run.name, run.path)};
  for (const CaptureRecord& capture : CapturesOf(run)) {
    if (capture.state == CaptureState::kComplete)
      rows.push_back(row("capture", capture.name, capture.path));
  }
  return {.tables = {kUrls.Fill(rows)}, .caveats = run.caveats};
}

}  // namespace

std::string DefaultRoot() {
  const std::string root = Environment("STEPSCOPE_ROOT");
  return root.empty() ? "runs" : storage::Trimmed(root);
}

std::string RunPath(const std::string& given) {
  std::error_code error;
  if (Contains(given, "/") || std::filesystem::exists(given, error)) return given;
  const std::string path = DefaultRoot() + '/' + given;
  return storage::IsBucket(path) || std::filesystem::exists(path, error) ? path : given;
}

std::vector<Command> RunCommands() {
  const Screen records{Screen::Layout::kRecords};
  std::vector<const TableSpec*> shown = RunSpecs();
  const std::vector<const TableSpec*> leading = AccountSpecs();
  shown.insert(shown.begin() + 1, leading.begin(), leading.end());
  shown.push_back(kAverages.spec());
  return {{.name = "runs list",
           .summary =
               "The runs that the SDK recorded, newest first or ranked by a metric or a setting.",
           .options = {kGroup, kShowOption, kWhereOption, kSortOption, kDescendingOption},
           .tables = {RunsSpec()},
           .work = List,
           .input = InputKind::kRunFolders,
           .screen = records},
          {.name = "runs show",
           .summary = "One run: its goodput, processes, captures, problems, configuration and "
                      "average metrics.",
           .options = {kProcessOption},
           .tables = shown,
           .work = Show,
           .input = InputKind::kRun,
           .screen = records},
          DeclareGoodput(),
          DeclareEvents(),
          DeclareMetrics(),
          {.name = "runs captures",
           .summary = "A run's captures, newest first.",
           .tables = {CapturesSpec()},
           .work = Captures,
           .input = InputKind::kRun,
           .screen = records},
          {.name = "runs urls",
           .summary = "Links to a run and its captures in the viewer.",
           .options = {kViewer},
           .tables = {kUrls.spec()},
           .work = Urls,
           .input = InputKind::kRun,
           .screen = {Screen::Layout::kLinks}},
          {.name = "runs diff",
           .summary = "The settings in which runs differ.",
           .options = {kAll},
           .tables = {ConfigSpec()},
           .work = Compare,
           .input = InputKind::kRuns,
           .screen = records}};
}

}  // namespace stepscope::runs

#include "store/runs.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <utility>

#include "base/error.h"
#include "base/statistics.h"
#include "base/text.h"
#include "runs/metrics.h"
#include "store/capture.h"
#include "store/run_tables.h"
#include "table/schema.h"

namespace stepscope {
namespace {

using runs::CaptureRecord;
using runs::Point;
using runs::Series;

struct MetricRow {
  const Series* series;
  const Point* point;
};

std::optional<int64_t> StepOf(const Point& point) {
  return point.step == Point::kNoStep ? std::nullopt : std::optional(point.step);
}

std::string_view NonFinite(double value) {
  if (std::isfinite(value)) return "";
  return std::isnan(value) ? "NaN" : (value > 0 ? "Infinity" : "-Infinity");
}

const Schema<MetricRow> kMetrics(
    "metrics", "One row for each value.",
    {
        {"process", Unit::kInteger, [](auto& r) { return r.series->process; }, "Who logged it."},
        {"name", Unit::kText, [](auto& r) -> auto& { return r.series->name; }, "The metric."},
        {"step", Unit::kInteger, [](auto& r) { return StepOf(*r.point); }, "Its step."},
        {"value", Unit::kNumber, [](auto& r) { return r.point->value; }, "Null if not finite."},
        {"nonfinite", Unit::kText, [](auto& r) { return NonFinite(r.point->value); },
         "NaN, Infinity or -Infinity, for which JSON has no number."},
        {"kind", Unit::kText, [](auto& r) -> auto& { return r.series->kind; },
         "The kind of its step, or system for a sample of the machine."},
        {"disturbed", Unit::kFlag, [](auto& r) { return r.point->disturbed; },
         "Whether it is a timing, taken while a profiler was at work."},
        {"warmup", Unit::kFlag, [](auto& r) { return r.point->warmup; },
         "Whether it times a process's first step.", kDetail},
        {"superseded", Unit::kFlag, [](auto& r) { return r.point->superseded; },
         "Whether a restart went back to this step or an earlier one.", kDetail},
        {"attempt", Unit::kInteger, [](auto& r) { return r.point->attempt; },
         "Which start of the process logged it.", kDetail},
        {"time", Unit::kNumber, [](auto& r) { return r.point->time; }, "Unix seconds.", kDetail},
    });

constexpr size_t kRowsInAPiece = 4096;

// Hands over a table each time it has that many rows, and returns the rest.
Table HandOverRows(const std::vector<Series>& all, size_t rows,
                   const std::function<void(const Table&)>& take) {
  Table piece(*kMetrics.spec());
  for (const Series& series : all) {
    for (const Point& point : series.points) {
      kMetrics.Append(piece, {&series, &point});
      if (piece.rows() == rows) take(std::exchange(piece, Table(*kMetrics.spec())));
    }
  }
  return piece;
}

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
  if (const std::optional<double> overall = runs::OverallRate(series, all)) {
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

struct HostRow {
  const HostOutcome* outcome;
  std::string_view capture;
};

const Schema<HostRow> kHosts(
    "hosts", "One row for each host.",
    {
        {"host", Unit::kText, [](auto& r) -> auto& { return r.outcome->host; }, "Its address."},
        {"ok", Unit::kFlag, [](auto& r) { return r.outcome->failure.empty(); },
         "Whether it did as asked."},
        {"bytes", Unit::kBytes,
         [](auto& r) {
           return r.outcome->file.empty() ? std::nullopt
                                          : std::optional(static_cast<double>(r.outcome->bytes));
         },
         "The size of its file."},
        {"file", Unit::kText, [](auto& r) -> auto& { return r.outcome->file; }, "Its file."},
        {"error", Unit::kText, [](auto& r) -> auto& { return r.outcome->failure; }, "What failed.",
         kDetail},
        {"capture", Unit::kText, &HostRow::capture, "The capture's folder.", kDetail},
    });

std::vector<CaptureRecord> CapturesOf(const runs::Run& run) {
  return std::move(runs::ReadCaptures({run.path})[0]);
}

}  // namespace

Result ListRuns(const std::string& root, const std::string& group) {
  Result result{"runs list"};
  std::vector<runs::Run> all = runs::ReadRuns(runs::FindRuns(root), result.caveats);
  std::erase_if(all, [&](const runs::Run& run) { return !group.empty() && run.group != group; });
  std::sort(all.begin(), all.end(), [](const runs::Run& a, const runs::Run& b) {
    return a.created != b.created ? a.created > b.created : NaturalLess(a.path, b.path);
  });
  std::vector<std::string> paths;
  paths.reserve(all.size());
  for (const runs::Run& run : all) paths.push_back(run.path);
  result.tables.push_back(RunsTable(all, runs::ReadCaptures(paths)));
  return result;
}

Result ShowRun(const std::string& path, std::optional<int64_t> process) {
  const runs::Run run = runs::ReadRun(path);
  const std::vector<CaptureRecord> captures = CapturesOf(run);
  Caveats caveats = run.caveats;
  const std::vector<runs::Attempt> attempts = runs::ReadAttempts(run, caveats);
  Result result{"runs show",
                {RunTable(run, captures), ProcessesTable(run), CapturesTable(captures),
                 ProblemsTable(run), ConfigTable({run}, true), AttemptsTable(attempts),
                 EarlierConfigTable(run, attempts), Table(*kAverages.spec())},
                caveats};
  if (!process) process = run.processes.empty() ? 0 : run.processes[0].index;
  const std::vector<Series> all = runs::ReadMetrics(run.path, {.process = process}, result.caveats);
  for (const Series& series : all) kAverages.Append(result.tables.back(), Average(series, all));
  return result;
}

Result ListRunCaptures(const std::string& run) {
  return {"runs captures", {CapturesTable(CapturesOf(runs::ReadRun(run)))}};
}

RunMetrics ReadRunMetrics(const std::string& path, const MetricQuery& query) {
  const runs::Run run = runs::ReadRun(path);
  RunMetrics result{.caveats = run.caveats};
  const auto all = std::make_shared<std::vector<Series>>(
      runs::ReadMetrics(run.path, {query.names, query.process}, result.caveats));
  std::erase_if(*all,
                [&](auto& series) { return !query.kind.empty() && series.kind != query.kind; });
  size_t thinned = 0;
  for (Series& series : *all) {
    if (query.first_step || query.last_step || query.points) {
      std::erase_if(series.points, [&](const Point& point) {
        return (query.points && point.superseded) || point.step < query.first_step ||
               (query.last_step && (point.step == Point::kNoStep || point.step > query.last_step));
      });
    }
    if (query.points) {
      thinned += series.points.size();
      series.points = runs::Thin(series.points, *query.points);
      thinned -= series.points.size();
    }
    result.rows += series.points.size();
  }
  result.whole = [all] { return HandOverRows(*all, SIZE_MAX, nullptr); };
  result.in_pieces = [all](const auto& take) { take(HandOverRows(*all, kRowsInAPiece, take)); };
  result.caveats.Add("metrics-thinned",
                     "Points were left out for a chart, keeping the highest and lowest of each "
                     "stretch. Do not average the rest.",
                     thinned);
  return result;
}

Result CompareRuns(const std::vector<std::string>& paths, bool with_equal) {
  if (paths.size() < 2) throw UsageError("comparing takes two runs or more");
  Result result{"runs diff"};
  std::vector<runs::Run> all;
  for (const std::string& path : paths) {
    all.push_back(runs::ReadRun(path));
    result.caveats.Add(all.back().caveats);
  }
  result.tables.push_back(ConfigTable(all, with_equal));
  return result;
}

Result LatestCapture(const std::string& path) {
  Result result{"runs latest"};
  const std::string newest = NewestCompleteCapture(path, result.caveats);
  result.tables.push_back(CapturesTable(runs::InspectCaptures({newest})));
  return result;
}

Result RunUrls(const std::string& path, const std::string& viewer) {
  const runs::Run run = runs::ReadRun(path);
  const std::string base = store::Trimmed(Contains(viewer, "://") ? viewer : "http://" + viewer);
  const auto row = [&](std::string_view kind, const std::string& name, const std::string& folder) {
    const std::string absolute = store::Absolute(folder);
    return UrlRow{
        kind, name, absolute,
        fmt::format("{}/?{}={}", base, kind == "run" ? "run" : "path", PercentEncoded(absolute))};
  };
  std::vector<UrlRow> rows{row("run", run.name, run.path)};
  for (const CaptureRecord& capture : CapturesOf(run)) {
    if (capture.state == runs::CaptureState::kComplete)
      rows.push_back(row("capture", capture.name, capture.path));
  }
  return {"runs urls", {kUrls.Fill(rows)}, run.caveats};
}

Result CaptureFromRun(const std::string& run, const CaptureRequest& request,
                      const std::atomic<bool>& cancelled) {
  Result result{"capture"};
  result.tables.push_back(CapturesTable({AskRun(run, request, cancelled, result.caveats)}));
  return result;
}

Result CaptureFromHosts(const RemoteRequest& request, const std::atomic<bool>& end_early) {
  const RemoteCapture capture = CallProfilers(request, end_early);
  Result result{"capture", {Table(*kHosts.spec())}};
  for (const HostOutcome& host : capture.hosts) {
    kHosts.Append(result.tables[0], {&host, capture.path});
    if (!host.failure.empty()) {
      result.caveats.Add("host-missing",
                         fmt::format("{}: {}. That host is left out.", host.host, host.failure));
    }
  }
  return result;
}

}  // namespace stepscope

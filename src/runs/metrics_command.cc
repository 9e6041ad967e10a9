#include <fmt/core.h>

#include <cmath>
#include <utility>

#include "base/error.h"
#include "runs/commands.h"
#include "runs/metrics.h"
#include "runs/run_folder.h"
#include "table/schema.h"

namespace stepscope::runs {
namespace {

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
    "metrics", "One row for each value, by process, name and kind, and then in the order logged.",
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

const auto kName =
    ListOption("name", "Only these metrics, such as loss,device_*. A * stands for any text.");
const auto kProcess = IntegerOption("process", "Only the metrics of this process.", 0, INT32_MAX);
const auto kKind = TextOption("kind", "KIND", "Only those of this kind of step.");
const auto kFirstStep = IntegerOption("first-step", "Only from this step on.", 0);
const auto kLastStep = IntegerOption("last-step", "Only up to this step.", 0);
const auto kPoints = IntegerOption("points",
                                   "For a chart: thin each series to N points, keeping its spikes, "
                                   "and leave out what a restart superseded.",
                                   kFewestThinnedPoints);

// A row takes many times the memory of its point, so only a few thousand exist at a time.
void StreamRows(const std::vector<Series>& all, const std::function<void(const Table&)>& take) {
  constexpr size_t kRowsInAPiece = 4096;
  Table piece(*kMetrics.spec());
  for (const Series& series : all) {
    for (const Point& point : series.points) {
      kMetrics.Append(piece, {&series, &point});
      if (piece.rows() == kRowsInAPiece) take(std::exchange(piece, Table(*kMetrics.spec())));
    }
  }
  take(piece);
}

Result Metrics(const Request& request, Context& /*context*/) {
  const Options& options = request.options;
  const Run run = ReadRun(request.paths[0]);
  Result result{.tables = {Table(*kMetrics.spec())}, .caveats = run.caveats};
  const auto all = std::make_shared<std::vector<Series>>(
      ReadMetrics(run.path, {options.All(kName), options.Get(kProcess)}, result.caveats));
  if (const auto kind = options.Get(kKind))
    std::erase_if(*all, [&](const Series& series) { return series.kind != *kind; });
  const StepRange steps = options.Get(kStepsOption).value_or(StepRange());
  const StepRange ends{options.Get(kFirstStep), options.Get(kLastStep)};
  const std::optional<int64_t> points = options.Get(kPoints);
  const auto is_left_out = [&](const Point& point) {
    if (points && point.superseded) return true;
    if (point.step == Point::kNoStep) return steps.bounded() || ends.bounded();
    return !steps.Contains(point.step) || !ends.Contains(point.step);
  };
  size_t selected = 0;
  size_t rows = 0;
  for (Series& series : *all) {
    std::erase_if(series.points, is_left_out);
    selected += series.points.size();
    if (points) series.points = Thin(series.points, *points);
    rows += series.points.size();
  }
  // A server cannot count generated rows without making them.
  if (request.limited && rows > kMostServedRows) {
    throw Error(fmt::format(
        "the table metrics has more than {} rows; narrow it, add points=N, or use the command line",
        kMostServedRows));
  }
  result.long_rows = [all](const auto& take) { StreamRows(*all, take); };
  result.caveats.Add("metrics-thinned",
                     "Points were left out for a chart, keeping the highest and lowest of each "
                     "stretch. Do not average the rest.",
                     selected - rows);
  return result;
}

}  // namespace

Command DeclareMetrics() {
  return {.name = "runs metrics",
          .summary = "Every value that a run logged.",
          .options = {kName, kProcess, kKind, kStepsOption, kFirstStep, kLastStep, kPoints},
          .tables = {kMetrics.spec()},
          .work = Metrics,
          .input = InputKind::kRun,
          .screen = {Screen::Layout::kRecords}};
}

}  // namespace stepscope::runs

#pragma once

#include <atomic>
#include <optional>
#include <string>
#include <vector>

#include "record/remote.h"
#include "record/request.h"
#include "table/long_table.h"

// Runs, for every front end. Paths are on a disk or in a bucket. Each function may be called from
// any thread, and throws Error or UsageError. docs/runs.md lists the tables.
namespace stepscope {

// Table `runs`, newest first. An empty group stands for all.
Result ListRuns(const std::string& root, const std::string& group = {});

// Tables `run`, `processes`, `captures`, `problems`, `config`, `attempts`, `earlier_config` and
// `averages`. The averages are those of one process, by default the first.
Result ShowRun(const std::string& path, std::optional<int64_t> process = {});

// Table `captures` alone, which is cheap.
Result ListRunCaptures(const std::string& run);

struct MetricQuery {
  std::vector<std::string> names;  // Empty for all. A * stands for any text.
  std::optional<int64_t> process;
  std::string kind;
  std::optional<int64_t> first_step;
  std::optional<int64_t> last_step;
  // For charts: at most this many points of each series, keeping its spikes, and none that a
  // restart superseded.
  std::optional<size_t> points;
};

// Table `metrics`, by process, name and kind, and then as logged.
struct RunMetrics {
  size_t rows = 0;
  std::function<Table()> whole;
  LongTable in_pieces;  // A row takes many times the memory of its point.
  Caveats caveats;
};
RunMetrics ReadRunMetrics(const std::string& path, const MetricQuery& query);

// Table `config`: each run's value of every key that differs among them or, if asked, of every key.
Result CompareRuns(const std::vector<std::string>& paths, bool with_equal = false);

// Table `captures`, with the newest complete one of a run, or of all that a folder holds.
Result LatestCapture(const std::string& path);

// Table `urls`. The viewer is an address such as http://localhost:8791.
Result RunUrls(const std::string& path, const std::string& viewer);

// Table `captures`, with the new one. It blocks until that is stored.
Result CaptureFromRun(const std::string& run, const CaptureRequest& request,
                      const std::atomic<bool>& cancelled);

// Table `hosts`. It blocks for the duration.
Result CaptureFromHosts(const RemoteRequest& request, const std::atomic<bool>& end_early);

}  // namespace stepscope

#include "runs/ranking.h"

#include <fmt/core.h>
#include <fnmatch.h>

#include <algorithm>
#include <cmath>
#include <deque>
#include <numeric>

#include "base/error.h"
#include "base/parallel.h"
#include "base/statistics.h"
#include "base/text.h"
#include "runs/goodput/account.h"
#include "runs/goodput/tables.h"
#include "runs/metrics.h"
#include "runs/segments.h"
#include "runs/tables.h"

namespace stepscope::runs {
namespace {

// A number, text or nothing, in the order in which they sort.
using Cell = std::variant<double, std::string, std::monostate>;
using Cells = std::vector<Cell>;

struct Condition {
  std::string name;
  std::string relation;
  std::string value;

  static Condition Parse(std::string_view text) {
    const auto trimmed = [](std::string_view part) {
      while (ConsumePrefix(part, " ") || ConsumeSuffix(part, " ")) {
      }
      return std::string(part);
    };
    // A metric's labels, as in mfu{slice=a}, are a part of its name.
    const size_t labels_end = Contains(Before(text, "="), "{") ? text.find('}') : 0;
    const size_t at = text.find_first_of("<>=!", labels_end);
    const size_t end = std::min(text.find_first_not_of("<>=!", at), text.size());
    if (at == 0 || at == std::string_view::npos ||
        !IsAnyOf(text.substr(at, end - at), {"=", "==", "!=", "<", "<=", ">", ">="}))
      throw UsageError(fmt::format(
          "--where takes a test such as 'loss<2.5' or 'optimizer=adam', not '{}'", text));
    return {trimmed(text.substr(0, at)), std::string(text.substr(at, end - at)),
            trimmed(text.substr(end))};
  }

  // A run that lacks the value passes no test.
  bool Holds(const Cell& cell) const {
    if (std::holds_alternative<std::monostate>(cell)) return false;
    const auto* text = std::get_if<std::string>(&cell);
    std::partial_ordering order = std::partial_ordering::unordered;
    if (text != nullptr) {
      order = fnmatch(value.c_str(), text->c_str(), FNM_NOESCAPE) == 0
                  ? std::partial_ordering::equivalent
                  : *text <=> value;
    } else if (const std::optional<double> number = ParseNumber<double>(value)) {
      order = std::get<double>(cell) <=> *number;
    }
    if (relation == "!=") return std::is_neq(order);
    return (Contains(relation, "=") && std::is_eq(order)) ||
           (relation[0] == '<' && std::is_lt(order)) || (relation[0] == '>' && std::is_gt(order));
  }
};

Cell CellOf(const Value& value) {
  if (const auto* text = std::get_if<std::string_view>(&value)) return std::string(*text);
  if (const auto* integer = std::get_if<int64_t>(&value)) return static_cast<double>(*integer);
  return std::monostate();
}

Cell CellOf(std::optional<double> number) {
  return number && std::isfinite(*number) ? Cell(*number) : Cell(std::monostate());
}

Cell CellOf(const JsonValue& setting) {
  if (setting.Number()) return *setting.Number();
  return setting.TypeName() == "text" ? std::string(setting.Text()) : setting.Dump();
}

std::optional<Cell> MetricOf(const Run& run, std::string_view name, Caveats& caveats) {
  std::string_view statistic = Before(name, ":");
  if (statistic != name && IsAnyOf(statistic, {"last", "min", "max", "mean", "median"})) {
    name.remove_prefix(statistic.size() + 1);
  } else {
    statistic = "last";
  }
  // The mean of a rate is weighted by its steps' times.
  MetricFilter filter{.names = {std::string(name)}, .process = run.processes[0].index};
  if (statistic == "mean") filter.names.emplace_back("*step_time");
  const std::vector<Series> all = ReadMetrics(run.path, filter, caveats);
  const Series* series = nullptr;
  for (const Series& each : all) {
    if (each.name == name && (series == nullptr || each.kind == "train")) series = &each;
  }
  if (series == nullptr) return std::nullopt;
  std::vector<double> values;
  for (const Point& point : series->points) {
    if (point.counts() && (statistic == "last" || std::isfinite(point.value)))
      values.push_back(point.value);
  }
  if (values.empty()) return std::monostate();
  if (statistic == "last") return CellOf(std::optional(values.back()));
  const Statistics found = Describe(values);
  if (statistic == "mean") return OverallRate(*series, all).value_or(*found.mean);
  return CellOf(statistic == "min" ? found.min : (statistic == "max" ? found.max : found.median));
}

class Columns {
 public:
  Columns(const Table& listed, const std::vector<Run>& runs, const Context& context,
          Caveats& caveats)
      : listed_(listed), runs_(runs), context_(context), caveats_(caveats), settings_(runs.size()) {
    for (size_t i = 0; i < runs.size(); ++i) Flatten(runs[i].record["config"], "", settings_[i]);
  }

  const Cells& Named(const std::string& name) {
    const auto [entry, is_new] = cells_.try_emplace(name, runs_.size(), std::monostate());
    Cells& cells = entry->second;
    if (!is_new) return cells;
    if (std::ranges::count(listed_.spec().columns, name, &ColumnSpec::name) > 0) {
      for (size_t i = 0; i < cells.size(); ++i) cells[i] = CellOf(listed_.At(i, name));
      return cells;
    }
    if (!FromSettings(name, cells) && !FromRecords(name, cells) && !runs_.empty()) {
      throw Error(fmt::format(
          "no run has a setting or a metric named '{}'; `stepscope runs show RUN` lists both",
          name));
    }
    added.push_back(name);
    return cells;
  }

  std::vector<std::string> added;

 private:
  bool FromSettings(std::string_view name, Cells& cells) const {
    bool found = false;
    for (size_t i = 0; i < cells.size(); ++i) {
      auto setting = settings_[i].find(std::string(name));
      if (std::string_view key = name;
          setting == settings_[i].end() && ConsumePrefix(key, "config."))
        setting = settings_[i].find(std::string(key));
      if (setting == settings_[i].end()) continue;
      cells[i] = CellOf(setting->second);
      found = true;
    }
    return found;
  }

  bool FromRecords(std::string_view name, Cells& cells) const {
    std::vector<std::optional<Cell>> read(cells.size());
    std::vector<Caveats> caveats(cells.size());
    ParallelFor(cells.size(), [&](size_t i) {
      const Run& run = runs_[i];
      const auto may_read = [&](const Segment& each) { return context_.MayRead(each.file.path); };
      if (run.processes.empty() ||
          !std::ranges::all_of(FindSegments(run.path, run.processes[0].index), may_read))
        return;
      read[i] =
          name == "goodput" ? CellOf(GoodputOf(ReadAccount(run))) : MetricOf(run, name, caveats[i]);
    });
    for (size_t i = 0; i < cells.size(); ++i) {
      cells[i] = read[i].value_or(std::monostate());
      caveats_.AddNew(caveats[i]);
    }
    return std::ranges::any_of(read, &std::optional<Cell>::has_value);
  }

  const Table& listed_;
  const std::vector<Run>& runs_;
  const Context& context_;
  Caveats& caveats_;
  std::vector<Settings> settings_;
  std::map<std::string, Cells> cells_;
};

Table WithColumns(const Table& listed, Columns& columns, const std::vector<size_t>& rows) {
  struct OwningSpec : TableSpec {
    std::deque<std::string> names;
  };
  const auto spec = std::make_shared<OwningSpec>(OwningSpec{listed.spec()});
  const size_t own = spec->columns.size();
  for (const std::string& name : columns.added) {
    const bool has_text = std::ranges::any_of(columns.Named(name), [](const Cell& cell) {
      return std::holds_alternative<std::string>(cell);
    });
    spec->columns.push_back({spec->names.emplace_back(name), has_text ? Unit::kText : Unit::kNumber,
                             "A chosen setting or metric."});
  }
  Table table(spec);
  std::string number;
  for (const size_t row : rows) {
    table.AddRow([&](size_t column) -> Value {
      if (column < own) return listed.At(row, column);
      const Cell& cell = columns.Named(spec->names[column - own])[row];
      if (const auto* text = std::get_if<std::string>(&cell)) return std::string_view(*text);
      if (!std::holds_alternative<double>(cell)) return {};
      if (spec->columns[column].unit == Unit::kNumber) return std::get<double>(cell);
      return std::string_view(number = fmt::format("{}", std::get<double>(cell)));
    });
  }
  return table;
}

}  // namespace

const Option<std::string> kShowOption = ListOption(
    "show",
    "Add a column for each of these: a setting, goodput, a metric's last value, or min:, max:, "
    "mean:, median: or last: and a metric.");
const Option<std::string> kWhereOption =
    RepeatedOption("where", "TEST",
                   "Only the runs that pass, as in 'loss<2.5', 'model=llama*' or 'phase!=failed'.",
                   [](std::string_view text) { Condition::Parse(text); });
const Option<std::string> kSortOption = ListOption(
    "sort", "Sort by these columns, or by what --show takes. Runs that lack the value come last.");
const Option<bool> kDescendingOption =
    FlagOption("descending", "Sort from the highest value down.");

Table Rank(Table listed, const std::vector<Run>& runs, const Options& options,
           const Context& context, Caveats& caveats) {
  if (!options.Has(kShowOption) && !options.Has(kWhereOption) && !options.Has(kSortOption))
    return listed;
  Columns columns(listed, runs, context, caveats);
  for (const std::string& name : options.All(kShowOption)) columns.Named(name);
  std::vector<size_t> rows(runs.size());
  std::iota(rows.begin(), rows.end(), 0);
  for (const std::string& text : options.All(kWhereOption)) {
    const Condition condition = Condition::Parse(text);
    const Cells& cells = columns.Named(condition.name);
    std::erase_if(rows, [&](size_t row) { return !condition.Holds(cells[row]); });
  }
  const std::vector<std::string> keys = options.All(kSortOption);
  const bool descends = options.Get(kDescendingOption);
  for (size_t key = keys.size(); key-- > 0;) {
    const Cells& cells = columns.Named(keys[key]);
    std::ranges::stable_sort(rows, [&](size_t a, size_t b) {
      return descends && cells[a].index() == cells[b].index() ? cells[b] < cells[a]
                                                              : cells[a] < cells[b];
    });
  }
  return WithColumns(listed, columns, rows);
}

}  // namespace stepscope::runs

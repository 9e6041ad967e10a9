#include <fmt/format.h>

#include <algorithm>
#include <set>

#include "analysis/analysis.h"
#include "analysis/common/rows.h"
#include "analysis/diff/diff_tables.h"
#include "analysis/diff/holder_changes.h"
#include "analysis/diff/like_batches.h"
#include "base/error.h"
#include "base/statistics.h"
#include "runs/goodput/history.h"
#include "table/markdown.h"
#include "table/text_writer.h"

namespace stepscope {
namespace {

constexpr double kLeastChange = 0.005;   // A smaller relative change is not worth a sentence.
constexpr double kRoundingError = 1e-9;  // A change of exactly a gate's limit must pass.
constexpr double kStandardErrors = 2.5;  // Chance rarely gives a difference of this many.
// Noise is capped at this share, or steps that are uneven by design would excuse any change.
constexpr double kMostNoise = 0.15;
// The step with its gap gets a sentence if its change differs from the step's by this much.
constexpr double kDistinctChange = 0.02;
// The machine is blamed if the slowdown that all scopes share explains this much of the change.
constexpr double kMachineShare = 1.0 / 3;

struct Measure {
  std::string_view name;
  Unit unit;
  std::optional<double> before;
  std::optional<double> after;
  double noise = 0;

  bool known() const { return before > 0.0 && after; }
  double change() const { return known() ? *after / *before - 1 : NAN; }
  bool Moved() const {
    return known() && std::abs(*after - *before) > noise && std::abs(change()) >= kLeastChange;
  }
  bool Exceeds(double limit) const {
    return known() && change() > limit + kRoundingError && *after - *before > noise;
  }
  std::string Text() const {
    return fmt::format("{} went from {} to {} ({:+.1f}%)", name, FormatValue(*before, unit),
                       FormatValue(*after, unit), change() * 100);
  }
};

struct Overview {
  Measure step{"The step", Unit::kMs};
  Measure cycle{"The step with its gap", Unit::kMs};
  Measure mean_cycle{"The mean step with its gap", Unit::kMs};
  Measure mean{"The mean step", Unit::kMs};
  Measure flops{"FLOPs", Unit::kFlops};
  Measure bytes{"Memory traffic", Unit::kBytes};
  Measure memory{"Peak memory", Unit::kBytes};
  bool same_work = false;
  bool timed_alike = true;  // Both by markers, or both by device work.
  std::string verdict;
  std::optional<bool> gate_failed;

  // A job pays the mean step with its gap. One stall in the first capture can hide a change of the
  // mean in noise, and then the median is used.
  const Measure& JobCost() const { return mean_cycle.Moved() ? mean_cycle : cycle; }
};

template <Measure Overview::*measure, std::optional<double> Measure::*side>
std::optional<double> Side(const Overview& overview) {
  return overview.*measure.*side;
}

const Schema<Overview> kSummary{
    "summary",
    "One row, which compares the whole step in the two captures.",
    {{"verdict", Unit::kText, &Overview::verdict, "What changed, in words."},
     {"before_ms", Unit::kMs, Side<&Overview::step, &Measure::before>,
      "The median steady step of the first capture."},
     {"after_ms", Unit::kMs, Side<&Overview::step, &Measure::after>,
      "The median steady step of the second capture."},
     {"change", Unit::kFraction, [](const Overview& o) { return o.step.change(); },
      "The relative change of the median step: 0.1 is 10% slower."},
     {"noise_ms", Unit::kMs, [](const Overview& o) { return o.step.noise; },
      "A difference up to this is within the variation of the first capture's steps."},
     {"before_mean_ms", Unit::kMs, Side<&Overview::mean, &Measure::before>,
      "The mean steady step of the first capture."},
     {"after_mean_ms", Unit::kMs, Side<&Overview::mean, &Measure::after>,
      "The mean steady step of the second capture."},
     {"before_cycle_ms", Unit::kMs, Side<&Overview::mean_cycle, &Measure::before>,
      "The first capture's mean steady step with its gap, which is what a step costs the job."},
     {"after_cycle_ms", Unit::kMs, Side<&Overview::mean_cycle, &Measure::after>,
      "The second capture's mean steady step with its gap."},
     {"before_flops", Unit::kFlops, Side<&Overview::flops, &Measure::before>,
      "The first capture's FLOPs in a step, on one device."},
     {"after_flops", Unit::kFlops, Side<&Overview::flops, &Measure::after>,
      "The second capture's FLOPs in a step, on one device."},
     {"before_bytes", Unit::kBytes, Side<&Overview::bytes, &Measure::before>,
      "The first capture's memory traffic in a step, on one device."},
     {"after_bytes", Unit::kBytes, Side<&Overview::bytes, &Measure::after>,
      "The second capture's memory traffic in a step, on one device."},
     {"before_peak_bytes", Unit::kBytes, Side<&Overview::memory, &Measure::before>,
      "The first capture's peak memory: that of the largest program or, unless both captures have "
      "one, of the largest allocator."},
     {"after_peak_bytes", Unit::kBytes, Side<&Overview::memory, &Measure::after>,
      "The second capture's peak memory, chosen in the same way."},
     {"same_work", Unit::kFlag, &Overview::same_work,
      "Whether both ran the same ops with the same shapes and costs."},
     {"gate_failed", Unit::kFlag, &Overview::gate_failed,
      "Whether a gate failed. Null if no gate was asked for."}}};

const auto kComment = DocumentSchema("markdown", "With --markdown, the comment.");

struct StepTimes {
  std::vector<double> steps;
  std::vector<double> cycles;  // With their gaps. The last step has none, and is given the mean.

  explicit StepTimes(const DiffSide& side) {
    std::vector<double> gaps;
    for (const TypicalStep& step : side.steps) {
      if (step.gap) gaps.push_back(*step.gap);
    }
    const double mean_gap = Describe(gaps).mean.value_or(0);
    for (const TypicalStep& step : side.steps) {
      steps.push_back(step.duration);
      cycles.push_back(step.duration + step.gap.value_or(std::max(mean_gap, step.marker_overhang)));
    }
  }
};

// Noise is how far the figures could differ if nothing had changed. It comes from the first capture
// alone, so that a regression that makes steps uneven cannot hide in its own noise.
void MeasureTimes(const StepTimes& before, const StepTimes& after, Overview& overview) {
  for (const auto& [times, side] :
       {std::pair(&before, &Measure::before), std::pair(&after, &Measure::after)}) {
    overview.step.*side = Median(times->steps);
    overview.cycle.*side = Median(times->cycles);
    overview.mean.*side = Describe(times->steps).mean;
    overview.mean_cycle.*side = Describe(times->cycles).mean;
  }
  if (before.steps.empty() || after.steps.empty()) return;
  const auto count = static_cast<double>(before.steps.size());
  const double errors =
      kStandardErrors * std::sqrt(1 + count / static_cast<double>(after.steps.size()));
  overview.step.noise = errors * NoiseOfMedian(before.steps);
  overview.cycle.noise = errors * NoiseOfMedian(before.cycles);
  overview.mean_cycle.noise = errors * Deviation(before.cycles).value_or(0) / std::sqrt(count);

  for (Measure* measure : {&overview.step, &overview.cycle, &overview.mean_cycle})
    measure->noise = std::min(measure->noise, kMostNoise * measure->before.value_or(0));
}

// A run's step lasts until the next one's, so it includes its gap.
void MeasureRuns(const std::vector<RunAccount>& runs, Overview& overview) {
  if (runs.size() != 2)
    throw Error("--all-steps compares two runs; give folders that stepscope.init made");
  for (const RunAccount& run : runs) {
    if (run.undisturbed.count == 0) throw Error(run.path + ": has no steady step to compare");
  }
  const StepStatistics& before = runs[0].undisturbed;
  const StepStatistics& after = runs[1].undisturbed;
  const double errors = kStandardErrors * std::sqrt(1 + static_cast<double>(before.count) /
                                                            static_cast<double>(after.count));
  const auto measure = [&](std::string_view name, double StepStatistics::*value, double noise) {
    return Measure{name, Unit::kMs, 1e3 * before.*value, 1e3 * after.*value,
                   1e3 * std::min(errors * noise, kMostNoise * before.*value)};
  };
  overview.step = overview.cycle =
      measure("The median of all steps", &StepStatistics::median, before.median_noise);
  overview.mean = overview.mean_cycle =
      measure("The mean of all steps", &StepStatistics::mean, before.mean_noise);
  overview.timed_alike = true;
}

// Names the kind of pause that changed most, if that explains half of the mean step's change.
std::string CauseInRuns(const std::vector<RunAccount>& runs, const Measure& mean) {
  std::map<TimeClass, double> change;
  for (const size_t side : {0, 1}) {
    for (const PauseTotal& total : runs[side].pauses) {
      if (total.cause != TimeClass::kProfiling)
        change[total.cause] +=
            (side == 0 ? -1e3 : 1e3) * total.seconds / static_cast<double>(runs[side].steps);
    }
  }
  for (const auto& [cause, ms] : change) {
    if (mean.Moved() && ms / (*mean.after - *mean.before) > 0.5) {
      return fmt::format(" Most of that is {}: {} {} a step.", runs::NameOf(cause),
                         FormatMs(std::abs(ms)), ms > 0 ? "more" : "less");
    }
  }
  return "";
}

void MeasureWork(const DiffSide& side, std::optional<double> Measure::*into, Overview& overview) {
  Amount all;
  for (const auto& [scope, amount] : side.scopes) all.Add(amount);
  overview.flops.*into = all.flops;
  overview.bytes.*into = all.bytes;
}

std::optional<double> LargestPeak(const DiffSide& side, std::string_view of) {
  std::optional<double> largest;
  for (const auto& [name, bytes] : side.memory_peaks) {
    if (name.starts_with(of)) largest = std::max(largest.value_or(0), bytes);
  }
  return largest;
}

std::string Cause(const Overview& overview, const Blame& blame, const Table& breakdown) {
  std::vector<std::string> blamed;
  for (const ScopeChange& change : blame.changes) {
    if (!change.blamed_for.empty())
      blamed.push_back(fmt::format("{} (more {})",
                                   change.scope.empty() ? "ops outside any scope" : change.scope,
                                   change.blamed_for));
  }
  std::string cause = blamed.empty() ? "" : fmt::format(" To blame: {}.", fmt::join(blamed, ", "));
  const Measure& time = overview.JobCost().Moved() ? overview.JobCost() : overview.step;
  if (!time.Moved() || breakdown.rows() == 0)
    return blame.same_work && blamed.empty() ? " The work is identical." : cause;
  const std::string_view part = breakdown.Get<std::string_view>(0, "part");
  if (part != "compute")
    return cause + fmt::format(" The largest change is outside compute: {} {} a step in {}.",
                               FormatMs(std::abs(breakdown.Get<double>(0, "change_ms"))),
                               breakdown.Get<double>(0, "change_ms") > 0 ? "more" : "less", part);
  if (!blamed.empty()) return cause;
  if (blame.same_work && std::abs(blame.slowdown - 1) > std::abs(time.change()) * kMachineShare) {
    return fmt::format(
        " The programs are identical and their scopes {} alike: the machine changed, and the code "
        "did not.",
        time.change() > 0 ? "slowed" : "sped up");
  }
  return time.change() > 0 ? " No one scope explains a tenth of that." : "";
}

const auto kFailAbove = PercentOption(
    "fail-above",
    "Exit 3 if the median step, or the mean or median step with its gap, grew by more than "
    "this and than the first capture's noise.");
const auto kFailOnWork = PercentOption(
    "fail-on-work", "Exit 3 if FLOPs, memory traffic or peak memory grew by more than this.");
const auto kAllSteps = FlagOption("all-steps",
                                  "Of two runs, compare and gate on the times of all their steps, "
                                  "as is done if one has no capture.");
const auto kMarkdown = FlagOption("markdown", "Print a pull-request comment.");

// Each kind of step is judged by its size with the most time. The one that slowed most is shown,
// so that a gate sees every kind. If none slowed, the one with the most time is.
const LikeBatches& ChoosePair(const std::vector<LikeBatches>& pairs) {
  const LikeBatches* chosen = pairs.data();
  double worst = 0;
  std::set<std::string> kinds;
  for (const LikeBatches& pair : pairs) {
    if (!kinds.insert(pair.key.first).second) continue;
    Overview times;
    MeasureTimes(StepTimes(pair.before->side), StepTimes(pair.after->side), times);
    for (const Measure* measure :
         std::initializer_list<const Measure*>{&times.step, &times.JobCost()}) {
      if (measure->Moved() && measure->change() > worst)
        std::tie(worst, chosen) = std::pair(measure->change(), &pair);
    }
  }
  return *chosen;
}

struct Sides {
  DiffSide whole;
  SidesBySize by_size;
  PeakHolders holders;
};

class Diff : public SummingAnalysis<Sides> {
 public:
  using SummingAnalysis::SummingAnalysis;

  Sides Summarize(const Trace& trace) const {
    return {{trace, steps_}, SplitBySize(trace, steps_), PeakHolders::Of(trace)};
  }
  void NextCapture() {
    first_ = std::exchange(merged_, {});
    has_captures_ = true;
  }

  void Finish(Result& result) {
    const std::vector<LikeBatches> pairs = PairBySize(first_.by_size, merged_.by_size);
    Table sizes = LikeBatchesTable(pairs);
    const std::string compared = KeepLikeBatches(pairs, result.caveats);
    before_.Finish();
    after_.Finish();
    const Blame blame = FindBlame(before_, after_);
    result.tables = ChangeTables(before_, after_, blame);
    Overview overview{.same_work = blame.same_work && has_captures_};
    overview.timed_alike = before_.timed_on_device == after_.timed_on_device;
    if (!unlike_) {
      MeasureTimes(StepTimes(before_), StepTimes(after_), overview);
      MeasureWork(before_, &Measure::before, overview);
      MeasureWork(after_, &Measure::after, overview);
    }
    const bool all_steps = request_.options.Get(kAllSteps) || !has_captures_;
    if (all_steps) MeasureRuns(request_.runs, overview);
    const std::string_view peak_of =
        LargestPeak(before_, "program") && LargestPeak(after_, "program") ? "program" : "allocator";
    overview.memory.before = LargestPeak(before_, peak_of);
    overview.memory.after = LargestPeak(after_, peak_of);
    Table holders = HolderChanges(first_.holders, merged_.holders);
    const bool of_snapshots = holders.rows() > 0;
    if (of_snapshots)
      std::tie(overview.memory.before, overview.memory.after) =
          std::tie(first_.holders.peak, merged_.holders.peak);
    overview.verdict =
        overview.step.known()
            ? overview.step.Text() + (overview.step.Moved() ? "." : ", which is within noise.")
            : "Step times cannot be compared.";
    const Measure& job_cost = overview.JobCost();
    const bool like_the_median =
        overview.step.Moved() &&
        std::abs(job_cost.change() - overview.step.change()) < kDistinctChange;
    const bool says_more = job_cost.Moved() && !like_the_median;
    for (const Measure* measure :
         std::initializer_list<const Measure*>{&job_cost, &overview.flops, &overview.memory}) {
      if (measure == &job_cost ? says_more : measure->Moved())
        overview.verdict += ' ' + measure->Text() + '.';
    }
    const std::string pauses = all_steps ? CauseInRuns(request_.runs, overview.mean) : "";
    overview.verdict += pauses;
    if (!unlike_ && pauses.empty() && has_captures_)
      overview.verdict += Cause(overview, blame, *result.Find("breakdown"));
    const bool only_snapshots = of_snapshots && before_.scopes.empty() && after_.scopes.empty();
    if (only_snapshots) overview.verdict = overview.memory.Text() + '.';
    if (overview.memory.Moved()) overview.verdict += NameGrownLines(holders);
    if (!compared.empty()) overview.verdict += fmt::format(" This compares {}.", compared);
    ApplyGates(overview);
    result.gate_failed = overview.gate_failed.value_or(false);
    result.tables.push_back(kSummary.Fill({overview}));
    result.caveats.Add(
        "no-steps",
        "A capture has no steps, so its figures are for all of it, and depend on its length.",
        (before_.steps.empty() || after_.steps.empty()) && !only_snapshots && !all_steps ? 1 : 0);
    result.caveats.Add(
        "kinds-differ",
        fmt::format("Steps of kind {} are compared with steps of kind {}. --kind picks one.",
                    before_.kind, after_.kind),
        overview.step.known() && before_.kind != after_.kind ? 1 : 0);
    result.caveats.Add(
        "timing-differs",
        "One capture's steps are timed by their markers and the other's by their device work, so "
        "only the step with its gap can be compared.",
        overview.step.known() && !overview.timed_alike ? 1 : 0);
    result.tables.push_back(std::move(holders));
    result.tables.push_back(kComment.Fill(
        request_.options.Get(kMarkdown) ? Comment(overview, result) : std::vector<std::string>()));
    result.tables.push_back(std::move(sizes));
  }

 private:
  // Narrows two servers' captures to one kind and size of step, and returns its description.
  std::string KeepLikeBatches(const std::vector<LikeBatches>& pairs, Caveats& caveats) {
    unlike_ = pairs.empty() && !first_.by_size.empty() && !merged_.by_size.empty();
    caveats.Add("batches-differ",
                "The two servers ran no steps of the same kind and size, so their times say "
                "nothing of a change. Profile both under the same load.",
                unlike_ ? 1 : 0);
    if (pairs.empty()) return "";
    const LikeBatches& pair = ChoosePair(pairs);
    caveats.Add("batches-differ",
                "The requests are over a quarter longer in one capture, which alone changes the "
                "time of attention. The table `sizes` has their lengths.",
                pair.ContextsDiffer() ? 1 : 0);
    before_ = pair.before->side;
    after_ = pair.after->side;
    return pair.Text();
  }

  // A gate that cannot be checked must not pass.
  void ApplyGates(Overview& overview) const {
    const auto apply = [&](const Option<double>& gate,
                           std::initializer_list<const Measure*> measures) {
      const std::string_view option = gate.name;
      const std::optional<double> limit = request_.options.Get(gate);
      if (!limit) return;
      if (std::ranges::none_of(measures, &Measure::known)) {
        throw Error(fmt::format(
            "--{} cannot be checked, because a capture has no {}; run `stepscope report` on each",
            option,
            option == "fail-above" ? (unlike_ ? "steps of the other's kind and size" : "steps")
                                   : "costs or memory peaks"));
      }
      const auto* const* failed =
          std::ranges::find_if(measures, [&](const Measure* m) { return m->Exceeds(*limit); });
      overview.gate_failed = overview.gate_failed == true || failed != measures.end();
      const auto* const* doubtful = std::ranges::find_if(
          measures, [&](const Measure* m) { return m->change() > *limit + kRoundingError; });
      std::string outcome = "passed";
      if (doubtful != measures.end())
        outcome = fmt::format("passed within noise: {}; capture more steps to be sure",
                              (*doubtful)->Text());
      if (failed != measures.end()) outcome = "failed: " + (*failed)->Text();
      overview.verdict += fmt::format(" --{} {:g}% {}.", option, *limit * 100, outcome);
    };
    apply(kFailAbove, {overview.timed_alike ? &overview.step : &overview.cycle,
                       &overview.mean_cycle, &overview.cycle});
    apply(kFailOnWork, {&overview.flops, &overview.bytes, &overview.memory});
  }

  static std::vector<std::string> Comment(const Overview& overview, const Result& result) {
    constexpr size_t kRows = 10;
    std::vector<std::string> lines{
        overview.gate_failed == true ? "### Stepscope: a gate failed" : "### Stepscope", "",
        MarkdownText(overview.verdict)};
    for (const std::string_view name : {"changes", "breakdown", "memory", "holders"}) {
      if (result.Find(name)->rows() == 0) continue;
      lines.emplace_back();
      for (std::string& line : ToMarkdown(*result.Find(name), kRows))
        lines.push_back(std::move(line));
    }
    if (!result.caveats.list().empty()) lines.emplace_back();
    for (const Caveat& caveat : result.caveats.list())
      lines.push_back("- " + MarkdownText(caveat.message));
    return lines;
  }

  Sides first_;
  DiffSide& before_ = first_.whole;
  DiffSide& after_ = merged_.whole;
  bool has_captures_ = false;  // Two runs are compared without.
  bool unlike_ = false;        // Both are servers, with no kind and size of step in common.
};

}  // namespace

Command DeclareDiff() {
  std::vector<const TableSpec*> tables = ChangeSpecs();
  tables.insert(tables.end(),
                {kSummary.spec(), HolderChangesSpec(), kComment.spec(), LikeBatchesSpec()});
  return {
      .name = "diff",
      .summary = "What changed from one capture to another, per step, and which scope is to blame.",
      .options = {kFailAbove, kFailOnWork, kAllSteps, kMarkdown},
      .tables = tables,
      .work = Start<Diff>,
      .input = InputKind::kTwoCaptures,
      .screen = {.layout = Screen::Layout::kVerdict,
                 .defaults = {{"top", "15"}},
                 .preferred = {"holders", "changes"}},
      .reads_runs = true};
}

}  // namespace stepscope

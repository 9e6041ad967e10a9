#include <fmt/format.h>

#include <algorithm>

#include "analysis/analysis.h"
#include "analysis/diff_tables.h"
#include "base/error.h"
#include "base/statistics.h"
#include "table/markdown.h"
#include "table/text_writer.h"

namespace stepscope {
namespace {

struct Measure {
  std::string_view name;
  Unit unit;
  std::optional<double> before;
  std::optional<double> after;
  double noise = 0;

  bool known() const { return before > 0.0 && after; }
  double change() const { return known() ? *after / *before - 1 : NAN; }
  bool Moved() const {
    return known() && std::abs(*after - *before) > noise && std::abs(change()) >= 0.005;
  }
  bool Exceeds(double limit) const {
    return known() && change() > limit + 1e-9 && *after - *before > noise;
  }
  std::string Text() const {
    return fmt::format("{} went from {} to {} ({:+.1f}%)", name, FormatValue(*before, unit),
                       FormatValue(*after, unit), change() * 100);
  }
};

struct Overview {
  Measure step{"The step", Unit::kMs};
  Measure cycle{"The step with its gap", Unit::kMs};
  Measure mean{"The mean step", Unit::kMs};
  Measure flops{"FLOPs", Unit::kFlops};
  Measure bytes{"Memory traffic", Unit::kBytes};
  Measure memory{"Peak memory", Unit::kBytes};
  bool same_work = false;
  std::string verdict;
  std::optional<bool> gate_failed;
};

template <Measure Overview::*measure, std::optional<double> Measure::*side>
std::optional<double> Side(const Overview& overview) {
  return overview.*measure.*side;
}

const Schema<Overview> kSummary{
    "summary",
    "One row.",
    {{"verdict", Unit::kText, &Overview::verdict, "What changed, in words."},
     {"before_ms", Unit::kMs, Side<&Overview::step, &Measure::before>, "The median steady step."},
     {"after_ms", Unit::kMs, Side<&Overview::step, &Measure::after>, "Likewise."},
     {"change", Unit::kFraction, [](const Overview& o) { return o.step.change(); },
      "After over before, less 1."},
     {"noise_ms", Unit::kMs, [](const Overview& o) { return o.step.noise; },
      "A difference up to this is within the variation from step to step."},
     {"before_mean_ms", Unit::kMs, Side<&Overview::mean, &Measure::before>,
      "The mean steady step."},
     {"after_mean_ms", Unit::kMs, Side<&Overview::mean, &Measure::after>, "Likewise."},
     {"before_flops", Unit::kFlops, Side<&Overview::flops, &Measure::before>,
      "In a step, on one device."},
     {"after_flops", Unit::kFlops, Side<&Overview::flops, &Measure::after>, "Likewise."},
     {"before_bytes", Unit::kBytes, Side<&Overview::bytes, &Measure::before>,
      "Likewise, of memory traffic."},
     {"after_bytes", Unit::kBytes, Side<&Overview::bytes, &Measure::after>, "Likewise."},
     {"before_peak_bytes", Unit::kBytes, Side<&Overview::memory, &Measure::before>,
      "The largest program's peak or, without one on both sides, the largest allocator's."},
     {"after_peak_bytes", Unit::kBytes, Side<&Overview::memory, &Measure::after>, "Likewise."},
     {"same_work", Unit::kFlag, &Overview::same_work,
      "Whether both ran the same ops with the same shapes and costs."},
     {"gate_failed", Unit::kFlag, &Overview::gate_failed, "Null if no gate was asked for."}}};

const Schema<std::string> kComment =
    Schema<std::string>(
        "markdown", "With --markdown, the comment.",
        {{"line", Unit::kText, [](const std::string& line) { return std::string_view(line); },
          "One line."}})
        .Document();

std::optional<double> LimitOf(const Request& request, std::string_view option) {
  if (!request.options.contains(option)) return std::nullopt;
  const std::string text = request.Text(option);
  std::string_view number = text;
  ConsumeSuffix(number, "%");
  const std::optional<double> percent = Known(ParseNumber<double>(number).value_or(NAN));
  if (!percent)
    throw UsageError(fmt::format("--{} takes a percentage such as 5%, not '{}'", option, text));
  return *percent / 100;
}

void MeasureTimes(const DiffSide& side, std::optional<double> Measure::*into, Overview& overview) {
  constexpr double kStandardErrors = 2.5;
  std::vector<double> steps;
  std::vector<double> cycles;
  for (const TypicalStep& step : side.steps) {
    steps.push_back(step.duration);
    if (step.gap) cycles.push_back(step.duration + *step.gap);
  }
  overview.mean.*into = Describe(steps).mean;
  for (auto [measure, samples] :
       {std::pair(&overview.step, &steps), std::pair(&overview.cycle, &cycles)}) {
    measure->*into = Median(*samples);
    measure->noise = std::hypot(measure->noise, kStandardErrors * NoiseOfMedian(*samples));
  }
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
  const Measure& time = overview.cycle.Moved() ? overview.cycle : overview.step;
  if (!time.Moved() || breakdown.rows() == 0)
    return blame.same_work && blamed.empty() ? " The work is identical." : cause;
  const std::string_view part = breakdown.Get<std::string_view>(0, "part");
  if (part != "compute")
    return cause + fmt::format(" The largest change is outside compute: {} {} a step in {}.",
                               FormatMs(std::abs(breakdown.Get<double>(0, "change_ms"))),
                               breakdown.Get<double>(0, "change_ms") > 0 ? "more" : "less", part);
  if (!blamed.empty()) return cause;
  if (blame.same_work && std::abs(blame.shift - 1) > std::abs(time.change()) / 3) {
    return fmt::format(
        " The programs are identical and their scopes {} alike: the machine changed, and the code "
        "did not.",
        time.change() > 0 ? "slowed" : "sped up");
  }
  return time.change() > 0 ? " No one scope explains a tenth of that." : "";
}

class Diff {
 public:
  explicit Diff(const Request& request)
      : filter_(request),
        time_limit_(LimitOf(request, "fail-above")),
        work_limit_(LimitOf(request, "fail-on-work")),
        markdown_(request.options.contains("markdown")) {}

  DiffSide Summarize(const Trace& trace) const { return {trace, filter_}; }
  void Merge(DiffSide host) { after_.Merge(std::move(host)); }
  void NextCapture() { before_ = std::exchange(after_, {}); }

  void Finish(Result& result) {
    before_.Finish();
    after_.Finish();
    const Blame blame = FindBlame(before_, after_);
    result.tables = ChangeTables(before_, after_, blame);
    Overview overview{.same_work = blame.same_work};
    MeasureTimes(before_, &Measure::before, overview);
    MeasureTimes(after_, &Measure::after, overview);
    const std::string_view peak_of =
        LargestPeak(before_, "program") && LargestPeak(after_, "program") ? "program" : "allocator";
    overview.memory.before = LargestPeak(before_, peak_of);
    overview.memory.after = LargestPeak(after_, peak_of);
    overview.verdict =
        overview.step.known()
            ? overview.step.Text() + (overview.step.Moved() ? "." : ", which is within noise.")
            : "Step times cannot be compared.";
    const bool gap_matters = overview.cycle.Moved() &&
                             !(std::abs(overview.cycle.change() - overview.step.change()) < 0.02);
    for (const Measure* measure : {&overview.cycle, &overview.flops, &overview.memory}) {
      if (measure == &overview.cycle ? gap_matters : measure->Moved())
        overview.verdict += ' ' + measure->Text() + '.';
    }
    overview.verdict += Cause(overview, blame, *result.Find("breakdown"));
    ApplyGates(overview);
    result.gate_failed = overview.gate_failed.value_or(false);
    result.tables.push_back(kSummary.Fill({overview}));
    result.caveats.Add(
        "no-steps",
        "A capture has no steps, so its figures are for all of it, and depend on its length.",
        before_.steps.empty() || after_.steps.empty() ? 1 : 0);
    result.caveats.Add(
        "kinds-differ",
        fmt::format("Steps of kind {} are compared with steps of kind {}. --kind picks one.",
                    before_.kind, after_.kind),
        overview.step.known() && before_.kind != after_.kind ? 1 : 0);
    result.tables.push_back(
        kComment.Fill(markdown_ ? Comment(overview, result) : std::vector<std::string>()));
  }

 private:
  // A gate that cannot be checked must not pass.
  void ApplyGates(Overview& overview) const {
    const auto apply = [&](std::optional<double> limit, std::string_view option,
                           std::initializer_list<const Measure*> measures) {
      if (!limit) return;
      if (std::none_of(measures.begin(), measures.end(),
                       [](const Measure* m) { return m->known(); })) {
        throw Error(fmt::format(
            "--{} cannot be checked, because a capture has no {}; run `stepscope report` on each",
            option, option == "fail-above" ? "steps" : "costs or memory peaks"));
      }
      const auto* const* failed = std::find_if(
          measures.begin(), measures.end(), [&](const Measure* m) { return m->Exceeds(*limit); });
      overview.gate_failed = overview.gate_failed == true || failed != measures.end();
      overview.verdict +=
          fmt::format(" --{} {:g}% {}.", option, *limit * 100,
                      failed == measures.end() ? "passed" : "failed: " + (*failed)->Text());
    };
    apply(time_limit_, "fail-above", {&overview.step, &overview.cycle});
    apply(work_limit_, "fail-on-work", {&overview.flops, &overview.bytes, &overview.memory});
  }

  static std::vector<std::string> Comment(const Overview& overview, const Result& result) {
    constexpr size_t kRows = 10;
    std::vector<std::string> lines{
        overview.gate_failed == true ? "### Stepscope: a gate failed" : "### Stepscope", "",
        MarkdownText(overview.verdict)};
    for (const std::string_view name : {"changes", "breakdown", "memory"}) {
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

  StepFilter filter_;
  std::optional<double> time_limit_;
  std::optional<double> work_limit_;
  bool markdown_;
  DiffSide before_;
  DiffSide after_;
};

}  // namespace

Analysis DeclareDiff() {
  std::vector<const TableSpec*> tables = ChangeSpecs();
  tables.insert(tables.end(), {kSummary.spec(), kComment.spec()});
  return {
      .name = "diff",
      .summary = "What changed from one capture to another, per step, and which scope is to blame.",
      .options = StepFilter::WithOptions(
          {{"fail-above", "PERCENT",
            "Exit 3 if the median step, or the step with its gap, grew by more than this and than "
            "its noise."},
           {"fail-on-work", "PERCENT",
            "Exit 3 if FLOPs, memory traffic or peak memory grew by more than this."},
           {"markdown", "", "Print a pull-request comment."}}),
      .tables = tables,
      .start = Start<Diff>,
      .screen_options = {{"top", "15"}},
      .compares = true};
}

}  // namespace stepscope

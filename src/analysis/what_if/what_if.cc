#include <fmt/format.h>

#include <set>

#include "analysis/analysis.h"
#include "analysis/steps/edges.h"
#include "analysis/what_if/levers.h"
#include "analysis/what_if/schedule.h"
#include "analysis/what_if/selector.h"
#include "base/error.h"

namespace stepscope {
namespace {

const Option<std::string> kScaleOption = RepeatedOption(
    "scale", "SELECTOR=FACTOR",
    "Multiply durations, and repeat it for more. A selector is kernel:GLOB, op:GLOB, scope:GLOB, "
    "range:GLOB (on the host), or class:compute, communication or copy.",
    [](std::string_view text) { Scale{text}; });

const Option<std::string> kFixOption = RepeatedOption(
    "fix", "CODE", "Remove the cause of a finding of `diagnose`, and repeat it for more.",
    [](std::string_view code) {
      const std::vector<std::string_view> codes = diagnosis::FixableCodes();
      if (std::ranges::count(codes, code) == 0)
        throw UsageError(
            fmt::format("--fix takes one of {}, not '{}'", fmt::join(codes, ", "), code));
    });

struct Prediction {
  std::string kind;
  double measured = 0;
  std::optional<double> replayed;
  std::optional<double> predicted;
  std::optional<double> gain;
  std::optional<double> error;
  size_t steps = 0;
};

const Schema<Prediction> kPrediction =
    Schema<Prediction>(
        "prediction",
        "One row for each kind of step, most time first. Times are of the mean steady step and its "
        "gap, or of the whole capture if it has no steps.",
        {{"kind", Unit::kText, &Prediction::kind, "The kind of step."},
         {"measured_ms", Unit::kMs, &Prediction::measured, "As it was captured."},
         {"replayed_ms", Unit::kMs, &Prediction::replayed, "In a replay with nothing changed."},
         {"predicted_ms", Unit::kMs, &Prediction::predicted,
          "In a replay with the changes. Null if replayed_ms is over 5% from measured_ms."},
         {"gain_ms", Unit::kMs, &Prediction::gain, "replayed_ms less predicted_ms."},
         {"replay_error", Unit::kFraction, &Prediction::error,
          "How far replayed_ms is from measured_ms, as a share of that."},
         {"steps", Unit::kInteger, &Prediction::steps,
          "How many steps were replayed. It is 0 for a capture without steps."}})
        .Indivisible();

const Schema<Lever> kLevers{
    "levers",
    "Without --scale and --fix, the changes that would gain the most, each by itself.",
    {{"kind", Unit::kText, &Lever::kind, "The kind of step."},
     {"option", Unit::kText, &Lever::option, "fix or scale."},
     {"value", Unit::kText, &Lever::value, "What to give that option for this change."},
     {"predicted_ms", Unit::kMs, &Lever::predicted, "The step and its gap after the change."},
     {"gain_ms", Unit::kMs, &Lever::gain, "How much shorter that is than replayed_ms."},
     {"meaning", Unit::kText, &Lever::meaning, "The change, in words."}}};

struct Applied {
  std::string kind;
  std::string_view option;
  std::string value;
  double selected = 0;
};

const Schema<Applied> kChanges =
    Schema<Applied>("changes", "One row for each kind of step and each change that was asked for.",
                    {{"kind", Unit::kText, &Applied::kind, "The kind of step."},
                     {"option", Unit::kText, &Applied::option, "fix or scale."},
                     {"value", Unit::kText, &Applied::value, "The option's value."},
                     {"selected_ms", Unit::kMs, &Applied::selected,
                      "The time in a step, on the mean device, that it applies to. It may be "
                      "hidden under other work."}})
        .Indivisible();

class WhatIf : public SummingAnalysis<diagnosis::Evidence> {
 public:
  explicit WhatIf(const Request& request)
      : SummingAnalysis(request), fixes_(request.options.All(kFixOption)) {
    for (const std::string& text : request.options.All(kScaleOption)) scales_.emplace_back(text);
    std::ranges::sort(fixes_);
    fixes_.erase(std::unique(fixes_.begin(), fixes_.end()), fixes_.end());
  }

  Summary Summarize(const Trace& trace) const {
    diagnosis::Needs needs{.detail = {.events = 2'000'000, .names = true}, .job_nodes = 16'000'000};
    needs.detail.keeps = [&](std::string_view name) {
      return std::ranges::any_of(scales_,
                                 [&](const Scale& scale) { return scale.SelectsRange(name); });
    };
    return {trace, steps_, peaks_, needs};
  }

  void Finish(Result& result) {
    diagnosis::Jobs jobs(merged_, /*steady_only=*/false);
    Table schedule(*ScheduleSpec());
    Table edges(*EdgesSpec());
    for (diagnosis::JobFacts& facts : jobs.list) {
      const diagnosis::Judgement judgement = Judge(std::move(facts), {}, result.caveats, fixes_);
      const graph::Change change = Predict(judgement, result.caveats);
      if (predictions_.size() > 1) continue;
      edges = EdgesTable(judgement.job.graph, result.caveats);
      if (judgement.can_replay()) schedule = DrawSchedules(judgement.job.graph, change);
    }
    if (jobs.list.empty() && !steps_.active())
      result.caveats.Add("nothing-to-replay", "The capture has no device work to replay.");
    CheckThatChangesApply(result.caveats);
    result.tables = {kPrediction.Fill(predictions_), kLevers.Fill(levers_), kChanges.Fill(applied_),
                     std::move(schedule), std::move(edges)};
  }

 private:
  static void AddCaveats(const diagnosis::Judgement& judgement, Caveats& caveats) {
    const diagnosis::JobFacts& job = judgement.job;
    const diagnosis::HostFacts& host = job.hosts[0];
    const size_t replayed = job.graph.hosts()[0].cycles.size();
    if (!host.has_steps) caveats.Add("no-steps", kNoStepsMessage);
    if (!host.steady)
      caveats.Add("no-steady-steps",
                  "No step of some kind is steady, so warm-up or partial steps were replayed.");
    if (!judgement.replay_error) return caveats.Add("too-large-to-replay", kTooLargeMessage);
    if (replayed < host.cycles.size()) {
      caveats.Add(
          "steps-sampled",
          fmt::format("Only the first {} of {} steps were replayed. --steps chooses others.",
                      replayed, host.cycles.size()));
    }
    if (!job.arrivals.empty() && job.LacksMembers()) {
      caveats.Add("ranks-missing",
                  "Some members of collectives are not in the capture. The time spent waiting for "
                  "them counts as transfer, and they are taken to change as the captured ones do.");
    }
    if (judgement.can_replay()) return;
    caveats.Add(
        "replay-inexact",
        fmt::format(
            "With nothing changed, the replay is {:.0f}% off, so it predicts nothing. Devices "
            "wait for something that the profile does not show, such as another process or work "
            "that the recorder missed.",
            100 * std::abs(*judgement.replay_error)));
  }

  graph::Change Predict(const diagnosis::Judgement& judgement, Caveats& caveats) {
    const diagnosis::JobFacts& job = judgement.job;
    AddCaveats(judgement, caveats);
    Prediction& row = predictions_.emplace_back(Prediction{job.kind, job.mean_cycle});
    graph::Change change;
    if (!judgement.replay_error) return change;
    for (const Scale& scale : scales_)
      applied_.push_back({job.kind, "scale", scale.text(), scale.AddTo(change, job.graph)});
    std::set<const diagnosis::Finding*> fixed;
    for (const std::string& code : fixes_) {
      applied_.push_back({job.kind, "fix", code});
      for (const diagnosis::Finding* finding : FixedBy(job, code)) {
        applied_.back().selected += finding->measured;
        if (fixed.insert(finding).second) diagnosis::AddChange(change, finding->fix.change);
      }
    }
    row.measured = job.graph.MeasuredCycle();
    row.replayed = job.graph.Predict({});
    row.error = std::abs(*judgement.replay_error);
    row.steps = job.hosts[0].has_steps ? job.graph.hosts()[0].cycles.size() : 0;
    if (!judgement.can_replay()) return change;
    row.predicted = job.graph.Predict(change);
    row.gain = *row.replayed - *row.predicted;
    if (scales_.empty() && fixes_.empty()) AddUp(levers_, FindLevers(job));
    return change;
  }

  // A glob that selects nothing is most likely mistyped, and "no gain" would be a wrong answer.
  void CheckThatChangesApply(Caveats& caveats) const {
    std::map<std::string, double> selected;
    for (const Applied& each : applied_) selected[each.value] += each.selected;
    for (const Scale& scale : scales_) {
      if (scale.is_class() || FindOr(selected, scale.text(), 1) > 0) continue;
      throw Error(fmt::format(
          "{}: --scale '{}' selects nothing in the replayed steps; `stepscope kernels`, `ops` "
          "and `ranges` list the names, and * stands for any text",
          request_.capture, scale.text()));
    }
    for (const auto& [value, time] : selected) {
      if (time == 0)
        caveats.Add("nothing-to-change",
                    fmt::format("The replayed steps have nothing that {} would change.", value));
    }
  }

  PeakFinder peaks_{request_};
  std::vector<Scale> scales_;
  std::vector<std::string> fixes_;
  std::vector<Prediction> predictions_;
  std::vector<Lever> levers_;
  std::vector<Applied> applied_;
};

}  // namespace

Command DeclareWhatIf() {
  return {
      .name = "what-if",
      .summary = "Predict the step after a change, or list the changes that would gain the most.",
      .options = {kScaleOption, kFixOption, kPeakFlopsOption, kPeakBandwidthOption},
      .tables = {kPrediction.spec(), kLevers.spec(), kChanges.spec(), ScheduleSpec(), EdgesSpec()},
      .work = Start<WhatIf>,
      .screen = {.layout = Screen::Layout::kPrediction, .defaults = {{"top", "12"}}},
      .contents = {.stand_in = "steps"}};
}

}  // namespace stepscope

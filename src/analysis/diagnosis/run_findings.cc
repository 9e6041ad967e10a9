#include "analysis/diagnosis/run_findings.h"

#include <algorithm>

#include "base/text.h"

namespace stepscope::diagnosis {
namespace {

constexpr int64_t kFewestSteps = 10;  // With fewer, the run knows no more than a capture.
constexpr size_t kMostFindings = 5;

struct CauseTexts {
  TimeClass cause;
  std::string_view code;
  std::string_view what;
  std::string_view advice;
};

constexpr auto kCauses = std::to_array<CauseTexts>({
    {TimeClass::kCompilation, "recompile", "compiling",
     "Pad inputs to a few fixed shapes, and keep static arguments constant."},
    {TimeClass::kDataWait, "input-bound", "waiting for data",
     "Prefetch more batches, give the loader more workers, and keep them between epochs."},
    {TimeClass::kGarbageCollection, "slow-step", "garbage collection",
     "Call gc.freeze() after set-up, or turn automatic collection off and collect on all ranks in "
     "the same step."},
    {TimeClass::kCheckpoint, "slow-step", "saving checkpoints",
     "Save less often, or in the background."},
    {TimeClass::kEvaluation, "slow-step", "evaluation",
     "Evaluate less often, or on fewer batches."},
    {TimeClass::kOther, "slow-step", "other work",
     "If that is the job's own work, run it less often or in the background. `stepscope runs "
     "goodput RUN --wide` shows the stacks."},
});

const CauseTexts* TextsOf(TimeClass cause) {
  const auto* const found = std::ranges::find(kCauses, cause, &CauseTexts::cause);
  return found == kCauses.end() ? nullptr : found;
}

// The total to which the pause of a slow step belongs. The step's number may recur after a restart.
const PauseTotal* TotalOfStep(const RunAccount& run, int64_t number) {
  const auto step =
      std::ranges::find(run.slow_steps.rbegin(), run.slow_steps.rend(), number, &SlowStep::step);
  if (step == run.slow_steps.rend()) return nullptr;
  const auto total = std::ranges::find_if(run.pauses, [&](const PauseTotal& each) {
    return each.rare && each.cause == step->cause && each.name == step->name &&
           each.process == step->process;
  });
  return total == run.pauses.end() || TextsOf(total->cause) == nullptr ? nullptr : &*total;
}

// A capture counts a pause between two steps for the earlier one, and a run for the later one.
const PauseTotal* TotalOfFinding(const RunAccount& run, const Finding& finding) {
  if (!finding.step || (finding.code != "recompile" && finding.code != "slow-step")) return nullptr;
  for (const int64_t number :
       {*finding.step, *finding.step + (*finding.step < INT64_MAX ? 1 : 0)}) {
    const PauseTotal* total = TotalOfStep(run, number);
    if (total != nullptr &&
        (total->cause == TimeClass::kCompilation) == (finding.code == "recompile"))
      return total;
  }
  return nullptr;
}

Finding FindingOf(const RunAccount& run, const PauseTotal& total) {
  const CauseTexts& texts = *TextsOf(total.cause);
  const auto steps = static_cast<double>(run.steps);
  const std::string what =
      total.name.empty() ? std::string(texts.what) : fmt::format("{} ({})", texts.what, total.name);
  Finding finding{.subject = total.name.empty() ? std::string(texts.what) : total.name,
                  .advice = std::string(texts.advice),
                  .code = !total.rare && texts.code == "slow-step" ? "host-gap" : texts.code,
                  .host = fmt::format("rank {}", total.process),
                  .start = NAN,
                  .end = NAN};
  finding.measured = finding.certain = finding.cost = 1e3 * total.seconds / steps;
  finding.evidence = fmt::format(
      "In the whole run, {} of {} steps lost {} to {} on rank {}, which is {} a step.", total.steps,
      run.steps, FormatMs(1e3 * total.seconds), what, total.process, FormatMs(finding.cost));
  if (total.rare) {
    finding.evidence +=
        fmt::format(" Step {} lost {}{}.", total.longest_step, total.steps > 1 ? "the most, " : "",
                    FormatMs(1e3 * total.longest));
  }
  if (total.cause == TimeClass::kOther && total.name.empty()) {
    // Nothing in the job explains it, so no change to the job is sure to help.
    finding.certain = total.rare ? 0 : finding.certain;
    finding.advice = total.rare
                         ? "If that recurs, look for other jobs on the machine, or for throttling."
                         : "That is the host's time between steps, while no device has work. "
                           "`stepscope capture RUN` shows what it is.";
  }
  finding.measurements = {
      {"run_steps", steps, Unit::kInteger},
      {"run_steps_that_pause", static_cast<double>(total.steps), Unit::kInteger},
      {"longest_pause_ms", 1e3 * total.longest}};
  return finding;
}

// Keeps what the capture says of the pause, and takes the cost from the run.
Finding WithCostOfRun(Finding finding, Finding of_run) {
  finding.cost = of_run.cost;
  finding.certain = std::min(finding.certain > 0 ? INFINITY : of_run.certain, of_run.cost);
  finding.replayed = false;
  finding.evidence += ' ' + of_run.evidence;
  finding.advice = Before(finding.advice, kFrequencyDoubt);
  std::ranges::move(of_run.measurements, std::back_inserter(finding.measurements));
  return finding;
}

Finding FindingOf(const SlowProcess& slow) {
  const double cost = 1e3 * slow.extra;
  return {
      .subject = fmt::format("rank {}", slow.process),
      .evidence = fmt::format("Throughout the run, rank {} on {} spends {} more of each {} step "
                              "on its own work than the median process.",
                              slow.process, slow.host, FormatMs(cost), FormatMs(1e3 * slow.step)),
      .advice = "`stepscope capture RUN` profiles all ranks, and then the report says why.",
      .code = "straggler",
      .measured = cost,
      .certain = cost,
      .cost = cost,
      .host = fmt::format("rank {}", slow.process),
      .start = NAN,
      .end = NAN};
}

}  // namespace

std::vector<Finding> FindInRun(const RunAccount& run, JobFacts& job) {
  const bool is_of_run = job.hosts.empty() || job.hosts[0].kind_unknown || job.kind == run.kind;
  if (run.steps < kFewestSteps || !is_of_run) return {};
  std::vector<Finding> found;
  std::vector<const PauseTotal*> captured;
  std::erase_if(job.findings, [&](const Finding& finding) {
    const PauseTotal* total = TotalOfFinding(run, finding);
    if (total == nullptr || std::ranges::count(captured, total) > 0) return false;
    captured.push_back(total);
    found.push_back(WithCostOfRun(finding, FindingOf(run, *total)));
    return true;
  });
  const auto has = [&](std::string_view code) {
    return std::ranges::count(job.findings, code, &Finding::code) > 0;
  };
  const PauseTotal* triggered = run.trigger_step ? TotalOfStep(run, *run.trigger_step) : nullptr;
  for (const PauseTotal& total : run.pauses) {
    const bool is_known = total.cause != TimeClass::kOther;
    // A server is idle between requests, and its steps differ by design.
    if (TextsOf(total.cause) == nullptr || std::ranges::count(captured, &total) > 0 ||
        (!total.rare && !job.hosts.empty()) || (!is_known && run.kind != "train"))
      continue;
    Finding finding = FindingOf(run, total);
    const double least =
        1e3 * run.mean_step * (is_known && total.rare ? kRareEventShare : kNotableShare);
    const bool is_new = finding.code == "slow-step" || !has(finding.code);
    if (&total == triggered || (is_new && finding.cost >= least && found.size() < kMostFindings))
      found.push_back(std::move(finding));
  }
  if (!run.slow_processes.empty() && job.hosts.size() < 2)
    found.push_back(FindingOf(run.slow_processes[0]));
  return found;
}

}  // namespace stepscope::diagnosis

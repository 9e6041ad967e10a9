#include "analysis/analysis.h"
#include "analysis/diagnosis/verdict.h"

namespace stepscope {
namespace {

using diagnosis::Verdict;

const Schema<Verdict> kSummary =
    Schema<Verdict>("summary", "One row, with the verdict and the profiler's own cost.",
                    {{"verdict", Unit::kText, &Verdict::name, diagnosis::kVerdictMeaning},
                     {"unprofiled_step_ms", Unit::kMs,
                      [](auto& r) { return r.profiler.unprofiled; }, diagnosis::kUnprofiledMeaning},
                     {"profiler_overhead_ms", Unit::kMs, [](auto& r) { return r.profiler.added; },
                      diagnosis::kOverheadMeaning}})
        .Indivisible();

class Diagnose : public SummingAnalysis<diagnosis::Evidence> {
 public:
  using SummingAnalysis::SummingAnalysis;

  Summary Summarize(const Trace& trace) const {
    return {trace, steps_, peaks_, diagnosis::NeedsOfVerdict()};
  }

  void Finish(Result& result) {
    const bool is_window = !merged_.facts.empty() &&
                           std::ranges::none_of(merged_.facts, &diagnosis::HostFacts::has_steps);
    const Verdict verdict = diagnosis::MakeVerdict(merged_, request_);
    result.tables = {verdict.findings, verdict.checks, kSummary.Fill({verdict}),
                     verdict.measurements};
    result.caveats.Add("no-steps", kNoStepsMessage, is_window ? 1 : 0);
    result.caveats.Add(verdict.caveats);
    WarnIfRatesWithheld(merged_.ops, result.caveats, kNotableDoubtShare);
  }

 private:
  PeakFinder peaks_{request_};
};

}  // namespace

Command DeclareDiagnose() {
  return {
      .name = "diagnose",
      .summary = "Why the step is slow: each cause with the gain of its fix, evidence and advice.",
      .options = {kPeakFlopsOption, kPeakBandwidthOption},
      .tables = {diagnosis::FindingsSpec(), diagnosis::ChecksSpec(), kSummary.spec(),
                 diagnosis::MeasurementsSpec()},
      .work = Start<Diagnose>,
      .screen = {.layout = Screen::Layout::kFindings, .defaults = {{"top", "30"}}},
      .contents = {.are_in = nullptr},
      .reads_runs = true};
}

}  // namespace stepscope

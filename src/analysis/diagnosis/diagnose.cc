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

class Diagnose {
 public:
  struct Summary {
    diagnosis::HostFacts facts;
    OpTotals ops;
  };

  explicit Diagnose(const Request& request)
      : filter_(request), peaks_(request), unprofiled_(request.unprofiled) {}

  Summary Summarize(const Trace& trace) const {
    return {diagnosis::GatherFacts(trace, ActivityOfDevices(trace), filter_),
            {trace, filter_, {.peaks = peaks_}}};
  }

  void Merge(Summary host) {
    hosts_.push_back(std::move(host.facts));
    ops_.Merge(host.ops);
  }

  void Finish(Result& result) {
    const Verdict verdict =
        diagnosis::MakeVerdict(std::move(hosts_), ops_.Rows(), ops_.peaks(), unprofiled_);
    result.tables = {verdict.findings, verdict.checks, kSummary.Fill({verdict})};
    result.caveats.Add(verdict.caveats);
    WarnIfRatesWithheld(ops_, result.caveats, kNotableDoubtShare);
  }

 private:
  StepFilter filter_;
  PeakFinder peaks_;
  std::vector<UnprofiledSteps> unprofiled_;
  std::vector<diagnosis::HostFacts> hosts_;
  OpTotals ops_;
};

}  // namespace

Command DeclareDiagnose() {
  return {.name = "diagnose",
          .summary = "Why the step is slow: each cause with its cost, evidence and advice.",
          .options = {kPeakFlopsOption, kPeakBandwidthOption},
          .tables = {diagnosis::FindingsSpec(), diagnosis::ChecksSpec(), kSummary.spec()},
          .work = Start<Diagnose>,
          .screen = {.layout = Screen::Layout::kFindings, .defaults = {{"top", "30"}}}};
}

}  // namespace stepscope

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

struct Evidence {
  std::vector<diagnosis::HostFacts> hosts;
  OpTotals ops;
};

class Diagnose : public SummingAnalysis<Evidence> {
 public:
  using SummingAnalysis::SummingAnalysis;

  Summary Summarize(const Trace& trace) const {
    Summary summary{.ops = {trace, steps_, {.peaks = peaks_}}};
    summary.hosts.push_back(diagnosis::GatherFacts(trace, ActivityOfDevices(trace), steps_));
    return summary;
  }

  void Finish(Result& result) {
    auto& [hosts, ops] = merged_;
    const Verdict verdict =
        diagnosis::MakeVerdict(std::move(hosts), ops.Rows(), ops.peaks(), request_.unprofiled);
    result.tables = {verdict.findings, verdict.checks, kSummary.Fill({verdict})};
    result.caveats.Add(verdict.caveats);
    WarnIfRatesWithheld(ops, result.caveats, kNotableDoubtShare);
  }

 private:
  PeakFinder peaks_{request_};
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

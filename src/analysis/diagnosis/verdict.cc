#include "analysis/diagnosis/verdict.h"

#include <algorithm>
#include <map>

#include "analysis/common/rows.h"

namespace stepscope::diagnosis {

// Each rule is defined in its own file in rules/.
// NOLINTBEGIN(readability-redundant-declaration): clang-tidy reads several files as one.
using RuleFunction = Unchecked(JobFacts&);
RuleFunction FindRecompile, FindStraggler, FindInputBound, FindSlowStep, FindHostSync,
    FindPythonTracer, FindHostGap, FindExposedCommunication, FindLaunchBound, FindCopyBound,
    FindUnfusedOps, FindLowUtilization, FindMemoryPressure;
// NOLINTEND(readability-redundant-declaration)

namespace {

struct Rule {
  std::string_view code;
  RuleFunction* find;
  bool needs_steps = true;
};

// Rules run in this order, so an earlier rule claims time before a later one can.
constexpr auto kRules =
    std::to_array<Rule>({{"recompile", FindRecompile},
                         {"straggler", FindStraggler},
                         {"input-bound", FindInputBound},
                         {"slow-step", FindSlowStep},
                         {"host-sync", FindHostSync},
                         {"python-tracer", FindPythonTracer},
                         {"host-gap", FindHostGap},
                         {"exposed-communication", FindExposedCommunication},
                         {"launch-bound", FindLaunchBound},
                         {"copy-bound", FindCopyBound},
                         {"unfused-ops", FindUnfusedOps},
                         {"low-utilization", FindLowUtilization},
                         {"memory-pressure", FindMemoryPressure, /*needs_steps=*/false}});

struct FindingRow : Finding {
  double share;
};

const Schema<FindingRow> kFindings{
    "findings",
    "Why the step is slow, costliest first. No time is in two findings.",
    {{"code", Unit::kText, &Finding::code, "One of the codes in `checks`."},
     {"severity", Unit::kText,
      [](const Finding& f) { return std::string_view(f.high ? "high" : "low"); },
      "high if fixing it should gain a tenth of the step, beyond noise. Otherwise low."},
     {"cost_ms", Unit::kMs, &Finding::cost,
      "The time that it adds to the mean steady step and its gap."},
     {"share", Unit::kFraction, &FindingRow::share,
      "cost_ms as a share of the mean steady step and its gap."},
     {"subject", Unit::kText, &Finding::subject,
      "The annotation, host, program, op or scope at fault."},
     {"evidence", Unit::kText, &Finding::evidence, "What was measured, and where to look."},
     {"advice", Unit::kText, &Finding::advice, "What to try."},
     {"host", Unit::kText, &Finding::host, "The host on which the evidence is clearest.", kDetail},
     {"step", Unit::kInteger, &Finding::step,
      "The number of the step in which the evidence is clearest.", kDetail},
     {"start_ms", Unit::kMs, &Finding::start,
      "When the evidence starts, from that host's first event.", kDetail},
     {"end_ms", Unit::kMs, &Finding::end, "When the evidence ends, from that host's first event.",
      kDetail}}};

struct Check {
  std::string_view code;
  std::string_view outcome;
  std::string_view reason;
};

const Schema<Check> kChecks =
    Schema<Check>(
        "checks", "One row for each rule.",
        {{"code", Unit::kText, &Check::code, "The code that the rule gives its findings."},
         {"outcome", Unit::kText, &Check::outcome, "found, clear or unchecked."},
         {"reason", Unit::kText, &Check::reason,
          "Why the rule could not check, if the outcome is unchecked."}})
        .Indivisible();

JobFacts CombineHosts(std::vector<HostFacts> hosts, std::vector<OpRow> ops, const Peaks& peaks) {
  JobFacts job{.ops = std::move(ops), .peaks = peaks};
  std::map<std::string, std::pair<double, double>> time_and_count;  // By kind of step.
  for (const HostFacts& host : hosts) {
    job.allocators.insert(job.allocators.end(), host.allocators.begin(), host.allocators.end());
    for (const Cycle& cycle : host.cycles) {
      time_and_count[host.kind].first += cycle.parts.Total();
      ++time_and_count[host.kind].second;
    }
  }
  if (time_and_count.empty()) return job;
  const std::string kind = KeyOfLargest(time_and_count);
  job.mean_cycle = time_and_count[kind].first / time_and_count[kind].second;
  std::erase_if(hosts,
                [&](const HostFacts& host) { return host.cycles.empty() || host.kind != kind; });
  job.hosts = std::move(hosts);
  return job;
}

// A job is healthy only if its step is explained, and no rule can judge unexplained time.
void DoubtIfUnexplained(const JobFacts& job, Verdict& verdict) {
  if (job.hosts.empty()) return;
  const PartCost rest = job.LargestCost(kUnexplained);
  const bool unexplained = rest.mean >= kLargeShare * job.mean_cycle && rest.mean > 0;
  const bool unread = std::ranges::any_of(job.hosts, &HostFacts::unread_device_events);
  if ((unexplained || unread) && verdict.name == "healthy") verdict.name = "unknown";
  if (!unexplained) return;
  verdict.caveats.Add(
      "time-unexplained",
      fmt::format(
          "{} a step ({:.0f}%) on {} could not be judged: its devices run work of an unknown "
          "type, or seem idle although work is queued or the host waits for them. The "
          "recorder may have missed work, or another process may share the device.",
          FormatMs(rest.mean), 100 * rest.mean / job.mean_cycle, rest.host->host));
}

}  // namespace

const TableSpec* FindingsSpec() { return kFindings.spec(); }
const TableSpec* ChecksSpec() { return kChecks.spec(); }

Verdict MakeVerdict(std::vector<HostFacts> hosts, std::vector<OpRow> ops, const Peaks& peaks,
                    const std::vector<UnprofiledSteps>& unprofiled) {
  JobFacts job = CombineHosts(std::move(hosts), std::move(ops), peaks);
  Caveats caveats;
  const ProfilerCost profiler = DiscountProfiler(job, unprofiled, caveats);
  std::vector<Check> checks;
  for (const auto& [code, find, needs_steps] : kRules) {
    const size_t before = job.findings.size();
    const Unchecked reason = needs_steps && job.hosts.empty()
                                 ? "the capture has no steady step with device work"
                                 : find(job);
    for (size_t i = before; i < job.findings.size(); ++i) job.findings[i].code = code;
    const std::string_view otherwise = reason.empty() ? "clear" : "unchecked";
    checks.push_back({code, job.findings.size() > before ? "found" : otherwise, reason});
  }
  SortLargestFirst(job.findings, &Finding::cost);
  Verdict verdict{job.hosts.empty() ? "unknown" : "healthy", Table(*kFindings.spec()),
                  kChecks.Fill(checks), caveats, profiler};
  for (Finding& finding : job.findings) {
    if (finding.high) verdict.name = "slow";
    if (finding.large && !finding.high) {
      if (verdict.name != "slow") verdict.name = "unknown";
      finding.evidence += " It varies too much between steps to be sure; capture more of them.";
    }
    finding.evidence += finding.step
                            ? fmt::format(" See step {}, {:.1f} to {:.1f} ms into the capture.",
                                          *finding.step, finding.start, finding.end)
                            : fmt::format(" See {:.1f} ms into the capture.", finding.start);
    kFindings.Append(verdict.findings, {finding, finding.cost / job.mean_cycle});
  }
  DoubtIfUnexplained(job, verdict);
  return verdict;
}

}  // namespace stepscope::diagnosis

#include "analysis/diagnosis/verdict.h"

#include <algorithm>

#include "analysis/common/rows.h"
#include "analysis/diagnosis/run_findings.h"

namespace stepscope::diagnosis {

namespace {

// If a fix gains less than this share of the time that is lost, the evidence says so.
constexpr double kRealizedShare = 0.7;

struct FindingRow : Finding {
  std::string kind;
  bool high = false;
  double share = 0;
  std::optional<double> predicted;
};

const Schema<FindingRow> kFindings{
    "findings",
    "Why the step is slow, by what a fix would gain. The kind of step with the most time comes "
    "first. No time is in two findings.",
    {{"code", Unit::kText, &Finding::code, "One of the codes in `checks`."},
     {"severity", Unit::kText,
      [](const FindingRow& f) { return std::string_view(f.high ? "high" : "low"); },
      "high if fixing it should gain a tenth of the step, beyond noise. Otherwise low."},
     {"cost_ms", Unit::kMs, &Finding::cost,
      "What fixing it would gain in the mean steady step and its gap, by replay. If predicted_ms "
      "is "
      "null, this is measured_ms, or for a rare pause of a run, its cost in the run's mean step."},
     {"share", Unit::kFraction, &FindingRow::share,
      "cost_ms as a share of the mean steady step and its gap."},
     {"subject", Unit::kText, &Finding::subject,
      "The annotation, host, program, op or scope at fault."},
     {"evidence", Unit::kText, &Finding::evidence, "What was measured, and where to look."},
     {"advice", Unit::kText, &Finding::advice, "What to try."},
     {"kind", Unit::kText, &FindingRow::kind, "The kind of step. Null in a capture without steps.",
      kDetail},
     {"measured_ms", Unit::kMs, &Finding::measured,
      "The time that the devices are seen to lose to it, in the mean step and its gap.", kDetail},
     {"predicted_ms", Unit::kMs, &FindingRow::predicted,
      "The mean step and its gap after the fix. Null if it could not be replayed.", kDetail},
     {"cause", Unit::kText, &Finding::cause,
      "Why a straggler is slow: slow-device, more-work or host.", kDetail},
     {"host", Unit::kText, &Finding::host, "The host on which the evidence is clearest.", kDetail},
     {"step", Unit::kInteger, &Finding::step,
      "The number of the step in which the evidence is clearest.", kDetail},
     {"start_ms", Unit::kMs, &Finding::start,
      "When the evidence starts, from that host's first event.", kDetail},
     {"end_ms", Unit::kMs, &Finding::end, "When the evidence ends, from that host's first event.",
      kDetail}}};

const Schema<Check> kChecks =
    Schema<Check>(
        "checks",
        "One row for each rule. Unless it found something, it speaks of the kind of step with the "
        "most time.",
        {{"code", Unit::kText, &Check::code, "The code that the rule gives its findings."},
         {"outcome", Unit::kText, &Check::outcome, "found, clear, unsure or unchecked."},
         {"reason", Unit::kText, &Check::reason, "Why the outcome is unsure or unchecked."}})
        .Indivisible();

struct MeasurementRow : Measurement {
  size_t finding;
  std::string_view code;
};

const Schema<MeasurementRow> kMeasurements =
    Schema<MeasurementRow>(
        "measurements", "The figures behind each finding's evidence.",
        {{"finding", Unit::kInteger, &MeasurementRow::finding, "Its row in `findings`, from 0."},
         {"code", Unit::kText, &MeasurementRow::code, "The finding's code."},
         {"name", Unit::kText, &Measurement::name, "What was measured."},
         {"value", Unit::kNumber, &Measurement::value,
          "For a time or an amount, that of one step."},
         {"unit", Unit::kText, [](const MeasurementRow& row) { return UnitName(row.unit); },
          "The value's unit."}})
        .Indivisible();

void NotHealthy(Verdict& verdict) {
  if (verdict.name == "healthy") verdict.name = "unknown";
}

void Append(FindingRow row, Verdict& verdict) {
  if (row.high) verdict.name = "slow";
  if (row.step) {
    row.evidence += fmt::format(" See step {}, {:.1f} to {:.1f} ms into the capture.", *row.step,
                                row.start, row.end);
  } else if (row.start == row.end) {
    row.evidence += fmt::format(" See {:.1f} ms into the capture.", row.start);
  }
  for (const Measurement& each : row.measurements)
    kMeasurements.Append(verdict.measurements, {each, verdict.findings.rows(), row.code});
  kFindings.Append(verdict.findings, row);
}

FindingRow RowOfRun(const RunAccount& run, const Finding& finding, Verdict& verdict) {
  const double step = 1e3 * run.mean_step;
  FindingRow row{finding, run.kind, finding.certain >= kHighShare * step, finding.cost / step};
  if (!row.high && row.share >= kLargeShare) NotHealthy(verdict);
  return row;
}

FindingRow RowOf(const JobFacts& job, const Finding& finding, bool names_kind, Verdict& verdict) {
  FindingRow row{finding, job.kind};
  const double realized = finding.measured > 0 ? finding.cost / finding.measured : 0;
  row.high = job.IsHigh(finding.certain * realized) && !finding.is_choice;
  row.share = finding.cost / job.mean_cycle;
  if (finding.replayed) row.predicted = job.mean_cycle - finding.cost;
  if (!row.high && !finding.is_choice && finding.measured >= job.mean_cycle * kLargeShare &&
      finding.measured > 0)
    NotHealthy(verdict);
  if (names_kind) row.evidence = fmt::format("In {} steps: {}", job.kind, row.evidence);
  if (finding.measured > 0 && realized < kRealizedShare) {
    row.evidence += fmt::format(" Fixing it gains only {}, since other work then sets the pace.",
                                FormatMs(finding.cost));
    if (job.hosts[0].setup.traces_python)
      row.evidence +=
          " Tracing Python slows the host, so the gain may be larger without the profiler.";
  } else if (!row.high && job.IsHigh(finding.cost) && finding.varies) {
    row.evidence += " It varies too much between steps to be sure; capture more of them.";
  }
  return row;
}

// A job is healthy only if its time is explained.
void AddDoubts(const Judgement& judgement, Verdict& verdict) {
  const JobFacts& job = judgement.job;
  if (job.hosts.empty()) return NotHealthy(verdict);
  if (job.in_doubt || std::ranges::any_of(job.hosts, &HostFacts::unread_device_events))
    NotHealthy(verdict);
  const PartCost rest = job.LargestCost(kUnexplained);
  if (rest.mean >= kLargeShare * job.mean_cycle && rest.mean > 0) {
    NotHealthy(verdict);
    verdict.caveats.Add(
        "time-unexplained",
        fmt::format("{} ({:.0f}%) on {} could not be judged: its devices run work of an unknown "
                    "type, or seem idle although work is queued or the host waits for them. The "
                    "recorder may have missed work, or another process may share the device.",
                    job.PerStep(rest.mean), 100 * rest.mean / job.mean_cycle, rest.host->host));
  }
  const HostFacts& host = job.hosts[0];
  const double outside = host.span - job.mean_cycle;
  if (!host.has_steps && outside >= kLargeShare * host.span) {
    NotHealthy(verdict);
    verdict.caveats.Add(
        "time-unexplained",
        fmt::format("{} of the capture ({:.0f}%) lies before the first device work or after the "
                    "last. Without steps, there is no telling whether the job loses that time.",
                    FormatMs(outside), 100 * outside / host.span));
  }
  const auto is_unreplayed = [](const Finding& each) {
    return each.measured > 0 && !each.replayed && !each.costs_latency;
  };
  std::string reason = "their steps are not among those that were replayed";
  if (job.graph.has_joined_ops()) reason += ", or the job is too large to replay op by op";
  if (judgement.replay_error && !judgement.can_replay())
    reason =
        fmt::format("an unchanged replay is {:.0f}% off", 100 * std::abs(*judgement.replay_error));
  verdict.caveats.Add(
      "gain-not-replayed",
      fmt::format("Some findings cost what the devices are seen to lose, and not a predicted gain, "
                  "because {}.",
                  reason),
      std::ranges::count_if(job.findings, is_unreplayed));
}

// Each code and subject is listed once, for the host on which it is worst. Returns whether any is
// high.
bool AddFailures(const Evidence& evidence, std::vector<Check>& checks, Verdict& verdict) {
  std::vector<Failure> all = evidence.snapshots.list;
  SortLargestFirst(all, [](const Failure& each) {
    return std::tuple(each.high, each.code == "out-of-memory", each.bytes[0].second);
  });
  if (evidence.snapshots.snapshots > 0) {
    checks = {{"out-of-memory", "clear"}, {"fragmentation", "clear"}, {"memory-leak", "clear"}};
    if (evidence.snapshots.with_iterations == 0)
      checks[2] = {"memory-leak", "unchecked", "the history has fewer than four iterations"};
  }
  if (!evidence.dumps.ranks.empty()) {
    const hang::Hang found = hang::FindHang(evidence.dumps);
    const Failure failure = hang::DescribeHang(evidence.dumps, found);
    checks.push_back({"hang", found.excuse.empty() ? "clear" : "unsure", found.excuse});
    // The others hang if one rank runs out of memory.
    const bool is_effect = !all.empty() && all[0].high && all[0].code == "out-of-memory";
    if (failure.high) all.insert(all.begin() + (is_effect ? 1 : 0), failure);
  }
  std::map<std::pair<std::string_view, std::string_view>, size_t> counts;
  for (const Failure& each : all) ++counts[{each.code, each.subject}];
  for (const Failure& each : all) {
    const size_t count = std::exchange(counts[{each.code, each.subject}], 0);
    if (count == 0) continue;
    Check& check = *std::ranges::find(checks, each.code, &Check::code);
    check = {check.code, "found"};
    FindingRow row{{.subject = each.subject,
                    .evidence = each.evidence,
                    .advice = each.advice,
                    .code = check.code,
                    .host = each.host,
                    .start = NAN,
                    .end = NAN},
                   "",
                   each.high};
    if (count > 1)
      row.evidence += fmt::format(" It is the worst of {} devices with this fault.", count);
    for (const auto& [name, bytes] : each.bytes)
      row.measurements.push_back({name, bytes, Unit::kBytes});
    Append(std::move(row), verdict);
  }
  return std::ranges::any_of(all, &Failure::high);
}

}  // namespace

const TableSpec* FindingsSpec() { return kFindings.spec(); }
const TableSpec* ChecksSpec() { return kChecks.spec(); }
const TableSpec* MeasurementsSpec() { return kMeasurements.spec(); }

Verdict MakeVerdict(Evidence& evidence, const Request& request) {
  Jobs jobs(evidence, /*steady_only=*/true);
  if (jobs.list.empty()) jobs.list.emplace_back();
  jobs.list[0].allocators = evidence.allocators;
  return MakeVerdict(std::move(jobs.list), evidence, request);
}

Verdict MakeVerdict(std::vector<JobFacts> jobs, const Evidence& evidence, const Request& request) {
  Verdict verdict{"healthy", Table(*kFindings.spec()), Table(*kChecks.spec()),
                  Table(*kMeasurements.spec())};
  std::vector<Check> checks;
  std::vector<Check> of_dumps;
  const bool fails = AddFailures(evidence, of_dumps, verdict);
  for (size_t i = 0; i < jobs.size(); ++i) {
    Judgement judgement = Judge(std::move(jobs[i]), request.unprofiled, verdict.caveats);
    std::vector<FindingRow> rows;
    if (i == 0 && !request.runs.empty()) {
      for (const Finding& finding : FindInRun(request.runs[0], judgement.job)) {
        rows.push_back(RowOfRun(request.runs[0], finding, verdict));
        *std::ranges::find(judgement.checks, finding.code, &Check::code) = {finding.code, "found"};
      }
    }
    for (const Finding& finding : judgement.job.findings)
      rows.push_back(RowOf(judgement.job, finding, /*names_kind=*/i > 0, verdict));
    std::ranges::stable_sort(rows, std::greater(), &Finding::cost);
    for (FindingRow& row : rows) Append(std::move(row), verdict);
    AddDoubts(judgement, verdict);
    if (i == 0) std::tie(checks, verdict.profiler) = std::tie(judgement.checks, judgement.profiler);
    for (const Check& check : judgement.checks) {
      const auto listed = std::ranges::find(checks, check.code, &Check::code);
      if (check.outcome == "found" && listed != checks.end()) *listed = check;
    }
  }
  if (evidence.arrivals.empty() && !of_dumps.empty()) checks.clear();
  checks.insert(checks.begin(), of_dumps.begin(), of_dumps.end());
  if (fails) verdict.name = "failing";
  verdict.checks = kChecks.Fill(checks);
  return verdict;
}

}  // namespace stepscope::diagnosis

#include <fmt/core.h>

#include <algorithm>
#include <set>

#include "analysis/analysis.h"
#include "analysis/common/host_steps.h"
#include "analysis/diagnosis/details.h"
#include "analysis/diagnosis/verdict.h"
#include "analysis/memory/snapshot_tables.h"
#include "analysis/ops/op_totals.h"
#include "analysis/ops/top_ops.h"
#include "analysis/serving/kinds.h"
#include "base/parallel.h"
#include "base/statistics.h"
#include "runs/goodput/tables.h"

namespace stepscope {
namespace {

constexpr size_t kTopOps = 10;
// If a step is this many times longer or shorter than the median, the mean may be like no step.
constexpr double kUnevenStepRatio = 2;

struct Overview {
  std::string capture;
  DeviceKind device_kind = DeviceKind::kCpu;
  std::string device_model;
  int64_t hosts = 0;
  int64_t dumps = 0;
  std::optional<double> peak;
  int64_t devices = 0;
  uint64_t events = 0;
  double span = 0;
  std::string step_kind;
  int64_t steps = 0;
  int64_t steps_used = 0;
  bool steps_inferred = false;
  Statistics step;
  std::optional<double> gap;
  diagnosis::ProfilerCost profiler;
  std::optional<double> hidden_communication;
  std::optional<double> busy_fraction;
  std::optional<double> flops;
  std::optional<double> flop_utilization;
  std::optional<double> bandwidth_utilization;
  std::optional<double> uncosted;
  std::string_view verdict;
};

using Row = const Overview&;
const Schema<Overview> kSummary{
    "summary",
    "One row. Step figures are over all hosts' steady steps of the kind with the most time.",
    {{"capture", Unit::kText, &Overview::capture, "The file or folder that was read."},
     {"device_kind", Unit::kText, [](Row r) { return NameOf(r.device_kind); }, "tpu, gpu or cpu."},
     {"device_model", Unit::kText, &Overview::device_model,
      "The model of the devices, as the profile names it."},
     {"hosts", Unit::kInteger, &Overview::hosts, "The number of hosts whose files could be read."},
     {"devices", Unit::kInteger, &Overview::devices, "The number of devices that did work."},
     {"events", Unit::kInteger, &Overview::events, "The number of events that were read."},
     {"span_ms", Unit::kMs, &Overview::span, "From the first event to the end of the last."},
     {"step_kind", Unit::kText, &Overview::step_kind, "The kind of step with the most time."},
     {"steps", Unit::kInteger, &Overview::steps,
      "The number of steps of that kind on one host, in all phases."},
     {"steps_used", Unit::kInteger, &Overview::steps_used,
      "How many of those steps the step figures come from."},
     {"steps_inferred", Unit::kFlag, &Overview::steps_inferred,
      "True if the steps were inferred, because the profile has no step markers."},
     {"step_ms", Unit::kMs, [](Row r) { return r.step.median; }, "The median step."},
     {"step_mean_ms", Unit::kMs, [](Row r) { return r.step.mean; }, "The mean step."},
     {"step_min_ms", Unit::kMs, [](Row r) { return r.step.min; }, "The shortest step."},
     {"step_max_ms", Unit::kMs, [](Row r) { return r.step.max; }, "The longest step."},
     {"step_stddev_ms", Unit::kMs, [](Row r) { return r.step.deviation; },
      "The sample standard deviation of the step time."},
     {"gap_ms", Unit::kMs, &Overview::gap,
      "The mean time from the end of a step to the start of the next."},
     {"unprofiled_step_ms", Unit::kMs, [](Row r) { return r.profiler.unprofiled; },
      diagnosis::kUnprofiledMeaning},
     {"profiler_overhead_ms", Unit::kMs, [](Row r) { return r.profiler.added; },
      diagnosis::kOverheadMeaning},
     {"hidden_communication_ms", Unit::kMs, &Overview::hidden_communication,
      "Communication that compute overlaps, in the mean step."},
     {"busy_fraction", Unit::kFraction, &Overview::busy_fraction,
      "The share of the time that devices are busy, from their first work to their last."},
     {"step_flops", Unit::kFlops, &Overview::flops, "The FLOPs of the mean step on one device."},
     {"flop_utilization", Unit::kFraction, &Overview::flop_utilization,
      "step_flops as a share of what the 16-bit peak allows in the mean step and its gap. The "
      "profiler's overhead is taken out of that time."},
     {"bandwidth_utilization", Unit::kFraction, &Overview::bandwidth_utilization,
      "Memory traffic as a share of what the peak bandwidth allows in the mean step and its gap, "
      "without the profiler's overhead."},
     {"unknown_cost_fraction", Unit::kFraction, &Overview::uncosted,
      "The share of op time whose cost is unknown, and so is not in step_flops or the "
      "utilizations."},
     {"dumps", Unit::kInteger, &Overview::dumps,
      "The number of memory snapshots and flight-recorder dumps. They are not hosts."},
     {"peak_bytes", Unit::kBytes, &Overview::peak,
      "The largest peak of any device in a memory snapshot. `holders` is for that device."},
     {"verdict", Unit::kText, &Overview::verdict, diagnosis::kVerdictMeaning}}};

using diagnosis::PartRow;

const Schema<PartRow> kBreakdown =
    Schema<PartRow>(
        "breakdown", "One row for each part of the time. The columns of `steps` define the parts.",
        {{"part", Unit::kText, &PartRow::part,
          "compute, communication, copy, input, compile or other."},
         {"step_ms", Unit::kMs, &PartRow::step, "The part's time in the mean step."},
         {"gap_ms", Unit::kMs, &PartRow::gap, "The part's time in the mean gap between steps."},
         {"capture_ms", Unit::kMs, &PartRow::capture,
          "The part's time from a device's first work to its last, as a mean over devices."}})
        .Indivisible();

struct MeanBreakdown {
  Breakdown sum;
  double count = 0;

  void Include(const std::optional<Breakdown>& parts) {
    if (!parts) return;
    sum.Add(*parts);
    ++count;
  }
  std::optional<double> Of(double Breakdown::*part) const {
    return count == 0 ? std::nullopt : std::optional(sum.*part / count);
  }
};

// What the report keeps of the typical steps of one host, or of many.
struct StepFigures {
  std::vector<double> durations;
  std::vector<double> gaps;
  MeanBreakdown in_step;
  MeanBreakdown in_gap;

  void Include(const TypicalStep& step) {
    durations.push_back(step.duration);
    if (step.gap) gaps.push_back(*step.gap);
    in_step.Include(step.parts);
    in_gap.Include(step.gap_parts);
  }
};

struct HostFigures {
  HostSteps steps;
  StepFigures figures;
};

class Report : public Analysis {
 public:
  struct Summary {
    DeviceKind device_kind;
    std::set<std::string> models;
    uint64_t events;
    TimeRange extent;
    std::optional<int64_t> origin_unix_ns;
    std::vector<Breakdown> devices;
    HostFigures typical;
    diagnosis::Evidence evidence;
    ServerSteps server;
    HoldersTable holders;
    double peak = 0;
  };

  using Analysis::Analysis;

  Summary Summarize(const Trace& trace) const {
    Summary summary{trace.device_kind, {}, trace.event_count, trace.extent, trace.origin_unix_ns};
    const std::vector<DeviceActivity>& activities = ActivityOfDevices(trace);
    for (size_t id = 0; id < trace.devices.size(); ++id) {
      if (!trace.devices[id].times_steps()) continue;
      summary.models.emplace(trace.devices[id].model);
      summary.devices.push_back(activities[id].During(activities[id].span()));
    }
    for (size_t i = 0; trace.snapshot && i < trace.snapshot->devices.size(); ++i) {
      const DeviceMemory& memory = trace.snapshot->devices[i];
      const Holdings holdings = Holdings::At(memory, PeakOf(memory).change);
      if (static_cast<double>(holdings.total()) <= summary.peak) continue;
      summary.peak = static_cast<double>(holdings.total());
      summary.holders = {};
      SnapshotTables::AddHolders(trace, memory, holdings, summary.holders);
    }
    RunInParallel({[&] {
                     summary.evidence = {trace, steps_, peaks_, diagnosis::NeedsOfVerdict()};
                   },
                   [&] {
                     summary.typical.steps = SummarizeSteps(
                         trace, steps_,
                         [&](const TypicalStep& step) { summary.typical.figures.Include(step); });
                     summary.server = SumServerSteps(trace, steps_);
                   }});
    return summary;
  }

  void Merge(Summary host) {
    ++(host.evidence.arrivals.empty() ? overview_.dumps : overview_.hosts);
    if (host.peak > overview_.peak.value_or(0)) {
      overview_.peak = host.peak;
      holders_ = std::move(host.holders);
    }
    overview_.device_kind = std::max(overview_.device_kind, host.device_kind);
    overview_.devices += static_cast<int64_t>(host.devices.size());
    overview_.events += host.events;
    models_.merge(host.models);
    for (const Breakdown& device : host.devices) capture_.Include(device);
    ExtendSpan(host);
    evidence_.Add(std::move(host.evidence));
    AddUp(server_, std::move(host.server));
    if (host.typical.steps.count > 0) hosts_.push_back(std::move(host.typical));
  }

  void Finish(Result& result) {
    KeepLeadingKind(result.caveats);
    const std::vector<PartRow> parts = DescribeSteps();
    for (const std::string& model : models_) {
      overview_.device_model += (overview_.device_model.empty() ? "" : ", ") + model;
    }
    double span = 0;
    for (const PartRow& part : parts) span += part.capture.value_or(0);
    if (span > 0) overview_.busy_fraction = 1 - capture_.Of(&Breakdown::idle).value_or(0) / span;

    Table details = diagnosis::DetailsOf(parts, evidence_, overview_.step_kind);
    std::optional<diagnosis::Verdict> made;
    Table top_ops(*TopOpsSpec());
    RunInParallel({[&] { made = diagnosis::MakeVerdict(evidence_, request_); },
                   [&] {
                     top_ops =
                         TopOps(evidence_.ops, request_.options.Get(kTopOption).value_or(kTopOps));
                   }});
    diagnosis::Verdict& verdict = *made;
    overview_.profiler = verdict.profiler;
    DescribeCost();
    overview_.verdict = verdict.name;
    result.caveats.Add(verdict.caveats);
    result.tables.push_back(kSummary.Fill({overview_}));
    result.tables.push_back(std::move(verdict.findings));
    result.tables.push_back(kBreakdown.Fill(parts));
    result.tables.push_back(std::move(top_ops));
    result.tables.push_back(std::move(verdict.checks));
    result.tables.push_back(std::move(details));
    result.tables.push_back(std::move(verdict.measurements));
    result.tables.push_back(KindsTable(server_, [&](const std::string& kind) {
      return kind == overview_.step_kind ? &evidence_.ops
                                         : Find(evidence_.ops_of_other_kinds, kind);
    }));
    result.tables.push_back(std::move(holders_));
    const RunAccount run = request_.runs.empty() ? RunAccount() : request_.runs[0];
    std::ranges::move(runs::AccountTables(run), std::back_inserter(result.tables));
    result.caveats.Add(run.caveats);
    const double median = overview_.step.median.value_or(0);
    if (overview_.step.max > kUnevenStepRatio * median ||
        overview_.step.min.value_or(0) < median / kUnevenStepRatio) {
      result.caveats.Add("steps-vary",
                         "Some steps take over twice or under half the median, so the mean step "
                         "may be like none of them. `stepscope steps` shows each.");
    }
    if (hosts_.empty() && !steps_.active() && overview_.devices > 0) {
      result.caveats.Add("no-steps", kNoStepsMessage);
    }
    WarnIfRatesWithheld(evidence_.ops, result.caveats, kNotableDoubtShare);
    WarnIfConcurrent(evidence_.ops, result.caveats);
  }

 private:
  // Hosts share a clock only if they all recorded when they began.
  void ExtendSpan(const Summary& host) {
    if (!host.extent.exists()) return;
    longest_span_ = std::max(longest_span_, host.extent.duration());
    one_clock_ = one_clock_ && host.origin_unix_ns;
    const PicoSum origin = PicoSum{host.origin_unix_ns.value_or(0)} * kNanosecond;
    start_ = std::min(start_.value_or(origin + host.extent.start), origin + host.extent.start);
    end_ = std::max(end_.value_or(origin + host.extent.end), origin + host.extent.end);
    overview_.span = ToMs(one_clock_ ? *end_ - *start_ : longest_span_);
  }

  void KeepLeadingKind(Caveats& caveats) {
    if (hosts_.empty()) return;
    std::map<std::string, double> totals;
    for (const auto& [host, figures] : hosts_) totals[host.kind] += host.total;
    overview_.step_kind = KeyOfLargest(totals);
    std::erase_if(hosts_,
                  [&](const HostFigures& host) { return host.steps.kind != overview_.step_kind; });
    const auto is_steady = [](const HostFigures& host) { return host.steps.steady; };
    if (std::ranges::any_of(hosts_, is_steady)) {
      std::erase_if(hosts_, std::not_fn(is_steady));
    } else {
      caveats.Add("no-steady-steps",
                  "No step is steady, so the figures come from warm-up or partial steps and "
                  "nothing is checked for findings. Capture a later or longer window.");
    }
    caveats.Add("hosts-left-out",
                fmt::format("Some hosts have no comparable {} steps and are not in the step "
                            "figures. `stepscope steps` lists every host's.",
                            overview_.step_kind),
                overview_.hosts - hosts_.size());
  }

  std::vector<PartRow> DescribeSteps() {
    StepFigures all;
    for (auto& [host, figures] : hosts_) {
      overview_.steps = std::max(overview_.steps, host.count);
      overview_.steps_used = std::max(overview_.steps_used, std::ssize(figures.durations));
      overview_.steps_inferred = overview_.steps_inferred || host.inferred;
      AddUp(all, std::move(figures));
    }
    auto& [durations, gaps, in_step, in_gap] = all;
    overview_.step = Describe(durations);
    overview_.gap = Describe(gaps).mean;
    overview_.hidden_communication = in_step.Of(&Breakdown::hidden_communication);
    std::vector<PartRow> rows;
    rows.reserve(kBreakdownParts.size());
    for (const auto& [name, part] : kBreakdownParts) {
      rows.push_back({name, in_step.Of(part), in_gap.Of(part), capture_.Of(part)});
    }
    return rows;
  }

  void DescribeCost() {
    const CostTotal cost = evidence_.ops.StepCost();
    const double cycle = overview_.step.mean.value_or(0) + overview_.gap.value_or(0) -
                         overview_.profiler.added.value_or(0);
    overview_.flops = cost.flops;
    overview_.flop_utilization = cost.FlopUtilization(cycle, evidence_.ops.peaks());
    overview_.bandwidth_utilization = cost.BandwidthUtilization(cycle, evidence_.ops.peaks());
    overview_.uncosted = evidence_.ops.UncostedShare();
  }

  PeakFinder peaks_{request_};
  Overview overview_{.capture = request_.capture};
  std::set<std::string> models_;
  MeanBreakdown capture_;
  std::vector<HostFigures> hosts_;
  diagnosis::Evidence evidence_;
  ServerSteps server_;
  HoldersTable holders_;
  std::optional<PicoSum> start_;
  std::optional<PicoSum> end_;
  Picos longest_span_ = 0;
  bool one_clock_ = true;
};

}  // namespace

Command DeclareReport() {
  std::vector<const TableSpec*> tables{kSummary.spec(),
                                       diagnosis::FindingsSpec(),
                                       kBreakdown.spec(),
                                       TopOpsSpec(),
                                       diagnosis::ChecksSpec(),
                                       diagnosis::DetailsSpec(),
                                       diagnosis::MeasurementsSpec(),
                                       KindsSpec(),
                                       SnapshotTables::Specs()[0]};
  std::ranges::copy(runs::AccountSpecs(), std::back_inserter(tables));
  return {.name = "report",
          .summary = "Where the step time went: breakdown, findings and top ops.",
          .options = {kPeakFlopsOption, kPeakBandwidthOption},
          .tables = tables,
          .work = Start<Report>,
          .screen = {.layout = Screen::Layout::kReport},
          .contents = {.are_in = nullptr},
          .reads_runs = true};
}

}  // namespace stepscope

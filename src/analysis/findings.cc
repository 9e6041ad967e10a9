#include "analysis/findings.h"

#include <fmt/core.h>

#include <algorithm>

#include "base/statistics.h"
#include "table/schema.h"
#include "table/text_writer.h"

namespace stepscope {
namespace {

constexpr double kNotableShare = 0.05;
constexpr double kHighShare = 0.10;

struct Finding {
  std::string_view code;
  std::string_view severity;
  double cost = 0;
  std::string subject;
  std::string evidence;
  std::string_view advice;
};

const Schema<Finding> kFindings{
    "findings",
    "Parts of the breakdown, other than compute, that take 5% or more of a steady step and its "
    "gap, costliest first.",
    {{"code", Unit::kText, &Finding::code,
      "recompile, input-bound, host-gap, exposed-communication or copy-bound."},
     {"severity", Unit::kText, &Finding::severity, "high from a tenth of the step, else low."},
     {"cost_ms", Unit::kMs, &Finding::cost, "The median over steps."},
     {"subject", Unit::kText, &Finding::subject, "The annotation, program or host concerned."},
     {"evidence", Unit::kText, &Finding::evidence, "What was measured."},
     {"advice", Unit::kText, &Finding::advice, "What to try."}}};

struct Rule {
  std::string_view code;
  double Breakdown::*part;
  std::string HostSteps::*subject;
  std::string_view evidence;  // Takes the cost, the subject and the host.
  std::string_view advice;
  // What a host spends beyond the quickest is waiting for the others.
  bool least_over_hosts = false;
};

constexpr std::array kRules{
    Rule{"recompile", &Breakdown::compile, &HostSteps::compiled,
         "Devices wait {0} a step while {2} traces or compiles {1}.",
         "Keep its argument shapes and types the same from step to step; pad if they vary."},
    Rule{"input-bound", &Breakdown::input, &HostSteps::loader,
         "Devices wait {0} a step for {1} on {2}.", "Prefetch batches, or add loader workers."},
    Rule{"host-gap", &Breakdown::other, &HostSteps::host,
         "Devices on {2} are idle {0} a step, and no recorded loader or compilation explains it.",
         "See what the host does then, in `ops --side host` or with annotations: look for an "
         "unmarked loader, values read back to the host, and many small launches."},
    Rule{"exposed-communication", &Breakdown::communication, &HostSteps::host,
         "Communication, with any waiting for other devices, holds up compute {0} a step on {2}.",
         "Overlap it with compute, or shard so that less is sent.", /*least_over_hosts=*/true},
    Rule{"copy-bound", &Breakdown::copy, &HostSteps::host,
         "Devices on {2} do nothing but copy for {0} a step.",
         "`stepscope ops` names the copies. Keep the data on the device, or overlap them with "
         "compute."},
};

// The median step's time in a part, or in all, plus the median gap's.
template <typename OfStep, typename OfGap>
double MedianCycle(const HostSteps& host, OfStep of_step, OfGap of_gap) {
  std::vector<double> in_steps;
  std::vector<double> in_gaps;
  for (const TypicalStep& step : host.typical) {
    if (step.parts) in_steps.push_back(of_step(step));
    if (step.gap_parts) in_gaps.push_back(of_gap(step));
  }
  return Median(std::move(in_steps)).value_or(0) + Median(std::move(in_gaps)).value_or(0);
}

std::optional<Finding> Apply(const Rule& rule, const std::vector<HostSteps>& hosts) {
  const HostSteps* worst = nullptr;
  double cost = 0;
  for (const HostSteps& host : hosts) {
    if (!host.steady || !host.typical.front().parts) continue;
    const double on_host = MedianCycle(
        host, [&](const TypicalStep& step) { return step.parts.value_or(Breakdown()).*rule.part; },
        [&](const TypicalStep& step) { return step.gap_parts.value_or(Breakdown()).*rule.part; });
    if (worst == nullptr || (rule.least_over_hosts ? on_host < cost : on_host > cost)) {
      worst = &host;
      cost = on_host;
    }
  }
  if (worst == nullptr || cost <= 0) return std::nullopt;
  const double cycle = MedianCycle(
      *worst, [](const TypicalStep& step) { return step.duration; },
      [](const TypicalStep& step) { return step.gap.value_or(0); });
  if (cost < cycle * kNotableShare) return std::nullopt;
  // A TPU's infeed waits with no event on the host.
  const std::string subject = (worst->*rule.subject).empty() ? "input" : worst->*rule.subject;
  return Finding{rule.code,
                 cost >= cycle * kHighShare ? "high" : "low",
                 cost,
                 subject,
                 fmt::format(fmt::runtime(rule.evidence), FormatMs(cost), subject, worst->host),
                 rule.advice};
}

}  // namespace

const TableSpec* FindingsSpec() { return kFindings.spec(); }

Table FindingsOf(const std::vector<HostSteps>& hosts) {
  std::vector<Finding> findings;
  for (const Rule& rule : kRules) {
    if (std::optional<Finding> finding = Apply(rule, hosts)) findings.push_back(*finding);
  }
  std::stable_sort(findings.begin(), findings.end(),
                   [](const Finding& a, const Finding& b) { return a.cost > b.cost; });
  return kFindings.Fill(findings);
}

}  // namespace stepscope

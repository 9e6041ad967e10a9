#include "rule_tests.h"

#include <gtest/gtest.h>

#include "analysis/diagnosis/judge.h"

namespace stepscope::diagnosis {

PartTimes Times(const Parts& parts) {
  PartTimes times{};
  for (const auto& [part, ms] : parts) times[part] = ms;
  if (!parts.contains(kCompute)) times[kCompute] = 100 - times.Total();
  return times;
}

HostFacts Host(const std::vector<Parts>& cycles, const std::string& name) {
  HostFacts host{.host = name,
                 .kind = "train",
                 .device_kind = DeviceKind::kGpu,
                 .host_recorded = true,
                 .devices = {"gpu:0"},
                 .device_ids = {0},
                 .names = std::vector<HostName>(1)};
  for (const Parts& parts : cycles)
    host.cycles.push_back({.number = std::ssize(host.cycles),
                           .parts = Times(parts),
                           .devices = {{Times(parts), {0, Ms(100)}}}});
  return host;
}

HostFacts Steady(const Parts& parts, const std::string& name) {
  return Host(std::vector(8, parts), name);
}

HostFacts Varying(Part part, const std::vector<double>& times, const std::string& name) {
  std::vector<Parts> cycles;
  cycles.reserve(times.size());
  for (const double ms : times) cycles.push_back({{part, ms}});
  return Host(cycles, name);
}

HostFacts On(DeviceKind kind, HostFacts host) {
  host.device_kind = kind;
  return host;
}

Verdict Diagnose(const std::vector<HostFacts>& hosts, const std::vector<OpRow>& ops,
                 const Context& context) {
  const bool communicates = std::ranges::any_of(hosts, [](const HostFacts& host) {
    return CostOn(host, kCommunication).mean + CostOn(host, kWaiting).mean > 0;
  });
  Evidence evidence;
  for (const HostFacts& host : hosts) {
    evidence.facts.push_back(host);
    evidence.facts.back().graph.source = evidence.arrivals.size();
    // All devices meet in one short collective, which shows that they are one job.
    graph::HostArrivals& own = evidence.arrivals.emplace_back();
    for (size_t i = 0; communicates && i < host.device_ids.size(); ++i) {
      own.arrivals.push_back(
          {.time = {0, 1}, .busy = 1, .exposed = 1, .channel = host.device_ids[i]});
      own.channels.push_back(
          {.device = host.device_ids[i], .kind = context.collective, .group = "all", .count = 1});
    }
  }
  Jobs jobs(evidence, /*steady_only=*/true);
  if (jobs.list.empty()) jobs.list.emplace_back();
  JobFacts& job = jobs.list[0];
  std::tie(job.ops, job.allocators) = std::tie(ops, context.allocators);
  if (context.knows_peaks) {
    job.peaks.bandwidth = 1e12;
    job.peaks.flops.fill(1e14);
  }
  return MakeVerdict(std::move(jobs.list), evidence, {.unprofiled = context.unprofiled});
}

std::string Cell(const Table& table, std::string_view code, std::string_view column) {
  for (size_t row = 0; row < table.rows(); ++row) {
    if (table.Get<std::string_view>(row, "code") == code)
      return std::string(table.Get<std::string_view>(row, column));
  }
  return "no such row";
}

std::string Outcome(std::string_view code, const Verdict& verdict) {
  const Table& findings = verdict.findings;
  std::string text;
  for (size_t row = 0; row < findings.rows(); ++row) {
    if (findings.Get<std::string_view>(row, "code") != code) continue;
    text += fmt::format("{} {:.4g} ms: {}", findings.Get<std::string_view>(row, "severity"),
                        findings.Get<double>(row, "cost_ms"),
                        findings.Get<std::string_view>(row, "subject"));
  }
  const std::string check = Cell(verdict.checks, code, "outcome");
  EXPECT_EQ(check == "found", !text.empty());
  return text.empty() ? check : text;
}

std::string Outcome(std::string_view code, const std::vector<HostFacts>& hosts,
                    const std::vector<OpRow>& ops) {
  return Outcome(code, Diagnose(hosts, ops));
}

bool Says(std::string_view code, const HostFacts& host, std::string_view words) {
  const Table findings = Diagnose({host}).findings;
  return Contains(Cell(findings, code, "evidence") + Cell(findings, code, "advice"), words);
}

OpRow TimedOp(const std::string& name, double ms, double efficiency) {
  return {.key = {.name = name, .framework_op = name},
          .total = {.count = 1,
                    .self = Ms(ms),
                    .in_typical_steps = Ms(ms),
                    .typical_cost = {.roofed_ms = ms, .roof_ms = ms * efficiency, .working_ms = ms},
                    .activity = Activity::kCompute},
          .per_step = ms};
}

}  // namespace stepscope::diagnosis

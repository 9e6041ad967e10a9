#include "analysis/diagnosis/rule.h"

#include <algorithm>
#include <map>

#include "analysis/common/rows.h"
#include "base/statistics.h"

namespace stepscope::diagnosis {

std::vector<std::vector<Cycle*>> JobFacts::SharedCycles() {
  std::map<int64_t, std::vector<Cycle*>> by_number;
  for (size_t i = 0; i < hosts.size(); ++i) {
    for (Cycle& each : hosts[i].cycles) {
      std::vector<Cycle*>& row = by_number[each.number];
      if (row.size() == i) row.push_back(&each);
    }
  }
  std::vector<std::vector<Cycle*>> shared;
  for (auto& [number, row] : by_number) {
    if (row.size() == hosts.size()) shared.push_back(std::move(row));
  }
  return shared;
}

const OpRow* JobFacts::TopOp(Activity activity) const {
  const OpRow* top = nullptr;
  for (const OpRow& op : ops) {
    if (op.total.activity == activity && op.per_step > (top ? top->per_step : 0.0)) top = &op;
  }
  return top;
}

double JobFacts::OpTimeScale() const {
  double sum = 0;
  for (const OpRow& op : ops)
    sum += op.total.activity == Activity::kCompute ? op.per_step.value_or(0) : 0;
  return std::min(1.0, CostOn(hosts[0], kCompute).mean / sum);
}

Finding& JobFacts::Add(double cost, const HostFacts& host, const Cycle& cycle, Finding texts) {
  Finding& added = findings.emplace_back(std::move(texts));
  added.cost = cost;
  added.high = IsHigh(cost);
  std::tie(added.host, added.step, added.start, added.end) =
      std::tie(host.host, cycle.number, cycle.start, cycle.end);
  return added;
}

Finding& JobFacts::Add(const PartCost& cost, Finding texts) {
  Finding& added = Add(cost.mean, *cost.host, *cost.worst, std::move(texts));
  added.high = IsHigh(cost.lower_bound);
  added.large = cost.mean >= mean_cycle * kLargeShare;
  return added;
}

void JobFacts::Claim(const HostFacts& host, Part part) {
  for (const std::vector<Cycle*>& row : SharedCycles()) {
    const PartTimes claimed = row[&host - hosts.data()]->parts;
    // The wait shows on another host as time in some other part, beyond this host's own.
    const auto release = [&](PartTimes& times) {
      double left = claimed[part] - times[part];
      for (const Part other : {kCommunication, kInput, kSync, kHostGap, kLaunch, kCopy}) {
        const double taken = std::min(left, times[other] - claimed[other]);
        if (other == part || taken <= 0) continue;
        times[other] -= taken;
        left -= taken;
      }
    };
    for (Cycle* each : row) {
      if (each == row[&host - hosts.data()]) continue;
      release(each->parts);
      std::for_each(each->by_device.begin(), each->by_device.end(), release);
    }
  }
  for (HostFacts& each : hosts) {
    for (Cycle& one : each.cycles) one.parts[part] = 0;
  }
}

PartCost CostOn(const HostFacts& host, Part part) {
  const auto values = Collect(host.cycles, [&](const Cycle& cycle) { return cycle.parts[part]; });
  const double mean = Mean(values);
  const double error =
      Deviation(values).value_or(0) / std::sqrt(static_cast<double>(values.size()));
  return {&host, &host.cycles[std::ranges::max_element(values) - values.begin()], mean,
          mean - error};
}

std::vector<PartCost> JobFacts::Costs(Part part) const {
  return Collect(hosts, [&](const HostFacts& host) { return CostOn(host, part); });
}

std::string RangeCovering(const HostFacts& host, double idle_per_cycle, double share) {
  std::map<std::string_view, NamedTime> totals;
  for (const Cycle& cycle : host.cycles) {
    for (const NamedTime& named : cycle.named_times) {
      totals[named.name].time += named.time;
      totals[named.name].idle += named.idle;
    }
  }
  const double enough = share * idle_per_cycle * static_cast<double>(host.cycles.size());
  std::string_view best;
  for (const auto& [name, total] : totals) {
    if (total.idle >= enough && (best.empty() || total.time < totals[best].time)) best = name;
  }
  return std::string(best);
}

std::string ByFramework(const HostFacts& host, const FrameworkTexts& texts) {
  if (host.framework == Framework::kJax) return std::string(texts.jax);
  if (host.framework == Framework::kPyTorch) return std::string(texts.pytorch);
  return std::string(host.framework == Framework::kTensorFlow ? texts.tensorflow : texts.other);
}

}  // namespace stepscope::diagnosis

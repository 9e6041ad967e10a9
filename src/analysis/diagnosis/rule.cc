#include "analysis/diagnosis/rule.h"

#include <algorithm>
#include <map>

#include "base/statistics.h"

namespace stepscope::diagnosis {

void Finding::PointAt(const HostFacts& where, const Cycle& cycle) {
  std::tie(host, step, start, end) = std::tie(where.host, cycle.number, cycle.start, cycle.end);
}

std::vector<std::vector<Cycle*>> Case::SharedCycles() {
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

const OpRow* Case::TopOp(Activity activity) const {
  const OpRow* top = nullptr;
  for (const OpRow& op : ops) {
    if (op.total.activity == activity && op.per_step > (top ? top->per_step : 0.0)) top = &op;
  }
  return top;
}

void Case::Claim(const HostFacts& host, Part part) {
  for (const std::vector<Cycle*>& row : SharedCycles()) {
    const Ledger claimed = row[&host - hosts.data()]->parts;
    const auto release = [&](Ledger& ledger) {
      double left = claimed[part] - ledger[part];
      for (const Part other : {kCommunication, kInput, kSync, kGap, kLaunch, kCopy}) {
        const double taken = std::min(left, ledger[other] - claimed[other]);
        if (other == part || taken <= 0) continue;
        ledger[other] -= taken;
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

Loss Loss::Of(HostFacts& host, Part part) {
  std::vector<double> values;
  values.reserve(host.cycles.size());
  for (const Cycle& cycle : host.cycles) values.push_back(cycle.parts[part]);
  const double mean = Mean(values);
  const double error =
      Deviation(values).value_or(0) / std::sqrt(static_cast<double>(values.size()));
  return {&host, &host.cycles[std::max_element(values.begin(), values.end()) - values.begin()],
          mean, mean - error};
}

Loss Loss::Largest(Case& in, Part part) {
  Loss largest = Of(in.hosts[0], part);
  for (HostFacts& host : in.hosts) {
    if (const Loss loss = Of(host, part); loss.mean > largest.mean) largest = loss;
  }
  return largest;
}

std::string BusiestRange(const HostFacts& host, double idle_per_cycle, double share) {
  std::map<std::string_view, Occupant> totals;
  for (const Cycle& cycle : host.cycles) {
    for (const Occupant& occupant : cycle.occupants) {
      totals[occupant.name].time += occupant.time;
      totals[occupant.name].idle += occupant.idle;
    }
  }
  const double enough = share * idle_per_cycle * static_cast<double>(host.cycles.size());
  std::string_view best;
  for (const auto& [name, total] : totals) {
    if (total.idle >= enough && (best.empty() || total.time < totals[best].time)) best = name;
  }
  return std::string(best);
}

std::string ByFramework(const HostFacts& host, std::array<std::string_view, 4> advice) {
  return std::string(
      advice[(static_cast<size_t>(host.framework) + advice.size() - 1) % advice.size()]);
}

Finding FindingOf(const Case& in, const Loss& loss, std::string subject, std::string evidence,
                  std::string advice) {
  Finding finding{{},
                  in.IsHigh(loss.assured),
                  loss.mean,
                  std::move(subject),
                  std::move(evidence),
                  std::move(advice)};
  finding.unsure = in.IsHigh(loss.mean / 2);
  finding.PointAt(*loss.host, *loss.worst);
  return finding;
}

}  // namespace stepscope::diagnosis

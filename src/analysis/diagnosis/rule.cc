#include "analysis/diagnosis/rule.h"

#include <algorithm>
#include <numeric>

#include "analysis/common/rows.h"
#include "base/statistics.h"

namespace stepscope::diagnosis {

std::vector<std::vector<Cycle*>> JobFacts::SharedCycles() {
  std::vector<std::vector<Cycle*>> shared;
  for (size_t i = 0; i < hosts.size(); ++i) {
    std::vector<Cycle*> own;
    own.reserve(hosts[i].cycles.size());
    for (Cycle& each : hosts[i].cycles) own.push_back(&each);
    if (!std::ranges::is_sorted(own, {}, &Cycle::number))
      std::ranges::stable_sort(own, {}, &Cycle::number);
    if (i == 0) {
      for (Cycle* each : own) {
        if (shared.empty() || shared.back()[0]->number != each->number) shared.push_back({each});
      }
      continue;
    }
    for (std::vector<Cycle*>& row : shared) {
      const auto same = std::ranges::lower_bound(own, row[0]->number, {}, &Cycle::number);
      if (same != own.end() && (*same)->number == row[0]->number) row.push_back(*same);
    }
    std::erase_if(shared, [&](const std::vector<Cycle*>& row) { return row.size() <= i; });
  }
  return shared;
}

double TimeOf(const OpRow& op, Activity activity) {
  const double all = op.per_step.value_or(0);
  if (op.total.activity != Activity::kCompute || all == 0)
    return op.total.activity == activity ? all : 0;
  const PicoSum computing =
      std::accumulate(op.total.by_kind.begin(), op.total.by_kind.end(), PicoSum{0});
  const double share = computing == 0 ? 1 : ToMs(computing) / ToMs(op.total.in_typical_steps);
  if (activity == Activity::kCopy) return all * (1 - share);
  return activity == Activity::kCompute ? all * share : 0;
}

const OpRow* JobFacts::TopOp(Activity activity) const {
  const OpRow* top = nullptr;
  for (const OpRow& op : ops) {
    if (TimeOf(op, activity) > (top ? TimeOf(*top, activity) : 0)) top = &op;
  }
  return top;
}

double JobFacts::OpTimeScale() const {
  double sum = 0;
  for (const OpRow& op : ops) sum += TimeOf(op, Activity::kCompute);
  return std::min(1.0, CostOn(hosts[0], kCompute).mean / sum);
}

std::string JobFacts::PerStep(double ms) const {
  return FormatMs(ms) + (hosts[0].has_steps ? " a step" : " in all");
}

std::string JobFacts::NameOf(size_t host, size_t device) const {
  const HostFacts& facts = hosts[host];
  return facts.devices.size() == 1 ? facts.host : facts.host + ' ' + facts.devices[device];
}

const graph::Arrival& JobFacts::ArrivalOf(const CycleArrival& at) const {
  return all_arrivals[graph.hosts()[at.host].source].arrivals[at.arrival];
}

const graph::Channel& JobFacts::ChannelOf(const CycleArrival& at) const {
  return all_arrivals[graph.hosts()[at.host].source].channels[ArrivalOf(at).channel];
}

const graph::Match& JobFacts::MatchOf(const CycleArrival& at) const {
  return matching->matches[graph.hosts()[at.host].source][at.arrival];
}

size_t JobFacts::MembersOf(const CycleArrival& at) const {
  const uint32_t rendezvous = MatchOf(at).rendezvous;
  return rendezvous == kNone ? 1 : matching->rendezvous[rendezvous].members.size();
}

bool JobFacts::LacksMembers() const {
  if (hosts.size() == 1 && hosts[0].devices.size() == 1) return true;
  return std::ranges::any_of(arrivals, [&](const CycleArrival& at) {
    const graph::Channel& channel = ChannelOf(at);
    return !channel.is_pair() && MembersOf(at) < channel.group_size.value_or(0);
  });
}

Finding& JobFacts::Add(double measured, const HostFacts& host, const Cycle& cycle, Finding texts) {
  Finding& added = findings.emplace_back(std::move(texts));
  added.measured = added.certain = measured;
  std::tie(added.host, added.start, added.end) = std::tie(host.host, cycle.start, cycle.end);
  if (host.has_steps) added.step = cycle.number;
  fix = &added.fix;
  fix->change.hosts.resize(hosts.size());
  return added;
}

Finding& JobFacts::Add(const PartCost& cost, Finding texts) {
  Finding& added = Add(cost.mean, *cost.host, *cost.worst, std::move(texts));
  added.certain = cost.lower_bound;
  added.varies = !IsHigh(cost.lower_bound);
  added.measurements.push_back({"least_mean_ms", cost.lower_bound});
  return added;
}

double JobFacts::TakeFromDevice(size_t host, Cycle& cycle, size_t device, Part part, double ms) {
  double& held = cycle.devices[device].parts[part];
  const double taken = std::clamp(ms, 0.0, held);
  const size_t devices = cycle.devices.size();
  held -= taken;
  cycle.parts[part] = std::max(0.0, cycle.parts[part] - taken / static_cast<double>(devices));
  // A replay works out for itself how long members wait for each other.
  if (fix == nullptr || taken == 0 || part == kWaiting) return taken;
  const std::vector<Cycle>& cycles = hosts[host].cycles;
  const std::vector<PartTimes>& whole = unclaimed[host];
  fix->claimed += taken / static_cast<double>(cycles.size() * devices);
  const size_t place = static_cast<size_t>(&cycle - cycles.data()) * devices + device;
  if (place >= whole.size()) return taken;
  fix->claimed_in_graph += taken / static_cast<double>(whole.size());
  if (!fix->removes_claims) return taken;
  std::vector<graph::PartFactors>& factors = fix->change.hosts[host].by_cycle;
  factors.resize(whole.size());
  factors[place][part] = std::max(0.0, factors[place][part] - taken / whole[place][part]);
  return taken;
}

double JobFacts::Take(size_t host, Cycle& cycle, Part part, double ms) {
  const double taken = std::clamp(ms, 0.0, cycle.parts[part]);
  const double share = taken == 0 ? 0 : taken / cycle.parts[part];
  for (size_t device = 0; share > 0 && device < cycle.devices.size(); ++device)
    TakeFromDevice(host, cycle, device, part, cycle.devices[device].parts[part] * share);
  return taken;
}

void JobFacts::Claim(const HostFacts& host, Part part) {
  const size_t index = &host - hosts.data();
  // Where collectives are not matched, waiting is not told apart from communication.
  const bool matched = !matching->rendezvous.empty();
  double masked = 0;
  std::vector<std::vector<Cycle*>> shared;
  if (hosts.size() > 1) shared = SharedCycles();
  for (const std::vector<Cycle*>& row : shared) {
    const PartTimes claimed = row[index]->parts;
    double most = 0;
    // Another host waits for this one, unless it loses as much time in some other way.
    for (size_t other = 0; other < row.size(); ++other) {
      double left = claimed[part] - row[other]->parts[part];
      double own_loss = 0;
      for (const Part lost : {kWaiting, kCommunication, kInput, kSync, kHostGap, kLaunch, kCopy}) {
        if (lost == part || other == index || (lost == kCommunication && matched)) continue;
        const double taken =
            Take(other, *row[other], lost, std::min(left, row[other]->parts[lost] - claimed[lost]));
        left -= taken;
        own_loss += lost == kWaiting || lost == kCommunication ? 0 : taken;
      }
      most = std::max(most, own_loss);
    }
    masked += most / static_cast<double>(shared.size());
  }
  if (masked >= mean_cycle * kNotableShare) {
    findings.back().evidence += fmt::format(
        " Other hosts lose {} in other ways meanwhile, and the gain needs that fixed too.",
        PerStep(masked));
  }
  for (size_t each = 0; each < hosts.size(); ++each) {
    for (Cycle& cycle : hosts[each].cycles) Take(each, cycle, part, INFINITY);
  }
}

void JobFacts::RemoveHostWork(Activity activity) {
  for (size_t i = 0; i < hosts.size(); ++i) {
    std::vector<double>& factors = fix->change.hosts[i].by_task;
    for (const graph::Task& task : graph.hosts()[i].tasks) {
      const bool removed = task.on_host && task.activity == activity;
      factors.push_back(removed ? 0 : (task.parent == kNone ? 1 : factors[task.parent]));
    }
  }
}

void JobFacts::SpeedUp(const std::vector<std::pair<const OpRow*, double>>& shares) {
  fix->speeds_up_ops = true;
  // Several rows can have one name and scope, and their nodes are not told apart.
  HashMap<uint64_t, std::pair<double, double>> saved_and_all;
  for (const auto& [op, share] : shares)
    saved_and_all[graph::OpKeyOf(op->key.name, op->key.scope)].first +=
        op->per_step.value_or(0) * share;
  for (const OpRow& op : ops) {
    const auto found = saved_and_all.find(graph::OpKeyOf(op.key.name, op.key.scope));
    if (found != saved_and_all.end()) found.value().second += op.per_step.value_or(0);
  }
  for (size_t host = 0; host < hosts.size(); ++host) {
    fix->change.hosts[host].by_task =
        Collect(graph.hosts()[host].tasks, [&](const graph::Task& task) {
          const auto [saved, all] = FindOr(saved_and_all, task.op_key, {0, 0});
          return all > 0 && task.activity != Activity::kCommunication ? 1 - saved / all : 1;
        });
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

std::string ByFramework(const HostFacts& host, const FrameworkTexts& texts) {
  if (host.framework == Framework::kJax) return std::string(texts.jax);
  if (host.framework == Framework::kPyTorch) return std::string(texts.pytorch);
  return std::string(host.framework == Framework::kTensorFlow ? texts.tensorflow : texts.other);
}

}  // namespace stepscope::diagnosis

#include <fmt/core.h>

#include "analysis/diagnosis/rule.h"
#include "table/text_writer.h"

namespace stepscope::diagnosis {
namespace {

double LossOf(const DeviceCycle& device) {
  return device.parts[kCompute] * device.throttled.value_or(0);
}

}  // namespace

// A device that skips a share of its cycles takes that share of its compute time to do so.
Doubt FindThrottling(JobFacts& job) {
  size_t worst_host = 0;
  size_t worst_device = 0;
  double loss = 0;
  double compute = 0;
  for (size_t host = 0; host < job.hosts.size(); ++host) {
    const std::vector<Cycle>& cycles = job.hosts[host].cycles;
    for (size_t device = 0; device < job.hosts[host].devices.size(); ++device) {
      double own_loss = 0;
      double own_compute = 0;
      for (const Cycle& cycle : cycles) {
        own_loss += LossOf(cycle.devices[device]) / static_cast<double>(cycles.size());
        own_compute += cycle.devices[device].parts[kCompute] / static_cast<double>(cycles.size());
      }
      if (own_loss > loss)
        std::tie(worst_host, worst_device, loss, compute) =
            std::tie(host, device, own_loss, own_compute);
    }
  }
  if (!job.IsNotable(loss)) return {};

  const HostFacts& host = job.hosts[worst_host];
  const Cycle& worst = *std::ranges::max_element(
      host.cycles, {}, [&](const Cycle& cycle) { return LossOf(cycle.devices[worst_device]); });
  const std::string name = job.NameOf(worst_host, worst_device);
  Finding& finding =
      job.Add(loss, host, worst,
              {name,
               fmt::format("{} was throttled for {:.0f}% of its cycles, which costs up to {}.",
                           name, 100 * loss / compute, job.PerStep(loss)),
               "The chip is at its limit of power or heat; `stepscope counters --table sensors` "
               "shows which. If only some chips are, have their machines checked or replaced.",
               {{"throttled_share", loss / compute, Unit::kFraction}}});
  // An op that waits for memory loses less to a throttled core, and the other way round.
  finding.certain = loss / 2;
  // The others' wait for a throttled device is the same fault, and not a straggler too.
  for (const std::vector<Cycle*>& step : job.SharedCycles()) {
    double most = 0;
    for (const Cycle* cycle : step) {
      for (const DeviceCycle& device : cycle->devices) most = std::max(most, LossOf(device));
    }
    for (size_t i = 0; i < step.size(); ++i) {
      for (size_t device = 0; device < step[i]->devices.size(); ++device)
        job.TakeFromDevice(i, *step[i], device, kWaiting, most - LossOf(step[i]->devices[device]));
    }
  }
  for (size_t i = 0; i < job.hosts.size(); ++i) {
    for (Cycle& cycle : job.hosts[i].cycles) {
      for (size_t device = 0; device < cycle.devices.size(); ++device)
        job.TakeFromDevice(i, cycle, device, kCompute, LossOf(cycle.devices[device]));
    }
  }
  return {};
}

}  // namespace stepscope::diagnosis

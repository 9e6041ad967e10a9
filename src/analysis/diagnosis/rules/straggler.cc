#include <algorithm>
#include <map>

#include "analysis/diagnosis/rule.h"
#include "analysis/diagnosis/rules/host_advice.h"
#include "analysis/diagnosis/rules/server_advice.h"
#include "base/statistics.h"

namespace stepscope::diagnosis {
namespace {

// A host is blamed, and not just one of its devices, if it has this share of that device's cost.
constexpr double kWholeHostShare = 0.6;
// One step gives no standard error, so the error is taken to be this share of the wait.
constexpr double kSingleStepError = 0.25;
// A wait is steady if its mean is this many standard errors above zero.
constexpr double kSteadyErrors = 3;
// An unsteady wait needs this many stalls of this share of a cycle. Anything less may be noise.
constexpr size_t kFewestStalls = 2;
constexpr double kStallShare = 0.15;
// Processes on a CPU compete for cores, which alone can add this share to one's compute time.
constexpr double kCpuContention = 0.5;
// A part with less than this share of a straggler's delay is not among its causes.
constexpr double kCauseShare = 0.15;

constexpr std::array kOwnParts{kCompute, kCopy, kInput, kSync, kHostGap, kLaunch, kUnexplained};

// A host, or one of its devices. The member that reaches collectives last waits least in them.
struct Member {
  size_t host = 0;
  std::optional<size_t> device;
};

// One member in one step.
struct Sample {
  PartTimes parts{};
  Workload work;

  void Add(const Sample& more, double weight) {
    for (size_t part = 0; part < kParts; ++part) parts[part] += more.parts[part] * weight;
    work = {work.flops + more.work.flops * weight, work.blocks + more.work.blocks * weight,
            work.items + more.work.items * weight, work.experts + more.work.experts * weight};
  }
};

// How a member differs from the usual one, in one step or as a mean over steps.
struct Delay {
  Sample own;
  Sample usual;

  double Excess(Part part) const { return own.parts[part] - usual.parts[part]; }
  double OnHost() const { return Excess(kInput) + Excess(kSync) + Excess(kHostGap); }
  double Total() const {
    double total = 0;
    for (const Part part : kOwnParts) total += Excess(part);
    return total;
  }
  Part MainPart() const {
    return std::ranges::max(kOwnParts, {}, [&](Part each) { return Excess(each); });
  }
  // The best measure of work that both have.
  double Workload::*Measure() const {
    for (const auto measure : {&Workload::flops, &Workload::blocks}) {
      if (own.work.*measure > 0 && usual.work.*measure > 0) return measure;
    }
    return &Workload::items;
  }
  double WorkRatio() const { return own.work.*Measure() / usual.work.*Measure(); }
  // A slow device would slow its other kernels at least a third as much as those of its experts.
  bool HasBusierExperts() const {
    const double more = own.work.experts - usual.work.experts;
    const double others = usual.parts[kCompute] - usual.work.experts;
    return usual.work.experts > 0 && more > Excess(kCompute) / 2 && Excess(kCompute) > 0 &&
           (Excess(kCompute) - more) / others < more / usual.work.experts / 3;
  }
  // Whether the work grew by at least a third as much as the time did.
  bool HasMoreWork() const {
    if (HasBusierExperts()) return true;
    return Excess(kCompute) > 0 && WorkRatio() - 1 > Excess(kCompute) / usual.parts[kCompute] / 3;
  }
};

// Compares some members over the steps that they share.
class Comparison {
 public:
  Comparison(JobFacts& job, std::vector<std::vector<Cycle*>> steps, std::vector<Member> members)
      : job_(job), steps_(std::move(steps)), members_(std::move(members)) {
    std::vector<double> waiting(members_.size());
    for (size_t step = 0; step < steps_.size(); ++step) {
      for (size_t i = 0; i < members_.size(); ++i) waiting[i] += PartsOf(step, i)[kWaiting];
    }
    last_ = std::ranges::min_element(waiting) - waiting.begin();
    last_waits_ = waiting[last_] / static_cast<double>(steps_.size());
    std::vector<double> others;
    for (size_t step = 0; step < steps_.size(); ++step) {
      others.clear();
      for (size_t i = 0; i < members_.size(); ++i) {
        if (i != last_) others.push_back(PartsOf(step, i)[kWaiting]);
      }
      waits_.push_back(MedianInPlace(others) - PartsOf(step, last_)[kWaiting]);
    }
  }

  // How long the median other member waits for the last one, in the mean step.
  double wait() const { return Mean(waits_); }
  // Whether even the last member waits longer for the others than they do for it.
  bool AllWait() const { return last_waits_ > wait(); }

  bool FindOneStraggler();
  bool FindStragglersByTurns();
  Doubt Unsure() const;

 private:
  const PartTimes& PartsOf(size_t step, size_t index) const {
    const Cycle& cycle = *steps_[step][members_[index].host];
    const std::optional<size_t> device = members_[index].device;
    return device ? cycle.devices[*device].parts : cycle.parts;
  }

  Sample SampleOf(size_t step, size_t index) const {
    const std::vector<DeviceCycle>& devices = steps_[step][members_[index].host]->devices;
    const std::optional<size_t> device = members_[index].device;
    if (device) return {devices[*device].parts, devices[*device].work};
    Sample mean;
    for (const DeviceCycle& each : devices)
      mean.Add({each.parts, each.work}, 1 / static_cast<double>(devices.size()));
    return mean;
  }

  // The median member of a step, leaving one out. Of two in the middle, it is the quicker.
  Sample Usual(size_t step, size_t left_out) const {
    std::vector<Sample> samples;
    for (size_t i = 0; i < members_.size(); ++i) {
      if (i != left_out) samples.push_back(SampleOf(step, i));
    }
    const auto median = [&](auto value_of) {
      return Percentile(Collect(samples, value_of), 0.5).value_or(0);
    };
    Sample usual;
    for (size_t part = 0; part < kParts; ++part)
      usual.parts[part] = median([&](const Sample& each) { return each.parts[part]; });
    for (const auto measure :
         {&Workload::flops, &Workload::blocks, &Workload::items, &Workload::experts})
      usual.work.*measure = median([&](const Sample& each) { return each.work.*measure; });
    return usual;
  }

  std::string NameOf(size_t index) const {
    const auto [host, device] = members_[index];
    return device ? job_.NameOf(host, *device) : job_.hosts[host].host;
  }

  void Take(size_t step, size_t index, Part part, double ms) {
    const auto [host, device] = members_[index];
    Cycle& cycle = *steps_[step][host];
    device ? job_.TakeFromDevice(host, cycle, *device, part, ms) : job_.Take(host, cycle, part, ms);
  }

  Finding& AddFinding(size_t late, const Delay& delay, double wait, size_t step,
                      const std::string& lead);
  size_t ClaimDelays(const std::vector<Sample>& usual, const Delay& delay);

  JobFacts& job_;
  std::vector<std::vector<Cycle*>> steps_;
  std::vector<Member> members_;
  size_t last_ = 0;
  double last_waits_ = 0;
  std::vector<double> waits_;  // By step.
};

// Says what the straggler does while the others wait, and what to try.
Finding ExplainDelay(const HostFacts& host, const Delay& delay) {
  const Part part = delay.MainPart();
  const std::string time = FormatMs(delay.Excess(part));
  const auto on_host = [](std::string doing, std::string advice) {
    return Finding{.evidence = std::move(doing), .advice = std::move(advice), .cause = "host"};
  };
  if (part == kCompute) {
    const auto measure = delay.Measure();
    const std::string_view work = measure == &Workload::flops    ? "FLOPs"
                                  : measure == &Workload::blocks ? "thread blocks"
                                                                 : "ops";
    if (delay.HasBusierExperts()) {
      return {.evidence = fmt::format(
                  "computes for {} longer: its experts take {:.2f} times as long as the others', "
                  "and its other kernels do not, so it is sent more tokens",
                  time, delay.own.work.experts / delay.usual.work.experts),
              .advice = AdviceFor(host, ServerFault::kUnevenExperts),
              .cause = "more-work"};
    }
    if (delay.HasMoreWork()) {
      return {.evidence = fmt::format("computes for {} longer, on {:.2f} times the {}", time,
                                      delay.WorkRatio(), work),
              .advice =
                  "Even out the work: batches of equal length, or stages or experts of equal size.",
              .cause = "more-work"};
    }
    return {
        .evidence = fmt::format("computes for {} longer, on about as many {}", time, work),
        .advice = fmt::format(
            "Check its clocks, power and temperature, and what else runs on it, or replace it.{}",
            measure == &Workload::items
                ? " The profile has no sizes, so first make sure that its batches are no larger."
                : ""),
        .cause = "slow-device"};
  }
  if (part == kCopy)
    return {.evidence = fmt::format("copies for {} longer", time),
            .advice = "Compare what it copies with the others, and check the link to its host."};
  if (part == kUnexplained)
    return {.evidence = fmt::format("is idle {} longer although it has work queued", time),
            .advice = "Check whether another process uses its device."};
  if (part == kInput)
    return on_host(fmt::format("waits {} longer for {}", time,
                               host.loader.empty() ? "its input" : host.loader),
                   "Check its loader, its shard of the data and its storage.");
  if (part == kSync)
    return on_host(fmt::format("is idle {} longer after {}", time, host.read),
                   "Move what it alone reads back and logs to a background thread.");
  if (part == kLaunch)
    return on_host(fmt::format("is idle {} longer between launches", time),
                   "Check that its process has cores of its own, near its devices.");
  const HostTime where = DescribeHostTime(host, host.cycles, kHostGap);
  std::string advice = "Share that work out, or move it to a background thread.";
  if (where.collects_garbage || where.saves || where.updates)
    advice = AdviseOnHostTime(host, where, false);
  if (where.subject == nullptr)
    advice =
        "Look for work that only it does, such as logging, loading or collecting garbage, and "
        "annotate that code to see which.";
  return on_host(fmt::format("waits {} longer for its host{}", time, where.where), advice);
}

std::string_view CodeOfCause(Part part) {
  constexpr auto kCodes =
      std::to_array<std::pair<Part, std::string_view>>({{kInput, "input-bound"},
                                                        {kSync, "host-sync"},
                                                        {kHostGap, "host-gap"},
                                                        {kLaunch, "launch-bound"},
                                                        {kCopy, "copy-bound"}});
  for (const auto& [claimed, code] : kCodes) {
    if (claimed == part) return code;
  }
  return {};
}

Finding& Comparison::AddFinding(size_t late, const Delay& delay, double wait, size_t step,
                                const std::string& lead) {
  const HostFacts& host = job_.hosts[members_[late].host];
  Finding texts = ExplainDelay(host, delay);
  texts.subject = NameOf(late);
  texts.code_of_cause = CodeOfCause(delay.MainPart());
  texts.evidence = fmt::format("{} {}, which {}.", lead, texts.subject, texts.evidence);
  texts.measurements = {{"others_wait_ms", wait},
                        {"extra_compute_ms", delay.Excess(kCompute)},
                        {"extra_host_ms", delay.OnHost() + delay.Excess(kLaunch)},
                        {"work_ratio", delay.WorkRatio(), Unit::kNumber}};
  return job_.Add(wait, host, *steps_[step][members_[late].host], std::move(texts));
}

// Makes the straggler like the usual member, and so too any other that is late in the same way.
// Returns how many others there are.
size_t Comparison::ClaimDelays(const std::vector<Sample>& usual, const Delay& delay) {
  const auto count = static_cast<double>(steps_.size());
  size_t others = 0;
  for (size_t i = 0; i < members_.size(); ++i) {
    bool is_late = false;
    for (const Part part : kOwnParts) {
      if (delay.Excess(part) < kCauseShare * delay.Total()) continue;
      double net = 0;
      double gross = 0;
      for (size_t step = 0; step < steps_.size(); ++step) {
        const double excess = PartsOf(step, i)[part] - usual[step].parts[part];
        net += excess / count;
        gross += std::max(0.0, excess) / count;
      }
      if (net < delay.Excess(part) / 2 || net <= 0) continue;
      is_late = true;
      for (size_t step = 0; step < steps_.size(); ++step)
        Take(step, i, part, (PartsOf(step, i)[part] - usual[step].parts[part]) * net / gross);
    }
    others += is_late && i != last_ ? 1 : 0;
    for (size_t step = 0; step < steps_.size(); ++step) Take(step, i, kWaiting, waits_[step]);
  }
  return others;
}

// A straggler is late in step after step, or now and then by a stall on its host. Its own time must
// also account for most of the wait.
bool Comparison::FindOneStraggler() {
  if (!job_.IsNotable(wait())) return false;
  const auto count = static_cast<double>(steps_.size());
  std::vector<Sample> usual;
  Delay delay;
  for (size_t step = 0; step < steps_.size(); ++step) {
    delay.own.Add(SampleOf(step, last_), 1 / count);
    delay.usual.Add(usual.emplace_back(Usual(step, last_)), 1 / count);
  }
  const double error = Deviation(waits_).value_or(wait() * kSingleStepError) / std::sqrt(count);
  const size_t stalls = std::ranges::count_if(
      waits_, [&](double each) { return each > job_.mean_cycle * kStallShare; });
  const bool on_host = delay.OnHost() > wait() / 2;
  const bool recurs = wait() > kSteadyErrors * error || (stalls >= kFewestStalls && on_host);
  const bool shares_cores = job_.hosts[0].device_kind == DeviceKind::kCpu && !on_host &&
                            !delay.HasMoreWork() &&
                            delay.Excess(kCompute) <= delay.usual.parts[kCompute] * kCpuContention;
  if (!recurs || delay.Total() <= wait() / 2 || shares_cores) return false;

  Finding& finding =
      AddFinding(last_, delay, wait(), std::ranges::max_element(waits_) - waits_.begin(),
                 fmt::format("The others wait {} in collectives for", job_.PerStep(wait())));
  // A stall on a host is no noise of the device's, however uneven it is.
  if (!on_host || stalls < kFewestStalls) finding.certain -= error;
  finding.varies = true;
  if (const size_t others = ClaimDelays(usual, delay); others > 0)
    finding.evidence +=
        fmt::format(" {} more {} late in the same way.", others, others == 1 ? "is" : "are");
  return true;
}

// With uneven batches, or with garbage collected at each rank's own time, a different member is
// late in each step.
bool Comparison::FindStragglersByTurns() {
  struct Stall {
    size_t step;
    size_t member;
    Delay delay;
  };
  const auto count = static_cast<double>(steps_.size());
  std::vector<Stall> stalls;
  std::map<size_t, double> by_member;
  double waiting = 0;
  for (size_t step = 0; step < steps_.size(); ++step) {
    for (size_t i = 0; i < members_.size(); ++i)
      waiting += PartsOf(step, i)[kWaiting] / count / static_cast<double>(members_.size() - 1);
  }
  if (!job_.IsNotable(waiting)) return false;
  double total = 0;
  for (size_t step = 0; step < steps_.size(); ++step) {
    const Sample usual = Usual(step, SIZE_MAX);
    double longest = 0;
    for (size_t i = 0; i < members_.size(); ++i) {
      const Delay delay{SampleOf(step, i), usual};
      const bool explained = delay.OnHost() > delay.Total() / 2 || delay.HasMoreWork();
      if (!explained || delay.Total() < job_.mean_cycle * kNotableShare) continue;
      stalls.push_back({step, i, delay});
      by_member[i] += delay.Total();
      longest = std::max(longest, delay.Total());
    }
    total += longest / count;
  }
  const size_t long_stalls = std::ranges::count_if(stalls, [&](const Stall& stall) {
    return stall.delay.Total() > job_.mean_cycle * kStallShare;
  });
  total = std::min(total, waiting);
  if (by_member.size() < 2 || long_stalls < kFewestStalls || !job_.IsNotable(total)) return false;

  const Stall& worst =
      *std::ranges::max_element(stalls, {}, [](const Stall& each) { return each.delay.Total(); });
  AddFinding(worst.member, worst.delay, total, worst.step,
             fmt::format("{} members take turns to be late, and the others wait {} for them. The "
                         "longest wait is for",
                         by_member.size(), job_.PerStep(total)));
  for (const auto& [step, member, delay] : stalls) {
    for (const Part part : kOwnParts) {
      if (delay.Excess(part) >= kCauseShare * delay.Total())
        Take(step, member, part, delay.Excess(part));
    }
  }
  return true;
}

// The others wait, but nothing that a member does accounts for it step after step.
Doubt Comparison::Unsure() const {
  std::vector<double> waiting(members_.size());
  for (size_t step = 0; step < steps_.size(); ++step) {
    for (size_t i = 0; i < members_.size(); ++i)
      waiting[i] += PartsOf(step, i)[kWaiting] / static_cast<double>(steps_.size());
  }
  waiting.erase(waiting.begin() + static_cast<ptrdiff_t>(last_));
  const double usual = MedianInPlace(waiting);
  if (usual <= 0 || usual < job_.mean_cycle * kNotableShare) return {};
  const bool on_cpu = job_.hosts[0].device_kind == DeviceKind::kCpu;
  job_.in_doubt |= usual >= job_.mean_cycle * (on_cpu ? kLargeShare : kHighShare);
  return {fmt::format("members wait {} for each other, and {} least, but {}", job_.PerStep(usual),
                      NameOf(last_),
                      steps_.size() == 1 ? "one step cannot tell a straggler from a late start"
                                         : "no member is late for one cause in step after step"),
          /*unsure=*/true};
}

}  // namespace

Doubt FindStraggler(JobFacts& job) {
  std::vector<Member> hosts;
  std::vector<Member> devices;
  for (size_t host = 0; host < job.hosts.size(); ++host) {
    hosts.push_back({host});
    for (size_t device = 0; device < job.hosts[host].devices.size(); ++device)
      devices.push_back({host, device});
  }
  if (job.arrivals.empty() && job.LargestCost(kCommunication).mean == 0) return {};
  if (devices.size() < 2) return {"only one device of the job is in the capture"};
  std::vector<std::vector<Cycle*>> steps = job.SharedCycles();
  if (steps.empty()) return {"the hosts have no steady step in common"};
  if (std::ranges::none_of(job.arrivals,
                           [&](const CycleArrival& at) { return job.MembersOf(at) > 1; }))
    return {"no collective could be matched with its other members"};
  // Collectives late in a long capture are not matched, so those steps show no waits.
  const Picos listed_until = job.all_arrivals[job.graph.hosts()[0].source].listed_until;
  while (steps.size() > 1 && steps.back()[0]->devices[0].window.end > listed_until)
    steps.pop_back();

  Comparison by_device(job, steps, devices);
  if (by_device.AllWait() && by_device.FindStragglersByTurns()) return {};
  if (hosts.size() > 1 && hosts.size() < devices.size()) {
    Comparison by_host(job, steps, hosts);
    if (by_host.wait() > kWholeHostShare * by_device.wait() && by_host.FindOneStraggler())
      return {};
  }
  if (by_device.FindOneStraggler() || by_device.FindStragglersByTurns()) return {};
  return by_device.Unsure();
}

}  // namespace stepscope::diagnosis

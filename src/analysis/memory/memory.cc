#include <algorithm>

#include "analysis/analysis.h"
#include "analysis/common/first_rows.h"
#include "analysis/common/rows.h"
#include "analysis/memory/allocators.h"
#include "analysis/memory/memory_plans.h"
#include "analysis/memory/snapshot_tables.h"
#include "hlo/framework_name.h"

namespace stepscope {
namespace {

struct AllocatorKey {
  std::string host;
  std::string allocator;
};

template <typename Row>
typename Schema<Row>::Fields KeyFields() {
  return {{"host", Unit::kText, [](const Row& r) { return std::string_view(r.key.host); },
           kHostMeaning},
          {"allocator", Unit::kText, [](const Row& r) { return std::string_view(r.key.allocator); },
           "The allocator's name or, on a TPU, its device's number."}};
}

std::optional<double> IfKnown(int64_t bytes) {
  return bytes > 0 ? std::optional(static_cast<double>(bytes)) : std::nullopt;
}

struct AllocatorRow {
  AllocatorKey key;
  Allocation peak;
  double peak_time = 0;
  int64_t lifetime_peak = 0;
  std::optional<double> growth;
  int64_t reserved = 0;
};

using Row = const AllocatorRow&;
const Schema<AllocatorRow> kAllocators{
    "allocators",
    "One row for each host and allocator.",
    KeyFields<AllocatorRow>(),
    {{"peak_bytes", Unit::kBytes, [](Row r) { return static_cast<double>(r.peak.in_use); },
      "The most in use during the capture. PyTorch's CPU allocator counts from the capture's "
      "start. For a snapshot, it is as requested, with what was allocated before recording began."},
     {"capacity_bytes", Unit::kBytes, [](Row r) { return IfKnown(r.peak.capacity); },
      "The most that the allocator can give."},
     {"reserved_bytes", Unit::kBytes, [](Row r) { return IfKnown(r.reserved); },
      "For a snapshot, what the allocator has taken from the device at its end."},
     {"fragmentation", Unit::kFraction,
      [](Row r) { return static_cast<double>(r.peak.fragmentation); },
      "The fragmentation at the peak. For XLA and TensorFlow, it is the share of free memory "
      "outside the largest free block; for PyTorch, the share of reserved memory not in use."},
     {"growth_bytes", Unit::kBytes, &AllocatorRow::growth,
      "The median rise of the least use from one steady step to the next. Null with fewer than "
      "three steps."},
     {"peak_time_ms", Unit::kMs, &AllocatorRow::peak_time,
      "When the peak occurred, from the host's first event."},
     {"lifetime_peak_bytes", Unit::kBytes, [](Row r) { return IfKnown(r.lifetime_peak); },
      "The peak since the job began, as the allocator reports it.", kDetail}}};

struct LiveRow {
  AllocatorKey key;
  std::string op;
  std::string scope;
  std::string shape;
  int64_t count = 0;
  double bytes = 0;
};

const Schema<LiveRow> kLive{
    "live",
    "What is alive at each allocator's peak, largest first. The rows add up to the peak.",
    KeyFields<LiveRow>(),
    {{"op", Unit::kText, &LiveRow::op,
      "The op that asked for the memory. `(earlier)` is from before the capture, or reserved for "
      "programs."},
     {"scope", Unit::kText, &LiveRow::scope, "That op's path in the model."},
     {"shape", Unit::kText, &LiveRow::shape, "The tensor's shape, if the allocator records it."},
     {"count", Unit::kInteger,
      [](const LiveRow& r) { return r.count > 0 ? std::optional(r.count) : std::nullopt; },
      "The number of allocations."},
     {"bytes", Unit::kBytes, &LiveRow::bytes, "The total size of those allocations."}}};

struct UseRow {
  AllocatorKey key;
  double time = 0;
  double bytes = 0;
  double fragmentation = 0;
};

const Schema<UseRow> kUse{
    "use",
    "Each allocator's use over time. It is thinned to at most 500 points, each the largest of its "
    "neighbours.",
    KeyFields<UseRow>(),
    {{"time_ms", Unit::kMs, &UseRow::time, "The time, from the host's first event."},
     {"bytes", Unit::kBytes, &UseRow::bytes, "The memory in use at that time."},
     {"fragmentation", Unit::kFraction, &UseRow::fragmentation,
      "The fragmentation at that time, defined as in `allocators`."}}};

struct StepRow {
  AllocatorKey key;
  std::string_view kind;
  int64_t number = 0;
  StepUse use;
};

const Schema<StepRow> kSteps{
    "steps",
    "Each allocator's use in each step and its gap.",
    KeyFields<StepRow>(),
    {{"kind", Unit::kText, &StepRow::kind, "The step's kind."},
     {"step", Unit::kInteger, &StepRow::number, "The step's number."},
     {"peak_bytes", Unit::kBytes, [](const StepRow& r) { return static_cast<double>(r.use.peak); },
      "The most memory in use during the step and its gap."},
     {"least_bytes", Unit::kBytes,
      [](const StepRow& r) { return static_cast<double>(r.use.least); },
      "The least memory in use during the step and its gap."},
     {"end_bytes", Unit::kBytes, [](const StepRow& r) { return static_cast<double>(r.use.at_end); },
      "The memory in use at the end of the step's gap."}}};

// The outermost operator is the one that the user called: aten::linear, and not aten::empty.
LiveRow OwnerOf(const Trace& trace, EventId event) {
  const Label& label = trace.label(event);
  LiveRow owner{.op = std::string(label.owner),
                .scope = hlo::ParseFrameworkName(label.owner).scope,
                .shape = std::string(label.tensor)};
  for (EventId outer = trace.events.parent[event]; label.owner.empty() && outer != kNone;
       outer = trace.events.parent[outer]) {
    const Label& around = trace.label(outer);
    if (around.role == Role::kOperator) owner.scope = trace.ops[around.op].scope;
    if (around.role == Role::kOperator || around.role == Role::kDispatch || owner.op.empty())
      owner.op = around.name;
  }
  return owner;
}

std::vector<LiveRow> AliveAtPeak(const Trace& trace, const Allocator& allocator,
                                 const Allocation& peak, const AllocatorKey& key) {
  HashMap<uint64_t, const Allocation*> alive;
  for (const Allocation* event : allocator.events) {
    if (event->frees) {
      alive.erase(event->address);
    } else {
      alive[event->address] = event;
    }
    if (event == &peak) break;
  }
  std::map<std::tuple<std::string, std::string, std::string>, LiveRow> by_owner;
  int64_t unexplained = peak.in_use;
  for (const auto& [address, allocation] : alive) {
    const LiveRow owner = OwnerOf(trace, allocation->event);
    LiveRow& row = by_owner.try_emplace({owner.op, owner.scope, owner.shape}, owner).first->second;
    row.key = key;
    ++row.count;
    row.bytes += static_cast<double>(allocation->bytes);
    unexplained = std::max<int64_t>(0, unexplained - allocation->bytes);
  }
  std::vector<LiveRow> rows;
  if (unexplained > 0)
    rows.push_back({key, "(earlier)", "", "", 0, static_cast<double>(unexplained)});
  for (const auto& [owner, row] : by_owner) rows.push_back(row);
  SortLargestFirst(rows, &LiveRow::bytes);
  return rows;
}

struct MemoryUse {
  std::vector<MemoryPlans::Plan> plans;
  TableOf<kAllocators> allocators;
  TableOf<kLive> live;
  TableOf<kUse> use;
  TableOf<kSteps> steps;
  SnapshotTables snapshots;
};

const auto kAt = MillisecondsOption(
    "at", "For a snapshot, list what is alive at this time, such as 35.2, and not at the peak.");

void AddSnapshot(const Trace& trace, const DeviceMemory& memory, std::optional<double> at,
                 MemoryUse& summary) {
  const AllocatorKey key{trace.host, memory.name};
  const auto ms = [](Moment moment) { return static_cast<double>(moment.time) / 1e3; };
  const Moment peak = PeakOf(memory);
  Allocation most{.in_use = Holdings::At(memory, peak.change).total()};
  if (const int64_t reserved = ReservedAt(memory, peak.change);
      reserved >= most.in_use && reserved > 0)
    most.fragmentation = 1 - static_cast<float>(most.in_use) / static_cast<float>(reserved);
  if (memory.failure && memory.failure->device_free)
    most.capacity = ReservedAt(memory, memory.failure->at.change) + *memory.failure->device_free;
  summary.allocators.Append({key, most, ms(peak), 0, std::nullopt, ReservedAt(memory, SIZE_MAX)});
  Holdings holdings(memory);
  for (const Moment moment : SampleHistory(memory)) {
    holdings.MoveTo(moment.change);
    summary.use.Append({key, ms(moment), static_cast<double>(holdings.total()), NAN});
  }
  // Many changes can share a microsecond, so this takes the largest use in it.
  const auto first_from = [&](double time) {
    return static_cast<size_t>(
        std::ranges::partition_point(
            memory.changes,
            [&](const MemoryChange& change) { return static_cast<double>(change.time) < time; }) -
        memory.changes.begin());
  };
  const double time = at.value_or(0) * 1e3;
  summary.snapshots.AddDevice(
      trace, memory,
      at ? PeakOf(memory, first_from(time - 0.5), first_from(time + 0.5)).change : peak.change);
}

class Memory : public Analysis {
 public:
  using Summary = MemoryUse;
  using Analysis::Analysis;

  Summary Summarize(const Trace& trace) const {
    const SelectedSteps selected(trace, steps_);
    Summary summary{MemoryPlans::Of(trace)};
    std::set<ProgramKey> executed;
    for (const Device& device : trace.devices) {
      for (const Execution& execution : device.executions) {
        if (steps_.active() && selected.Has(execution.step))
          executed.insert(KeyOf(trace, execution.program));
      }
    }
    std::erase_if(summary.plans, [&](const auto& plan) {
      return !text_.KeepsAny({plan.program.name}) ||
             (steps_.active() && !executed.contains(plan.program));
    });
    const auto time_of = [&](const Allocation& event) {
      return ToMs(trace.events.start[event.event] - trace.extent.start);
    };
    for (const Allocator& allocator : FindAllocators(trace)) {
      std::vector<const Allocation*> events = allocator.events;
      std::erase_if(events, [&](const Allocation* event) {
        const Picos time = trace.events.start[event->event];
        return !selected.HasHostTime({time, time});
      });
      if (events.empty() || !text_.KeepsAny({allocator.name})) continue;
      const AllocatorKey key{trace.host, allocator.name};
      const Allocation& peak = *std::ranges::max(events, {}, &Allocation::in_use);
      std::vector<StepUse> steps = UseByStep(trace, allocator);
      std::erase_if(steps, [&](const StepUse& use) { return !selected.Has(use.step); });
      summary.allocators.Append(
          {key, peak, time_of(peak), events.back()->lifetime_peak, GrowthPerStep(trace, steps)});
      for (const LiveRow& row : AliveAtPeak(trace, allocator, peak, key)) summary.live.Append(row);
      for (const size_t i : DownsampleByMax(
               events.size(), [&](size_t at) { return static_cast<double>(events[at]->in_use); })) {
        summary.use.Append({key, time_of(*events[i]), static_cast<double>(events[i]->in_use),
                            events[i]->fragmentation});
      }
      const FirstRows first(request_);
      for (const StepUse& use : steps) {
        const Step& step = trace.steps[use.step];
        first.Append(summary.steps, [&] { return StepRow{key, step.kind, step.number, use}; });
      }
    }
    for (size_t i = 0; trace.snapshot && i < trace.snapshot->devices.size(); ++i) {
      const DeviceMemory& memory = trace.snapshot->devices[i];
      if (text_.KeepsAny({memory.name}))
        AddSnapshot(trace, memory, request_.options.Get(kAt), summary);
    }
    return summary;
  }

  void Merge(Summary host) {
    plans_.Merge(std::exchange(host.plans, {}));
    AddUp(merged_, std::move(host));
  }

  void Finish(Result& result) {
    result.tables = plans_.Tables();
    result.caveats.Add(
        "no-memory-plans",
        steps_.Absence("No program's memory plan is in the profile. Plans come with XLA's HLO: "
                       "enable_hlo_proto, or `stepscope record`."),
        result.tables[1].rows() + merged_.snapshots.history.rows() == 0 ? 1 : 0);
    result.caveats.Add(
        "no-allocations",
        steps_.Absence(
            "No allocator's events are in the profile. They need profile_memory=True "
            "in PyTorch, or host_tracer_level 2 in JAX and TensorFlow; JAX on CPU has none."),
        merged_.allocators.rows() == 0 ? 1 : 0);
    result.tables.insert(result.tables.begin() + 1, std::move(merged_.allocators));
    for (Table* table : std::array<Table*, 3>{&merged_.live, &merged_.use, &merged_.steps})
      result.tables.push_back(std::move(*table));
    std::apply([&](auto&... tables) { (result.tables.push_back(std::move(tables)), ...); },
               merged_.snapshots.Tie());
  }

 private:
  MemoryPlans plans_;
  MemoryUse merged_;
};

}  // namespace

Command DeclareMemory() {
  std::vector<const TableSpec*> tables = MemoryPlans::Specs();
  tables.insert(tables.begin() + 1, kAllocators.spec());
  tables.insert(tables.end(), {kLive.spec(), kUse.spec(), kSteps.spec()});
  std::ranges::copy(SnapshotTables::Specs(), std::back_inserter(tables));
  return {
      .name = "memory",
      .summary = "Peak memory and what fills it, by compiled program, allocator and source line.",
      .options = {FilterOption(
                      "Only programs and allocators with this text, in any case, in their name."),
                  kAt},
      .tables = tables,
      .work = Start<Memory>,
      .screen = {.tables = 2,
                 .defaults = {{"top", "30"}},
                 .preferred = {"holders", "allocators", "kinds"}}};
}

}  // namespace stepscope

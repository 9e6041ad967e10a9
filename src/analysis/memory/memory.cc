#include <algorithm>

#include "analysis/analysis.h"
#include "analysis/common/selection.h"
#include "analysis/memory/allocators.h"
#include "analysis/memory/memory_plans.h"
#include "hlo/framework_name.h"
#include "table/schema.h"

namespace stepscope {
namespace {

struct Place {
  std::string host;
  std::string allocator;
};

template <typename Row>
typename Schema<Row>::Fields PlaceFields() {
  return {
      {"host", Unit::kText, [](const Row& r) { return std::string_view(r.place.host); },
       "The file's stem, or its rank."},
      {"allocator", Unit::kText, [](const Row& r) { return std::string_view(r.place.allocator); },
       "Its name or, on a TPU, its device's number."}};
}

std::optional<double> IfKnown(int64_t bytes) {
  return bytes > 0 ? std::optional(static_cast<double>(bytes)) : std::nullopt;
}

struct AllocatorRow {
  Place place;
  Allocation peak;
  double peak_time = 0;
  int64_t lifetime_peak = 0;
  std::optional<double> growth;
};

using Row = const AllocatorRow&;
const Schema<AllocatorRow> kAllocators{
    "allocators",
    "One row for each host and allocator.",
    PlaceFields<AllocatorRow>(),
    {{"peak_bytes", Unit::kBytes, [](Row r) { return static_cast<double>(r.peak.in_use); },
      "The most in use during the capture. PyTorch's CPU allocator counts from the capture's "
      "start."},
     {"capacity_bytes", Unit::kBytes, [](Row r) { return IfKnown(r.peak.capacity); },
      "The most that it can give."},
     {"fragmentation", Unit::kFraction,
      [](Row r) { return static_cast<double>(r.peak.fragmentation); },
      "At the peak. For XLA and TensorFlow, free memory outside the largest free block; for "
      "PyTorch, reserved memory not in use."},
     {"growth_bytes", Unit::kBytes, &AllocatorRow::growth,
      "The median rise of a steady step's least use over the step before. Null under three steps."},
     {"peak_time_ms", Unit::kMs, &AllocatorRow::peak_time, "From the host's first event."},
     {"lifetime_peak_bytes", Unit::kBytes, [](Row r) { return IfKnown(r.lifetime_peak); },
      "The allocator's own record since the job began.", kDetail}}};

struct LiveRow {
  Place place;
  std::string op;
  std::string scope;
  std::string shape;
  int64_t count = 0;
  double bytes = 0;
};

const Schema<LiveRow> kLive{
    "live",
    "What is alive at each allocator's peak, largest first. The rows add up to the peak.",
    PlaceFields<LiveRow>(),
    {{"op", Unit::kText, &LiveRow::op,
      "What asked for it. `(earlier)` is from before the capture, or reserved for programs."},
     {"scope", Unit::kText, &LiveRow::scope, "That op's path in the model."},
     {"shape", Unit::kText, &LiveRow::shape, "Where the allocator records it."},
     {"count", Unit::kInteger,
      [](const LiveRow& r) { return r.count > 0 ? std::optional(r.count) : std::nullopt; },
      "Allocations."},
     {"bytes", Unit::kBytes, &LiveRow::bytes, "Their size."}}};

struct UseRow {
  Place place;
  double time = 0;
  double bytes = 0;
  double fragmentation = 0;
};

const Schema<UseRow> kUse{
    "use",
    "Each allocator's use over time, as the largest of each of at most 500 stretches.",
    PlaceFields<UseRow>(),
    {{"time_ms", Unit::kMs, &UseRow::time, "From the host's first event."},
     {"bytes", Unit::kBytes, &UseRow::bytes, "In use."},
     {"fragmentation", Unit::kFraction, &UseRow::fragmentation, "At that time."}}};

struct StepRow {
  Place place;
  std::string kind;
  int64_t number = 0;
  StepUse use;
};

const Schema<StepRow> kSteps{
    "steps",
    "Each allocator's use in each step and its gap.",
    PlaceFields<StepRow>(),
    {{"kind", Unit::kText, &StepRow::kind, "The step's kind."},
     {"step", Unit::kInteger, &StepRow::number, "Its number."},
     {"peak_bytes", Unit::kBytes, [](const StepRow& r) { return static_cast<double>(r.use.peak); },
      "The most."},
     {"least_bytes", Unit::kBytes,
      [](const StepRow& r) { return static_cast<double>(r.use.least); }, "The least."},
     {"end_bytes", Unit::kBytes, [](const StepRow& r) { return static_cast<double>(r.use.at_end); },
      "At its end."}}};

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
                                 const Allocation& peak, const Place& place) {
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
    row.place = place;
    ++row.count;
    row.bytes += static_cast<double>(allocation->bytes);
    unexplained = std::max<int64_t>(0, unexplained - allocation->bytes);
  }
  std::vector<LiveRow> rows;
  if (unexplained > 0)
    rows.push_back({place, "(earlier)", "", "", 0, static_cast<double>(unexplained)});
  for (const auto& [key, row] : by_owner) rows.push_back(row);
  std::stable_sort(rows.begin(), rows.end(), [](auto& a, auto& b) { return a.bytes > b.bytes; });
  return rows;
}

class Memory {
 public:
  struct Summary {
    std::vector<MemoryPlans::Plan> plans;
    std::vector<AllocatorRow> allocators;
    std::vector<LiveRow> live;
    std::vector<UseRow> use;
    std::vector<StepRow> steps;
  };

  explicit Memory(const Request& request) : filter_(request), text_(request) {}

  Summary Summarize(const Trace& trace) const {
    const SelectedSteps selected(trace, filter_);
    Summary summary{MemoryPlans::Of(trace)};
    std::set<ProgramKey> executed;
    for (const Device& device : trace.devices) {
      for (const Execution& execution : device.executions) {
        if (filter_.active() && selected.Has(execution.step))
          executed.insert(KeyOf(trace, execution.program));
      }
    }
    std::erase_if(summary.plans, [&](const auto& plan) {
      return !text_.KeepsAny({plan.program.name}) ||
             (filter_.active() && !executed.contains(plan.program));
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
      const Place place{trace.host, allocator.name};
      const Allocation& peak = *std::ranges::max(events, {}, &Allocation::in_use);
      std::vector<StepUse> steps = UseByStep(trace, allocator);
      std::erase_if(steps, [&](const StepUse& use) { return !selected.Has(use.step); });
      summary.allocators.push_back(
          {place, peak, time_of(peak), events.back()->lifetime_peak, GrowthPerStep(trace, steps)});
      for (LiveRow& row : AliveAtPeak(trace, allocator, peak, place))
        summary.live.push_back(std::move(row));
      for (const size_t i : PeaksOfStretches(
               events.size(), [&](size_t at) { return static_cast<double>(events[at]->in_use); })) {
        summary.use.push_back({place, time_of(*events[i]), static_cast<double>(events[i]->in_use),
                               events[i]->fragmentation});
      }
      for (const StepUse& use : steps)
        summary.steps.push_back(
            {place, std::string(trace.steps[use.step].kind), trace.steps[use.step].number, use});
    }
    return summary;
  }

  void Merge(Summary host) {
    plans_.Merge(std::move(host.plans));
    for (const AllocatorRow& row : host.allocators) kAllocators.Append(allocators_, row);
    for (const LiveRow& row : host.live) kLive.Append(live_, row);
    for (const UseRow& row : host.use) kUse.Append(use_, row);
    for (const StepRow& row : host.steps) kSteps.Append(steps_, row);
  }

  void Finish(Result& result) {
    result.tables = plans_.Tables();
    result.caveats.Add(
        "no-memory-plans",
        filter_.Absence("No program's memory plan is in the profile. Plans come with XLA's HLO: "
                        "enable_hlo_proto, or `stepscope record`."),
        result.tables[1].rows() == 0 ? 1 : 0);
    result.caveats.Add(
        "no-allocations",
        filter_.Absence("No allocator's events are in the profile. They need profile_memory=True "
                        "in PyTorch, or "
                        "host_tracer_level 2 in JAX and TensorFlow; JAX on CPU has none."),
        allocators_.rows() == 0 ? 1 : 0);
    result.tables.insert(result.tables.begin() + 1, std::move(allocators_));
    for (Table* table : {&live_, &use_, &steps_}) result.tables.push_back(std::move(*table));
  }

 private:
  StepFilter filter_;
  TextFilter text_;
  MemoryPlans plans_;
  Table allocators_{*kAllocators.spec()};
  Table live_{*kLive.spec()};
  Table use_{*kUse.spec()};
  Table steps_{*kSteps.spec()};
};

}  // namespace

Command DeclareMemory() {
  std::vector<const TableSpec*> tables = MemoryPlans::Specs();
  tables.insert(tables.begin() + 1, kAllocators.spec());
  tables.insert(tables.end(), {kLive.spec(), kUse.spec(), kSteps.spec()});
  return {.name = "memory",
          .summary = "Peak memory and what fills it, by compiled program and by allocator.",
          .options = {FilterOption(
              "Only programs and allocators with this text, in any case, in their name.")},
          .tables = tables,
          .work = Start<Memory>,
          .screen = {.tables = 2, .defaults = {{"top", "30"}}}};
}

}  // namespace stepscope

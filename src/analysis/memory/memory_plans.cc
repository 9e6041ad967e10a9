#include "analysis/memory/memory_plans.h"

#include <algorithm>

#include "hlo/buffers.h"
#include "hlo/describe.h"
#include "hlo/framework_name.h"
#include "table/schema.h"

namespace stepscope {
namespace {

using Plan = MemoryPlans::Plan;
using Buffer = MemoryPlans::Buffer;
using Curve = MemoryPlans::Curve;

auto BytesOfKind(std::string_view kind) {
  return [kind](const Plan& plan) {
    double bytes = 0;
    for (const Buffer& buffer : plan.buffers) bytes += buffer.kind == kind ? buffer.bytes : 0;
    return bytes;
  };
}

double Padding(const Plan& plan) {
  double padding = 0;
  for (const Buffer& buffer : plan.buffers) padding += buffer.padding;
  return padding;
}

const Schema<Plan>::Fields kPlanFields{
    {"program", Unit::kText, [](const Plan& p) { return std::string_view(p.program.name); },
     "The program's name."},
    {"program_id", Unit::kText, [](const Plan& p) { return std::string_view(p.program.id); },
     "The program's id on the first host that has it."},
    {"ran", Unit::kFlag, &Plan::ran, "Whether it ran in the capture."},
    {"peak_bytes", Unit::kBytes, &Plan::peak,
     "The most memory in use at once on one device, with arguments, outputs and constants."},
    {"argument_bytes", Unit::kBytes, BytesOfKind("argument"),
     "The part of the peak that holds arguments."},
    {"output_bytes", Unit::kBytes, BytesOfKind("output"),
     "The part of the peak that holds outputs that do not reuse a donated argument."},
    {"temporary_bytes", Unit::kBytes, BytesOfKind("temporary"),
     "The part of the peak that holds intermediate results."},
    {"padding_bytes", Unit::kBytes, Padding, "How much of the peak is padding."},
    {"allocated_bytes", Unit::kBytes, &Plan::allocated,
     "What it asks the allocator for, with the holes between temporary buffers."}};

const Schema<Plan> kPrograms{
    "programs",
    "The compiler's plan for each program in the device's main memory, largest first. Programs "
    "that did not run come last, and only if none of their name did.",
    kPlanFields};
const Schema<Plan> kSpaces{
    "spaces",
    "The compiler's plan for each program in each memory space.",
    kPlanFields,
    {{"space", Unit::kInteger, &Plan::space,
      "XLA's number for the memory space: 0 is main memory, 1 a TPU's VMEM and 5 the host's."}}};

template <typename Item>
struct InPlan {
  const Plan* plan;
  const Item* item;

  const Item& operator*() const { return *item; }
};

template <typename Item>
typename Schema<InPlan<Item>>::Fields KeyFields() {
  using Row = const InPlan<Item>&;
  return {{"program", Unit::kText, [](Row r) { return std::string_view(r.plan->program.name); },
           "Its program."},
          {"program_id", Unit::kText, [](Row r) { return std::string_view(r.plan->program.id); },
           "Tells programs of one name apart.", kDetail},
          {"space", Unit::kInteger, [](Row r) { return r.plan->space; }, "Its memory space."}};
}

const Schema<InPlan<Buffer>> kBuffers{
    "buffers",
    "The buffers that are in use at each plan's peak, largest first. The rows add up to the peak.",
    KeyFields<Buffer>(),
    {{"instruction", Unit::kText, &Buffer::instruction, "The instruction that makes the buffer."},
     {"kind", Unit::kText, &Buffer::kind, "argument, output, constant, thread-local or temporary."},
     {"shape", Unit::kText, &Buffer::shape, "Its type and dimensions."},
     {"bytes", Unit::kBytes, &Buffer::bytes, "The buffer's size, with padding."},
     {"padding_bytes", Unit::kBytes, &Buffer::padding, "The bytes beyond what its shape needs."},
     {"scope", Unit::kText, &Buffer::scope, "Its path in the model, or an argument's name."},
     {"source", Unit::kText, &Buffer::source, "The file and line that made it."}}};

const Schema<InPlan<Curve>> kCurve{
    "curve",
    "Each plan's memory use in program order. It is thinned to at most 500 points, each the "
    "largest of its neighbours.",
    KeyFields<Curve>(),
    {{"position", Unit::kInteger, &Curve::position,
      "The number of allocations and releases so far."},
     {"bytes", Unit::kBytes, &Curve::bytes, "The memory in use at this position."},
     {"instruction", Unit::kText, &Curve::instruction,
      "The instruction that runs at this position."}}};

Buffer Described(const hlo::Module& module, const hlo::Buffer& buffer) {
  Buffer row{
      .kind = buffer.kind, .shape = buffer.shape, .bytes = buffer.bytes, .padding = buffer.padding};
  if (buffer.instruction == nullptr) return row;
  const hlo::Description description = hlo::Describe(module, *buffer.instruction);
  row.instruction = buffer.instruction->name;
  row.scope = buffer.kind == "argument" ? std::string(description.op_name)
                                        : hlo::ParseFrameworkName(description.op_name).scope;
  row.source = description.source;
  return row;
}

void AddPlans(const Program& program, bool ran, std::vector<Plan>& plans) {
  const std::optional<hlo::Module> module = hlo::Module::Parse(program.hlo);
  if (!module) return;
  for (const hlo::MemoryPlan& planned : hlo::PlanMemory(*module)) {
    Plan& plan = plans.emplace_back(
        Plan{KeyOf(program), planned.space, ran, planned.peak, planned.allocated});
    for (const hlo::Buffer& buffer : planned.at_peak)
      plan.buffers.push_back(Described(*module, buffer));
    for (const size_t i : DownsampleByMax(planned.curve.size(),
                                          [&](size_t at) { return planned.curve[at].bytes; })) {
      const auto& [bytes, instruction] = planned.curve[i];
      plan.curve.push_back(
          {static_cast<int64_t>(i), bytes, std::string(instruction ? instruction->name : "")});
    }
  }
}

}  // namespace

std::vector<size_t> DownsampleByMax(size_t count, const std::function<double(size_t)>& value_of) {
  constexpr size_t kMostPoints = 500;
  const size_t length = (count + kMostPoints - 1) / kMostPoints;
  std::vector<size_t> peaks;
  for (size_t i = 0; i < count; ++i) {
    if (i % length == 0) peaks.push_back(i);
    if (value_of(i) > value_of(peaks.back())) peaks.back() = i;
  }
  return peaks;
}

std::vector<const TableSpec*> MemoryPlans::Specs() {
  return {kPrograms.spec(), kSpaces.spec(), kBuffers.spec(), kCurve.spec()};
}

std::vector<Plan> MemoryPlans::Of(const Trace& trace) {
  std::vector<Plan> plans;
  std::set<std::string_view> names;
  for (const Program& program : trace.programs) {
    AddPlans(program, /*ran=*/true, plans);
    names.insert(program.name);
  }
  for (const Program& program : trace.unused_programs) {
    if (!names.contains(program.name)) AddPlans(program, /*ran=*/false, plans);
  }
  return plans;
}

void MemoryPlans::Merge(std::vector<Plan> plans) {
  const auto key = [](const Plan& plan) {
    return std::tuple(plan.program.name, plan.space, plan.peak);
  };
  std::erase_if(plans, [&](const Plan& plan) { return seen_.contains(key(plan)); });
  for (Plan& plan : plans) {
    seen_.insert(key(plan));
    plans_.push_back(std::move(plan));
  }
}

std::vector<Table> MemoryPlans::Tables() {
  std::sort(plans_.begin(), plans_.end(), [](const Plan& a, const Plan& b) {
    return std::tie(b.ran, a.space, b.peak, a.program) <
           std::tie(a.ran, b.space, a.peak, b.program);
  });
  std::vector<Table> tables{Table(*kPrograms.spec()), kSpaces.Fill(plans_), Table(*kBuffers.spec()),
                            Table(*kCurve.spec())};
  for (const Plan& plan : plans_) {
    if (plan.space == 0) kPrograms.Append(tables[0], plan);
    for (const Buffer& buffer : plan.buffers) kBuffers.Append(tables[2], {&plan, &buffer});
    for (const Curve& point : plan.curve) kCurve.Append(tables[3], {&plan, &point});
  }
  return tables;
}

}  // namespace stepscope

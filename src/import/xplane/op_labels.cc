// Makes ops from an event's stats and the embedded HLO.

#include <algorithm>

#include "base/text.h"
#include "hlo/describe.h"
#include "hlo/framework_name.h"
#include "import/common/cuda_graph_ops.h"
#include "import/names/communication.h"
#include "import/xplane/labels.h"

namespace stepscope::xplane {
namespace {

std::string_view FirstKnown(Words texts) {
  for (const std::string_view text : texts) {
    if (!text.empty()) return text;
  }
  return {};
}

// JAX on GPU fills tf_op with a constant.
std::string_view RecordedFrameworkName(const Stats& stats) {
  const std::string_view tf_op = stats.Text(Key::kTfOp);
  return tf_op.empty() || tf_op.starts_with("XlaModule") ? stats.Text(Key::kName) : tf_op;
}

// The cost that a TPU recorded, which is preferred to the one derived from the HLO.
Cost RecordedCost(const Stats& stats, Cost derived, std::string_view category) {
  constexpr int64_t kMainMemory = 1;
  if (!stats.Has(Key::kFlops) && !stats.Has(Key::kBytesAccessed)) return derived;
  // XLA writes -1 for unknown, and zeros for a kernel that states no cost.
  Cost cost{Known(stats.Number(Key::kFlops).value_or(NAN)),
            Known(stats.Number(Key::kBytesAccessed).value_or(NAN)), std::nullopt,
            derived.precision};
  cost.basis = derived.basis;
  // The compiler cannot see into a custom kernel, and records what its author claimed. A claim of
  // no bytes, or one that the HLO has shown to be too small, is not to be believed.
  if (category == "custom-call") {
    if (cost.flops.value_or(0) > 0) cost.basis = Basis::kStated;
    const bool claims_nothing = cost.flops.value_or(0) == 0 && !cost.bytes;
    if (claims_nothing || cost.bytes == 0.0 ||
        (derived.basis == Basis::kStated && !derived.flops)) {
      if (!derived.flops) derived.basis = cost.basis;
      return derived;
    }
    cost.basis = Basis::kStated;
  }
  if (cost.precision == Precision::kNoProduct && Contains(category, "convolution"))
    cost.precision = Precision::k16Bit;
  if (stats.Has(Key::kMemoryBreakdown)) cost.main_memory_bytes = 0;
  for (const hlo::Message access :
       hlo::Message{stats.Text(Key::kMemoryBreakdown)}.All(kOnlyField)) {
    if (access.Integer(MemoryAccess::kSpace) == kMainMemory)
      *cost.main_memory_bytes += static_cast<double>(access.Integer(MemoryAccess::kBytes));
  }
  return cost;
}

// The op's line in the user's code. The recorded line is the innermost frame, which often lies in a
// library of layers.
std::string_view UsersSource(const Stats& stats, std::string_view from_hlo) {
  const std::string_view recorded = stats.Text(Key::kSource);
  if (!recorded.empty() && !hlo::IsFrameworkFile(recorded)) return recorded;
  if (!from_hlo.empty() && !hlo::IsFrameworkFile(from_hlo)) return from_hlo;
  // Each frame is "file:line:column". Versions differ in which end is the innermost.
  std::vector<std::string_view> frames = Split(stats.Text(Key::kSourceStack), '\n');
  if (!frames.empty() && !frames[0].starts_with(recorded)) std::ranges::reverse(frames);
  for (const std::string_view frame : frames) {
    if (hlo::IsFrameworkFile(frame)) continue;
    const std::string_view line = frame.substr(0, frame.rfind(':'));
    return ParseNumber<int>(AfterLast(line, ":")) ? line : frame;
  }
  return FirstKnown({recorded, from_hlo});
}

}  // namespace

XlaOp AddXlaOp(std::string_view name, const Described& event) {
  const auto& [metadata, stats, programs, builder] = event;
  ProgramName program_name = ParseProgramName(stats.Text(Key::kHloModule));
  if (stats.Has(Key::kProgramId)) program_name.id = stats.Integer(Key::kProgramId);
  const auto [program, module] = programs.Find(program_name);
  const hlo::Instruction* instruction = module ? module->Find(name) : nullptr;
  const hlo::Description hlo = instruction ? Describe(*module, *instruction) : hlo::Description();
  const std::string_view recorded_name = RecordedFrameworkName(stats);
  const hlo::FrameworkName framework =
      hlo::ParseFrameworkName(FirstKnown({hlo.op_name, recorded_name}));

  Op op{
      .program = program,
      .name = name,
      .category = FirstKnown({stats.Text(Key::kHloCategory), hlo.category}),
      .scope = framework.scope,
      .source = UsersSource(stats, hlo.source),
      .framework_op = framework.name,
      .framework_type = FirstKnown({framework.type, hlo.op_type}),
      .expression = Contains(metadata.name, " = ") ? metadata.name : "",
      .caller = hlo.caller,
      .operands = hlo.operands,
      .reformat = hlo.reformat,
  };
  op.cost = RecordedCost(stats, hlo.cost, op.category);
  // Without HLO, a TPU's category still tells which ops only rearrange data.
  if (!instruction && op.category == "data formatting")
    op.reformat = name.starts_with("reshape") ? Reformat::kReshape : Reformat::kLayoutCopy;
  if (instruction) {
    op.in_loop = hlo.in_loop;
  } else if (Contains(recorded_name, "/while/")) {
    op.in_loop = true;
  }
  if (op.category.empty() && module && IsCommandBuffer(name)) op.category = kCommandBufferCategory;
  if (op.category.empty()) {
    builder.AddCaveat("hlo-missing",
                      "Some ops have no HLO in the profile, so they lack a category and may lack "
                      "a scope and source line. Capture with enable_hlo_proto on.");
  }

  Activity activity = hlo::ActivityOf(op.category);
  if ((activity == Activity::kCompute && instruction) || hlo.fuses_collective)
    activity = hlo.activity;
  builder.AddCaveat("collectives-fused", hlo::kFusedCollectiveMessage,
                    hlo.fuses_collective ? 1 : 0);
  if (activity == Activity::kCompute && !instruction && !Contains(op.category, "convolution")) {
    activity = hlo::ActivityOf(name);
  }
  Label label{metadata.name, Role::kOp, activity, builder.AddOp(op)};
  label.collective = CollectiveOf(hlo);
  if (stats.Has(Key::kCrossSliceGroups)) {
    // Either pairs of devices, or groups of them.
    const hlo::Message groups{stats.Text(Key::kCrossSliceGroups)};
    const size_t size =
        groups.Has(DcnCollectiveInfo::kOneToOneGroups)
            ? 2
            : groups.Child(DcnCollectiveInfo::kEndpointGroups).All(kOnlyField).size();
    if (size > 0) label.collective.group_size = size;
  }
  return {label, hlo::IsGeneratedFusion(hlo.category)};
}

OpId AddFrameworkOp(std::string_view text, TraceBuilder& builder) {
  const hlo::FrameworkName framework = hlo::ParseFrameworkName(text);
  return builder.AddOp({.name = framework.name,
                        .category = framework.type,
                        .scope = framework.scope,
                        .framework_op = framework.name,
                        .framework_type = framework.type});
}

}  // namespace stepscope::xplane

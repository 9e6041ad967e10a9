// Makes the labels of events on GPU and TPU planes.

#include "base/text.h"
#include "import/names/communication.h"
#include "import/xplane/labels.h"

namespace stepscope::xplane {
namespace {

std::array<uint32_t, 3> ParseTriple(std::string_view text) {
  std::array<uint32_t, 3> triple{};
  const std::vector<std::string_view> parts = Split(text, ',');
  for (size_t i = 0; i < std::min(parts.size(), triple.size()); ++i) {
    triple[i] = ParseNumber<uint32_t>(parts[i]).value_or(0);
  }
  return triple;
}

// "regs:32 static_shared:0 dynamic_shared:0 grid:4,1,1 block:256,1,1 occ_pct:50"
LaunchShape ParseLaunchShape(const Stats& stats) {
  constexpr uint32_t kMostRegisters = 1024;
  LaunchShape shape;
  bool garbage = false;
  std::optional<double> percent = stats.Number(Key::kOccupancy);
  std::string details(stats.Text(Key::kKernelDetails));
  std::replace(details.begin(), details.end(), '\n', ' ');
  for (const std::string_view pair : Split(details, ' ')) {
    const std::string_view key = Before(pair, ":");
    const std::string_view value = AfterLast(pair, ":");
    const std::optional<uint32_t> number = ParseNumber<uint32_t>(value);
    if (key == "grid") shape.grid = ParseTriple(value);
    if (key == "block") shape.block = ParseTriple(value);
    if (key == "occ_pct" && percent.value_or(0) == 0) percent = ParseNumber<double>(value);
    if (IsAnyOf(key, {"regs", "registers_per_thread"})) {
      garbage = !number || *number > kMostRegisters;
      if (!garbage && number > 0U) shape.registers = number;
    }
    if (IsAnyOf(key, {"static_shared", "dynamic_shared", "shm", "group_mem"}) && number) {
      shape.shared_bytes = shape.shared_bytes.value_or(0) + *number;
    }
  }
  // Old ROCm tracers leave both fields uninitialized. Zero occupancy means "not computed".
  if (garbage) shape.shared_bytes.reset();
  if (percent && *percent > 0 && *percent <= 100) shape.occupancy = *percent / 100;
  return shape;
}

Label GpuLabel(const Described& event) {
  const Stats& stats = event.stats;
  Label label{.name = event.metadata.name};
  if (stats.Has(Key::kNotWork)) return label;
  const bool transfer =
      !stats.Has(Key::kKernelDetails) &&
      (stats.Has(Key::kCopyDetails) || StartsWithAny(label.name, {"Memcpy", "Memset"}));
  label.role = transfer ? Role::kTransfer : Role::kKernel;
  const KernelClass by_name = ClassifyKernel(label.name);
  label.activity = transfer ? Activity::kCopy : by_name.activity;
  label.shape = ParseLaunchShape(stats);

  std::string_view framework_op = stats.Text(Key::kTfOp);
  if (framework_op.empty()) framework_op = stats.Text(Key::kLevel0);
  if (const std::string_view hlo_op = stats.Text(Key::kHloOp); !hlo_op.empty()) {
    const auto [xla, generated] = AddXlaOp(AfterLast(hlo_op, "::"), event);
    label.op = xla.op;
    label.collective = xla.collective;
    if (xla.activity == Activity::kCommunication) {
      label.activity = xla.activity;
    } else if (generated && !by_name.certain && !transfer) {
      label.activity = Activity::kCompute;
    }
  } else if (!framework_op.empty() && !framework_op.starts_with("XlaModule")) {
    label.op = AddFrameworkOp(framework_op, event.builder);
  } else if (label.activity != Activity::kCopy) {
    label.op = event.builder.AddOp({.name = label.name, .category = "kernel"});
  }
  return label;
}

// The metadata's name is the whole HLO line: "%fusion.1 = f32[8] fusion(...)".
std::string_view TpuOpName(const EventMetadata& metadata) {
  if (!Contains(metadata.name, " = ")) {
    return metadata.display_name.empty() ? metadata.name : metadata.display_name;
  }
  std::string_view name = Before(metadata.name, " = ");
  ConsumePrefix(name, "ROOT ");
  ConsumePrefix(name, "%");
  return name;
}

}  // namespace

Label DeviceLabel(LineKind line, const Described& event) {
  const std::string_view name = event.metadata.name;
  const bool holds_work = line == LineKind::kGpuStream || line == LineKind::kTpuOps;
  if (holds_work && name.empty() && event.metadata.display_name.empty()) {
    return {.role = Role::kOp, .activity = Activity::kUnknown};
  }
  if (line == LineKind::kGpuStream) return GpuLabel(event);
  if ((line == LineKind::kTpuOps && name != "IDLE") || line == LineKind::kTpuAsyncOps) {
    const std::string_view op_name = TpuOpName(event.metadata);
    Label label = AddXlaOp(op_name, event).label;
    label.name = op_name;
    if (line == LineKind::kTpuAsyncOps || event.stats.IntegerOr(Key::kAsync, 0) != 0)
      label.role = Role::kInFlight;
    return label;
  }
  if (line == LineKind::kTpuPrograms) {
    ProgramName program = ParseProgramName(name);
    if (!program.id) program.id = event.stats.Integer(Key::kProgramId);
    const ProgramId id = event.programs.Find(program).program;
    return {.name = name, .role = Role::kProgramExecution, .program = id};
  }
  if (line == LineKind::kSteps) {
    const std::string_view step_name = event.stats.Text(Key::kStepName);
    return {.name = name,
            .role = Role::kStep,
            .subject = ParseStepName(step_name.empty() ? name : step_name).kind};
  }
  if (name == "barrier-cores") {
    return {.name = name,
            .role = Role::kBarrier,
            .activity = Activity::kCommunication,
            .collective = {.kind = "barrier"}};
  }
  return {.name = name};
}

}  // namespace stepscope::xplane

#include "hlo/describe.h"

#include <algorithm>
#include <set>

#include "base/text.h"
#include "hlo/cost.h"
#include "hlo/products.h"
#include "hlo/reformat.h"

namespace stepscope::hlo {
namespace {

bool IsMatrixProduct(const Instruction* instruction) {
  return instruction->opcode != "custom-call" && IsProduct(*instruction);
}

bool Communicates(const Instruction* instruction) { return instruction->is_collective; }

bool ComputesProduct(const Instruction* instruction) {
  return IsMatrixProduct(instruction) || instruction->custom_call_target().starts_with("__cublas");
}

bool IsAsyncPart(const Instruction& instruction) {
  return instruction.opcode.starts_with("async-");
}

// An async-done or async-update need not name its computation, but its first operand leads to the
// async-start that does.
const Instruction& StartOf(const Module& module, const Instruction& instruction) {
  constexpr int kLongestChain = 64;
  const Instruction* part = &instruction;
  for (int i = 0; i < kLongestChain && IsAsyncPart(*part) && part->called.empty(); ++i) {
    const Instruction* operand = module.Operand(*part, 0);
    if (operand == nullptr) break;
    part = operand;
  }
  return IsAsyncPart(*part) ? *part : instruction;
}

// The instructions that an asynchronous instruction runs or waits for. A collective that is
// offloaded to a SparseCore lies in a call or custom call inside the asynchronous computation.
std::vector<const Instruction*> Held(const Module& module, const Instruction& instruction) {
  std::vector<const Instruction*> held = module.Wrapped(StartOf(module, instruction));
  std::set<const Computation*> visited;
  for (size_t next = 0; next < held.size(); ++next) {
    if (!IsAnyOf(held[next]->opcode, {"call", "custom-call", "fusion"})) continue;
    const Computation* called = module.Called(*held[next], 0);
    if (called == nullptr || !visited.insert(called).second) continue;
    for (const Instruction& inner : module.Body(*called)) held.push_back(&inner);
  }
  return held;
}

// Whether a wrapper runs a collective that does not appear inside it. XLA names such a wrapper
// after the collective that it replaced.
bool IsOpaqueCollective(const Instruction& instruction,
                        const std::vector<const Instruction*>& held) {
  return (IsAsyncPart(instruction) && ActivityOf(instruction.name) == Activity::kCommunication) ||
         std::ranges::any_of(held, [](const Instruction* inner) {
           return inner->opcode == "custom-call" &&
                  inner->custom_call_target().starts_with("AsyncCollective");
         });
}

// The number of devices in a collective's group. XLA has stored groups as lists, as a formula, and
// as axes of a mesh.
std::optional<uint32_t> GroupSize(const Instruction& collective) {
  const std::vector<Message> listed = collective.listed_groups();
  double size = listed.empty() ? 0 : static_cast<double>(listed[0].Integers(kOnlyField).size());
  if (size == 0) size = static_cast<double>(collective.iota_groups().Integer(IotaGroups::kSize));
  if (collective.message.Has(InstructionProto::kMeshGroups)) {
    // The product of the chosen axes of a mesh, or of parts of them.
    const Message groups = collective.message.Child(InstructionProto::kMeshGroups);
    const std::vector<Message> axes = groups.Child(MeshGroups::kMesh).All(kOnlyField);
    size = 1;
    for (const Message axis : groups.All(MeshGroups::kAxes)) {
      const auto index = static_cast<size_t>(axis.Integer(AxisRef::kIndex));
      const Message sized = axis.Has(AxisRef::kSubAxis) || index >= axes.size()
                                ? axis.Child(AxisRef::kSubAxis)
                                : axes[index];
      size *= static_cast<double>(sized.Integer(MeshAxis::kSize));
    }
  }
  return size >= 1 && size < UINT32_MAX ? std::optional(static_cast<uint32_t>(size)) : std::nullopt;
}

// The message is one device's share: what it gives to an all-gather, or gets from a reduce-scatter.
Collective CollectiveOf(const Module& module, const Instruction& instruction) {
  Collective collective{.group_size = GroupSize(instruction)};
  if (instruction.opcode.ends_with("-done")) return collective;
  if (!instruction.operands.empty())
    collective.message_bytes = Known(OperandBytes(module, instruction));
  if (instruction.opcode.starts_with("collective-permute")) collective.group_size = 2;
  if (instruction.opcode.starts_with("reduce-scatter") && collective.message_bytes) {
    collective.message_bytes =
        collective.group_size ? std::optional(*collective.message_bytes / *collective.group_size)
                              : std::nullopt;
  }
  return collective;
}

// Whether an instruction only hands on another's result, and so has no event of its own.
bool Forwards(const Instruction& instruction) {
  return IsAnyOf(instruction.opcode, {"bitcast", "tuple", "get-tuple-element", "opt-barrier",
                                      "add-dependency", "async-update"}) ||
         instruction.opcode.ends_with("-done");
}

bool RunsCollective(const Module& module, const Instruction& instruction) {
  return Communicates(&instruction) ||
         (IsAsyncPart(instruction) && std::ranges::any_of(Held(module, instruction), Communicates));
}

std::string OperandsAroundCollectives(const Module& module, const Instruction& instruction,
                                      bool communicates) {
  constexpr size_t kMostVisited = 64;  // A tuple of all parameters would otherwise cost each user.
  std::string names;
  std::vector<const Instruction*> visited{&instruction};
  for (size_t next = 0; next < visited.size(); ++next) {
    const Instruction& at = *visited[next];
    if (next > 0 && !Forwards(at)) {
      const bool executes = !IsAnyOf(at.opcode, {"parameter", "constant"});
      if (communicates ? executes : RunsCollective(module, at))
        (names += names.empty() ? "" : " ") += at.name;
      continue;
    }
    for (size_t i = 0; i < at.operands.size() && visited.size() < kMostVisited; ++i) {
      const Instruction* operand = module.Operand(at, i);
      if (operand != nullptr && std::ranges::count(visited, operand) == 0)
        visited.push_back(operand);
    }
  }
  return names;
}

std::string FusionCategory(std::string_view kind) {
  ConsumePrefix(kind, "k");
  return kind.empty() ? "fusion" : Lowercase(kind) + " fusion";
}

}  // namespace

Description Describe(const Module& module, const Instruction& instruction) {
  Description description{.category = std::string(instruction.opcode),
                          .in_loop = module.InLoop(instruction),
                          .activity = ActivityOf(instruction.opcode)};
  if (const Instruction* caller = module.Caller(instruction)) description.caller = caller->name;

  const std::vector<const Instruction*> wrapped = module.Wrapped(instruction);
  const auto product = std::ranges::find_if(wrapped, IsMatrixProduct);
  const std::vector<const Instruction*> held =
      IsAsyncPart(instruction) ? Held(module, instruction) : wrapped;
  const auto collective = std::ranges::find_if(held, Communicates);
  const bool holds_collective = collective != held.end() || IsOpaqueCollective(instruction, held);
  description.fuses_collective = holds_collective && std::ranges::any_of(held, ComputesProduct);
  if (holds_collective && !description.fuses_collective) {
    description.activity = Activity::kCommunication;
    description.collective_op = instruction.name;
    if (collective != held.end()) {
      description.category = description.collective_op = (*collective)->opcode;
      description.collective = CollectiveOf(module, **collective);
    }
    // The done op only waits for the transfer, so its duration must not be used for a bandwidth.
    if (IsAsyncPart(instruction) && instruction.opcode != "async-start")
      description.collective.message_bytes.reset();
  } else if (Communicates(&instruction)) {
    description.collective_op = instruction.opcode;
    description.collective = CollectiveOf(module, instruction);
  } else if (product != wrapped.end()) {
    description.category = std::string((*product)->opcode) + " fusion";
  } else if (instruction.opcode == "fusion") {
    description.category = FusionCategory(instruction.fusion_kind());
  }

  // A fusion may have no framework name of its own. It then takes that of its matrix product, or of
  // the last named instruction inside it.
  const Instruction* named = &instruction;
  if (named->op_name().empty() && product != wrapped.end()) named = *product;
  for (size_t i = wrapped.size(); i > 0 && named->op_name().empty(); --i) named = wrapped[i - 1];
  if (named->op_name().empty()) named = &instruction;
  description.op_name = named->op_name();
  description.op_type = named->op_type();
  description.source = module.Source(*named);
  description.cost = CostOf(module, instruction);
  description.reformat = ReformatOf(module, instruction, wrapped);
  if (module.has_collectives()) {
    description.operands = OperandsAroundCollectives(
        module, instruction, description.activity == Activity::kCommunication);
  }
  return description;
}

Activity ActivityOf(std::string_view kind) {
  std::string name(Before(kind, "."));
  std::replace(name.begin(), name.end(), '_', '-');
  if (ContainsAny(name, {"all-reduce", "all-gather", "all-to-all", "reduce-scatter", "collective-",
                         "cross-replica-sum", "barrier-cores", "host send", "host recv"}) ||
      IsAnyOf(name, {"send", "recv", "send-done", "recv-done", "psum", "ppermute"})) {
    return Activity::kCommunication;
  }
  if (Contains(name, "infeed")) return Activity::kInput;
  if (IsAnyOf(name, {"copy", "copy-start", "copy-done", "outfeed"})) return Activity::kCopy;
  return Activity::kCompute;
}

bool IsControlFlow(std::string_view name) {
  return IsAnyOf(Before(name, "."), {"while", "call", "conditional", "cond"});
}

bool IsGeneratedFusion(std::string_view category) {
  return IsAnyOf(category, {"loop fusion", "input fusion"});
}

}  // namespace stepscope::hlo

#include "hlo/reformat.h"

#include <algorithm>

#include "base/text.h"

namespace stepscope::hlo {
namespace {

// A copy that keeps the order of dimensions only gives a value a buffer of its own.
bool ChangesLayout(const Module& module, const Instruction& copy) {
  const auto order = [](const Shape& shape) {
    return Message{shape.layout}.Integers(LayoutProto::kMinorToMajor);
  };
  const Shape from = module.OperandShape(copy, 0);
  return from.type != 0 && order(from) != order(copy.shape());
}

// Empty if the instruction computes something.
std::optional<Reformat> OwnReformat(const Module& module, const Instruction& instruction) {
  const std::string_view opcode = instruction.opcode;
  if (opcode == "parameter" || opcode == "bitcast" || opcode == "tuple") return Reformat::kNone;
  if (opcode == "convert") return Reformat::kCast;
  if (opcode == "reshape") return Reformat::kReshape;
  if (opcode == "transpose") return Reformat::kLayoutCopy;
  if (opcode != "copy") return std::nullopt;
  return ChangesLayout(module, instruction) ? Reformat::kLayoutCopy : Reformat::kNone;
}

Reformat PlainReformat(const Module& module, const Instruction& instruction,
                       const std::vector<const Instruction*>& wrapped) {
  if (instruction.opcode != "fusion")
    return OwnReformat(module, instruction).value_or(Reformat::kNone);
  Reformat all = Reformat::kNone;
  for (const Instruction* inner : wrapped) {
    const std::optional<Reformat> own = OwnReformat(module, *inner);
    if (!own) return Reformat::kNone;
    all = std::max(all, *own);
  }
  return all;
}

bool Casts(const Module& module, const Instruction& instruction, Words from, Words to) {
  return IsAnyOf(module.OperandShape(instruction, 0).TypeName(), from) &&
         IsAnyOf(instruction.shape().TypeName(), to) &&
         PlainReformat(module, instruction, module.Wrapped(instruction)) == Reformat::kCast;
}

// Whether one of the few ops that lead up to a cast widens a 16-bit value.
bool FollowsWidening(const Module& module, const Instruction& cast) {
  constexpr size_t kMostVisited = 16;
  std::vector<const Instruction*> visited{&cast};
  for (size_t next = 0; next < visited.size(); ++next) {
    const Instruction& at = *visited[next];
    if (Casts(module, at, {"bf16", "f16"}, {"f32"})) return true;
    for (size_t i = 0; i < at.operands.size() && visited.size() < kMostVisited; ++i) {
      if (const Instruction* operand = module.Operand(at, i)) visited.push_back(operand);
    }
  }
  return false;
}

}  // namespace

Reformat ReformatOf(const Module& module, const Instruction& instruction,
                    const std::vector<const Instruction*>& wrapped) {
  const Reformat reformat = PlainReformat(module, instruction, wrapped);
  const bool returns = reformat == Reformat::kCast &&
                       Casts(module, instruction, {"f32"}, {"bf16", "f16"}) &&
                       FollowsWidening(module, instruction);
  return returns ? Reformat::kRoundTrip : reformat;
}

}  // namespace stepscope::hlo

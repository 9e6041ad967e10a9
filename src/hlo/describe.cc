#include "hlo/describe.h"

#include <algorithm>

#include "base/text.h"

namespace stepscope::hlo {
namespace {

bool IsMatrixProduct(const Instruction* instruction) {
  return IsAnyOf(instruction->opcode, {"dot", "convolution", "ragged-dot", "scaled-dot"});
}

bool Communicates(const Instruction* instruction) {
  return ActivityOf(instruction->opcode) == Activity::kCommunication;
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
  const auto product = std::find_if(wrapped.begin(), wrapped.end(), IsMatrixProduct);
  const auto collective = std::find_if(wrapped.begin(), wrapped.end(), Communicates);
  if (collective != wrapped.end()) {
    description.category = (*collective)->opcode;
    description.activity = Activity::kCommunication;
  } else if (product != wrapped.end()) {
    description.category = std::string((*product)->opcode) + " fusion";
  } else if (instruction.opcode == "fusion") {
    description.category = FusionCategory(instruction.fusion_kind);
  }

  // A wrapper made by the compiler may have no name of its own; its result comes last inside.
  const Instruction* named = &instruction;
  if (named->op_name.empty() && product != wrapped.end()) named = *product;
  for (size_t i = wrapped.size(); i > 0 && named->op_name.empty(); --i) named = wrapped[i - 1];
  if (named->op_name.empty()) named = &instruction;
  description.op_name = named->op_name;
  description.op_type = named->op_type;
  description.source = module.Source(*named);
  return description;
}

Activity ActivityOf(std::string_view kind) {
  std::string name(Before(kind, "."));
  std::replace(name.begin(), name.end(), '_', '-');
  if (ContainsAny(name, {"all-reduce", "all-gather", "all-to-all", "reduce-scatter", "collective-",
                         "cross-replica-sum", "host send", "host recv"}) ||
      IsAnyOf(name, {"send", "recv", "send-done", "recv-done", "psum", "ppermute"})) {
    return Activity::kCommunication;
  }
  if (Contains(name, "infeed")) return Activity::kInput;
  if (IsAnyOf(name, {"copy", "copy-start", "copy-done", "outfeed"})) return Activity::kCopy;
  return Activity::kCompute;
}

}  // namespace stepscope::hlo

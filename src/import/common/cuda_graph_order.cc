#include "import/common/cuda_graph_order.h"

#include <algorithm>

#include "base/text.h"
#include "hlo/describe.h"
#include "import/names/communication.h"

namespace stepscope {
namespace {

// The kind of a kernel or an instruction for which XLA generated no code.
enum class Source : uint8_t { kNothing, kCopy, kFill, kProduct, kProductTail, kOtherLibrary };

Source SourceOfKernel(std::string_view kernel) {
  const std::string name = Lowercase(kernel);
  if (name.starts_with("memset")) return Source::kFill;
  if (KernelActivity(kernel) == Activity::kCopy) return Source::kCopy;
  // A collective has a stream of its own, and no set place among the others.
  if (KernelActivity(kernel) == Activity::kCommunication) return Source::kNothing;
  if (Contains(name, "cudnn")) return Source::kOtherLibrary;
  if (ContainsAny(name, {"splitkreduce", "cublaslt::"})) return Source::kProductTail;
  return ContainsAny(name, {"nvjet", "gemm", "gemv", "cijk_"}) ? Source::kProduct
                                                               : Source::kOtherLibrary;
}

Source SourceOfInstruction(const hlo::Module& module, const hlo::Instruction& instruction) {
  if (instruction.opcode == "copy") return Source::kCopy;
  std::string_view target = instruction.custom_call_target();
  if (IsAnyOf(instruction.opcode, {"fusion", "async-start"})) {
    // A fusion that launches nothing of its own wraps a library's call, or is a plain copy.
    for (const hlo::Instruction* inner : module.Wrapped(instruction)) {
      if (hlo::ActivityOf(inner->opcode) == Activity::kCommunication) return Source::kNothing;
      if (inner->opcode == "custom-call") target = inner->custom_call_target();
    }
    if (Contains(module.BackendConfig(instruction), "__cudnn")) return Source::kOtherLibrary;
    if (target.empty()) return Source::kCopy;
  }
  if (target.empty() || target == "AllocateBuffer") return Source::kNothing;
  return target.starts_with("__cublas") ? Source::kProduct : Source::kOtherLibrary;
}

// A key that is equal for instructions that may share a generated kernel.
uint64_t KernelKey(const hlo::Module& module, const hlo::Instruction& instruction) {
  if (instruction.opcode == "async-start") {
    const hlo::Computation* wrapped = module.Called(instruction, 0);
    const hlo::Instruction* root = wrapped ? module.Root(*wrapped) : nullptr;
    if (root != nullptr && root->opcode == "fusion") return KernelKey(module, *root);
  }
  const hlo::Computation* body = module.Called(instruction, 0);
  return HashOf(instruction.opcode, instruction.fusion_kind(), instruction.shape_proto,
                instruction.operands.size(), body ? body->end - body->first : 0);
}

struct Anchor {
  size_t kernel;
  uint64_t kernel_key;
  // The position in the schedule of the instruction that this generated kernel runs.
  size_t position = 0;
};

// The kernels of one call, or the calls whose kernels cannot be told apart.
struct Group {
  Source source;
  std::vector<size_t> members;
};

// The copies and the library calls between two anchors, each in order.
struct Stretch {
  std::vector<Group> copies;
  std::vector<Group> calls;

  void Add(Source source, size_t member) {
    if (source == Source::kNothing) return;
    if (source == Source::kFill) return fills_.push_back(member);
    if (source == Source::kCopy) return copies.push_back({source, {member}});
    const bool continues =
        !calls.empty() && (source == Source::kProductTail ||
                           (source == Source::kOtherLibrary && calls.back().source == source));
    if (!continues) calls.push_back({source, {}});
    // A library clears its workspace first.
    for (const size_t fill : std::exchange(fills_, {})) calls.back().members.push_back(fill);
    calls.back().members.push_back(member);
  }

 private:
  std::vector<size_t> fills_;
};

enum class Side : uint8_t { kBeforeAll, kBetween, kAfterAll };

// Matches kernels to instructions between two anchors. Before the first anchor and after the last,
// the schedule may hold more instructions than the graph does.
void Pair(std::span<const Group> kernels, std::span<const Group> instructions, Side side,
          std::span<const hlo::Instruction* const> schedule,
          std::vector<const hlo::Instruction*>& placed) {
  if (kernels.size() > instructions.size()) return;
  if (side == Side::kBeforeAll) instructions = instructions.last(kernels.size());
  if (side == Side::kAfterAll) instructions = instructions.first(kernels.size());
  if (!std::ranges::equal(kernels, instructions, {}, &Group::source, &Group::source)) return;
  for (size_t i = 0; i < kernels.size(); ++i) {
    const std::vector<size_t>& candidates = instructions[i].members;
    if (candidates.size() > 1) continue;
    for (const size_t kernel : kernels[i].members) placed[kernel] = schedule[candidates[0]];
  }
}

}  // namespace

GraphOrder::GraphOrder(const hlo::Module& module) : module_(module), schedule_(module.Schedule()) {
  kernel_keys_.reserve(schedule_.size());
  for (const hlo::Instruction* instruction : schedule_)
    kernel_keys_.push_back(instruction ? KernelKey(module, *instruction) : 0);
  taken_.resize(schedule_.size());
}

std::vector<const hlo::Instruction*> GraphOrder::Place(std::span<const std::string_view> kernels) {
  std::vector<Anchor> anchors;
  HashSet<uint64_t> generated;
  for (size_t i = 0; i < kernels.size(); ++i) {
    if (const hlo::Instruction* named = module_.FindByKernel(kernels[i])) {
      anchors.push_back({i, KernelKey(module_, *named)});
      generated.insert(anchors.back().kernel_key);
    }
  }
  const auto is_free = [&](size_t at) { return schedule_[at] != nullptr && !taken_[at]; };
  const auto is_between = [&](size_t at) {
    return is_free(at) && !generated.contains(kernel_keys_[at]);
  };
  // Real graphs fit at the first or second try. This bounds the search in a damaged profile.
  size_t budget = 64 * schedule_.size();
  const auto fits_from = [&](size_t at) {
    for (Anchor& anchor : anchors) {
      for (; is_between(at) && budget > 0; ++at) --budget;
      if (!is_free(at) || kernel_keys_[at] != anchor.kernel_key || budget == 0) return false;
      anchor.position = at++;
      --budget;
    }
    return true;
  };
  size_t start = anchors.empty() ? schedule_.size() : 0;
  while (start < schedule_.size() &&
         (kernel_keys_[start] != anchors[0].kernel_key || !fits_from(start)))
    ++start;
  if (start == schedule_.size()) return {};

  std::vector<const hlo::Instruction*> placed(kernels.size());
  while (start > 0 && is_between(start - 1)) --start;
  for (size_t i = 0; i <= anchors.size(); ++i) {
    Stretch launched;
    const size_t end = i < anchors.size() ? anchors[i].kernel : kernels.size();
    for (size_t kernel = i == 0 ? 0 : anchors[i - 1].kernel + 1; kernel < end; ++kernel)
      launched.Add(SourceOfKernel(kernels[kernel]), kernel);
    Stretch scheduled;
    for (size_t at = i == 0 ? start : anchors[i - 1].position + 1; is_between(at); ++at)
      scheduled.Add(SourceOfInstruction(module_, *schedule_[at]), at);
    const Side inner = i < anchors.size() ? Side::kBetween : Side::kAfterAll;
    Pair(launched.copies, scheduled.copies, i == 0 ? Side::kBeforeAll : inner, schedule_, placed);
    Pair(launched.calls, scheduled.calls, i == 0 ? Side::kBeforeAll : inner, schedule_, placed);
  }
  for (const Anchor& anchor : anchors) placed[anchor.kernel] = schedule_[anchor.position];
  for (size_t at = anchors.front().position; at <= anchors.back().position; ++at) taken_[at] = true;
  return placed;
}

}  // namespace stepscope

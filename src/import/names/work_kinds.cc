#include "import/names/work_kinds.h"

#include <algorithm>

#include "base/text.h"

namespace stepscope {
namespace {

WorkKind KindOfScope(std::string_view scope) {
  const std::string lower = Lowercase(scope);
  // Lightning runs the whole step inside Optimizer.step, so only what follows that counts.
  const std::string_view last = AfterLast(lower, "/");
  const bool updates =
      last.starts_with("optimizer.") ||
      (!Contains(lower, "optimizer.step") &&
       ContainsAny(lower, {"optimizer", "adam", "adafactor", "apply_gradient", "apply_updates"}));
  return updates ? WorkKind::kOptimizer : WorkKind::kOther;
}

// Takes the name of an operator or a kernel, or an op's category.
WorkKind KindOfName(std::string_view name) {
  const std::string lower = Lowercase(name);
  // Inductor names a pointwise or reducing kernel after its neighbours too.
  if (StartsWithAny(lower, {"triton_poi", "triton_red", "triton_per"}))
    return WorkKind::kElementwise;
  if (ContainsAny(lower, {"adam", "fused_sgd", "resourceapply"})) return WorkKind::kOptimizer;
  if (ContainsAny(lower, {"attention", "attn", "flash", "fmha", "sdpa"}))
    return WorkKind::kAttention;
  if (lower == "dot" || ContainsAny(lower, {"gemm", "gemv", "matmul", "einsum", "cijk_", "nvjet",
                                            "dot fusion", "convolution", "conv2d", "conv3d",
                                            "cudnn-conv", "fprop", "dgrad", "wgrad"}))
    return WorkKind::kProduct;
  const bool simple = ContainsAny(
      lower, {"elementwise", "loop fusion", "input fusion", "loop_", "reduce", "norm", "softmax",
              "silu", "gelu", "relu", "rope", "rotary", "dropout", "eigenmetakernel"});
  return simple ? WorkKind::kElementwise : WorkKind::kOther;
}

}  // namespace

WorkKind WorkClassifier::Remembered(std::string_view text, WorkKind (*classify)(std::string_view)) {
  const auto [entry, added] = known_.try_emplace(
      HashOf(reinterpret_cast<uintptr_t>(text.data()), reinterpret_cast<uintptr_t>(classify)));
  if (added) entry.value() = classify(text);
  return entry->second;
}

WorkKind WorkClassifier::KindOf(const Label& label, const Op& op) {
  const bool multiplies = op.is_product() || op.cost.precision != Precision::kNoProduct;
  if (!multiplies && !op.is_gradient() && Remembered(op.scope, KindOfScope) != WorkKind::kOther)
    return WorkKind::kOptimizer;
  WorkKind kind = Remembered(op.category, KindOfName);
  // TensorFlow names an op by its whole path.
  if (kind == WorkKind::kOther) kind = Remembered(AfterLast(op.name, "/"), KindOfName);
  if (kind == WorkKind::kOther && label.role == Role::kKernel)
    kind = Remembered(label.name, KindOfName);
  if (multiplies) return kind == WorkKind::kAttention ? kind : WorkKind::kProduct;
  const bool simple = op.cost.fusible || op.reformat != Reformat::kNone;
  return kind == WorkKind::kOther && simple ? WorkKind::kElementwise : kind;
}

}  // namespace stepscope

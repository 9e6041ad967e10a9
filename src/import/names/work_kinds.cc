#include "import/names/work_kinds.h"

#include <algorithm>

#include "base/text.h"

namespace stepscope {
namespace {

WorkKind KindOfScope(std::string_view scope) {
  const bool updates = ContainsAny(
      Lowercase(scope), {"optimizer", "adam", "adafactor", "apply_gradient", "apply_updates"});
  return updates ? WorkKind::kOptimizer : WorkKind::kOther;
}

// Takes the name of an operator or a kernel, or an op's category.
WorkKind KindOfName(std::string_view name) {
  std::string lower = Lowercase(name);
  // That library also has norms, activations and samplers.
  constexpr std::string_view kLibrary = "flashinfer";
  for (size_t at = 0; (at = lower.find(kLibrary, at)) != std::string::npos;)
    lower.replace(at, kLibrary.size(), kLibrary.size(), '_');
  // Inductor names a pointwise or reducing kernel after its neighbours too.
  if (StartsWithAny(lower, {"triton_poi", "triton_red", "triton_per"}))
    return WorkKind::kElementwise;
  if (ContainsAny(lower, {"adam", "fused_sgd", "resourceapply"})) return WorkKind::kOptimizer;
  if (ContainsAny(lower, {"attention", "attn", "flash", "fmha", "sdpa", "batchprefill",
                          "batchdecode", "_mla", "mla_", "_fwd_grouped_kernel"}))
    return WorkKind::kAttention;
  if (lower == "dot" ||
      ContainsAny(lower, {"gemm", "gemv", "matmul", "einsum", "cijk_", "nvjet", "dot fusion",
                          "convolution", "conv2d", "conv3d", "cudnn-conv", "fprop", "dgrad",
                          "wgrad", "marlin", "machete", "wvsplitk", "fused_moe_kernel", "fmoe"}))
    return WorkKind::kProduct;
  const bool simple =
      ContainsAny(lower, {"elementwise", "loop fusion", "input fusion", "loop_", "reduce", "norm",
                          "softmax", "silu", "gelu", "relu", "rope", "rotary", "dropout",
                          "act_and_mul", "eigenmetakernel"});
  return simple ? WorkKind::kElementwise : WorkKind::kOther;
}

LayerPart PartOfName(std::string_view name) {
  const std::string lower = Lowercase(name);
  // A hybrid model has these in place of attention in most of its layers.
  if (ContainsAny(lower,
                  {"mamba", "selective_scan", "selective_state", "gated_delta", "chunk_scan"}))
    return LayerPart::kAttention;
  if (ContainsAny(lower, {"norm", "rsqrt"}) && !ContainsAny(lower, {"renorm", "normal_", "gemm"}))
    return LayerPart::kNorm;
  const bool routes = ContainsAny(lower, {"moe", "expert", "matmul_ogs", "grouped_gemm",
                                          "grouped_mm", "finalize_matmul", "_routing"});
  return routes ? LayerPart::kExperts : LayerPart::kOther;
}

}  // namespace

template <typename Kind>
Kind WorkClassifier::Remembered(std::string_view text, Kind (*classify)(std::string_view)) {
  const auto [entry, added] = known_.try_emplace(
      HashOf(reinterpret_cast<uintptr_t>(text.data()), reinterpret_cast<uintptr_t>(classify)));
  if (added) entry.value() = static_cast<uint8_t>(classify(text));
  return static_cast<Kind>(entry->second);
}

LayerPart WorkClassifier::PartOf(const Label& label, const Op& op) {
  if (label.activity == Activity::kCommunication) return LayerPart::kCommunication;
  if (label.work == WorkKind::kAttention) return LayerPart::kAttention;
  // XLA's names say only which opcode or kind of fusion an op is.
  if (op.program != kNone) return LayerPart::kOther;
  const LayerPart part = Remembered(op.name, PartOfName);
  return part == LayerPart::kOther ? Remembered(label.name, PartOfName) : part;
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

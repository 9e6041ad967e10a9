// The cost of the Triton kernels that torch.compile generates. A call records the kernel's buffers
// and sizes, but not its code, so each cost is an estimate.

#include <algorithm>

#include "base/text.h"
#include "import/chrome/torch_cost/formulas.h"

namespace stepscope::chrome {
namespace {

// A kernel is named after the operators that it came from, as in triton_poi_fused_add_mul_0.
double ArithmeticIn(std::string_view name) {
  return static_cast<double>(std::ranges::count_if(Split(name, '_'), [](std::string_view word) {
    return IsAnyOf(word, {"add",  "sub",  "mul",  "div",     "neg",      "pow",     "sqrt", "rsqrt",
                          "exp",  "log",  "sin",  "cos",     "tanh",     "sigmoid", "relu", "gelu",
                          "silu", "abs",  "lerp", "clamp",   "where",    "sum",     "mean", "var",
                          "max",  "amax", "norm", "softmax", "threshold"});
  }));
}

// The number of points that a kernel iterates over. Its last argument is that number, or for a
// reduction the last two are its factors. A tiled kernel has one number for each axis, and dynamic
// sizes may come before those.
double PointsOf(const Call& call, bool reduces, double largest_buffer) {
  double points = 1;
  size_t taken = 0;
  for (size_t i = call.size(); i > 0 && call[i - 1].Integer(); --i, ++taken) {
    const double more = points * *call[i - 1].Integer();
    if (taken >= (reduces ? 2 : 1) && more > largest_buffer) break;
    points = more;
  }
  return taken > 0 ? points : largest_buffer;
}

// Each buffer counts once, since nothing says which are both read and written. One that is larger
// than the kernel's range is read in part, as an embedding table or a slice is.
Cost LoopCost(std::string_view name, const Call& call, bool reduces) {
  double largest = 0;
  for (const Operand& buffer : call)
    largest = std::max(largest, Known(buffer.Elements()).value_or(0));
  if (largest == 0) return {};
  const double points = PointsOf(call, reduces, largest);
  double bytes = 0;
  for (const Operand& buffer : call) {
    if (buffer.is_tensor) bytes += std::min(buffer.StoredElements(), points) * buffer.type.bytes;
  }
  return CostFrom(points * ArithmeticIn(name), bytes, Basis::kEstimated);
}

// A template gets whole buffers, which may be transposed or have more axes than the product sees.
// Their sizes are M * K, K * N and M * N times the batch, and that gives K.
Cost TemplateProductCost(const Call& call, bool batched) {
  std::vector<const Operand*> matrices;
  for (const Operand& buffer : call) {
    if (buffer.rank() > 1) matrices.push_back(&buffer);
  }
  if (matrices.size() != 3) return {};
  const Operand& left = *matrices[0];
  const Operand& right = *matrices[1];
  const double results = matrices[2]->Elements();
  const double batch = batched ? matrices[2]->shape[0] : 1;
  const double depth = std::sqrt(left.Elements() * right.Elements() / results / batch);
  if (std::ranges::count(right.shape.values, depth) == 0) return {};
  Cost cost = CostFrom(2 * results * depth, call.TensorBytes(), Basis::kEstimated);
  cost.precision = PrecisionOf(left.type.bytes, left.type.kind == ElementType::kInteger);
  return cost;
}

}  // namespace

bool IsInductorKernel(std::string_view name) {
  return ConsumePrefix(name, "triton_") &&
         StartsWithAny(name, {"poi_", "red_", "per_", "spl_", "for_", "tem_"});
}

Cost InductorCost(std::string_view name, const Call& call) {
  if (!name.starts_with("triton_tem_"))
    return LoopCost(name, call, StartsWithAny(name, {"triton_red_", "triton_per_", "triton_spl_"}));
  // The work of FlexAttention depends on the values in its mask.
  if (ContainsAny(name, {"attention", "conv"}) || !Contains(name, "mm_")) return {};
  return TemplateProductCost(call, Contains(name, "bmm_"));
}

}  // namespace stepscope::chrome

// The cost of PyTorch's elementwise operators, on single tensors and on lists of them.

#include <algorithm>
#include <array>

#include "import/chrome/torch_cost/formulas.h"

namespace stepscope::chrome {
namespace {

enum class Result : uint8_t {
  kPromoted,
  kFloat,  // The result is floating point even if the inputs are integers.
  kBoolean,
};

struct PointwiseForm {
  std::string_view names;
  size_t inputs;  // The arguments that can be tensors, other than `out`.
  Result result = Result::kPromoted;
  double flops = 1;  // For each element of the result.
};
constexpr std::array<PointwiseForm, 12> kPointwise{{
    {"abs neg sign sgn ceil floor round trunc frac bitwise_not relu nan_to_num hardtanh threshold "
     "leaky_relu elu gelu silu mish hardsigmoid hardswish hardshrink softshrink softplus "
     "log_sigmoid_forward",
     1},
    {"exp exp2 expm1 log log2 log10 log1p logit sqrt rsqrt reciprocal sigmoid erf erfc erfinv sin "
     "cos tan sinh cosh tanh asin acos atan asinh acosh atanh sinc lgamma digamma",
     1, Result::kFloat},
    {"isnan isposinf isneginf signbit logical_not", 1, Result::kBoolean},
    {"add sub mul pow fmod remainder floor_divide maximum minimum fmax fmin clamp_min clamp_max "
     "bitwise_and bitwise_or bitwise_xor bitwise_left_shift bitwise_right_shift __lshift_ "
     "__rshift_ _prelu_kernel",
     2},
    {"div atan2 hypot copysign xlogy logaddexp", 2, Result::kFloat},
    {"eq ne lt le gt ge logical_and logical_or logical_xor", 2, Result::kBoolean},
    {"threshold_backward sigmoid_backward tanh_backward gelu_backward silu_backward mish_backward "
     "leaky_relu_backward hardtanh_backward hardsigmoid_backward hardswish_backward "
     "softplus_backward logit_backward native_dropout_backward",
     2},
    {"elu_backward", 6},
    {"where masked_fill clamp", 3},
    {"addcmul addcdiv lerp", 3, Result::kPromoted, 3},
    // The kernel of a loss leaves each element's, and another operator sums those.
    {"mse_loss smooth_l1_loss huber_loss", 2, Result::kPromoted, 2},
    {"mse_loss_backward smooth_l1_loss_backward huber_loss_backward binary_cross_entropy "
     "binary_cross_entropy_backward",
     3, Result::kPromoted, 3},
}};

double BroadcastElements(const Call& call, size_t inputs) {
  std::vector<double> sizes;
  bool any = false;
  for (size_t i = 0; i < inputs; ++i) {
    any = any || call[i].is_tensor;
    sizes.resize(std::max(sizes.size(), call[i].rank()), 1);
    for (size_t axis = 0; axis < call[i].rank(); ++axis) {
      if (sizes[axis] == 1) sizes[axis] = call[i].shape.FromEnd(axis);
    }
  }
  return any ? Numbers{sizes}.Product() : NAN;
}

// The size of the result's elements, by PyTorch's rules of promotion. A Python number is recorded
// as a tensor with no axes, and decides only the kind of the result: an integer times 0.5 is a
// float, but a bfloat16 times 0.5 stays a bfloat16.
double PromotedWidth(const Call& call, const PointwiseForm& form) {
  constexpr double kDefaultFloatBytes = 4;
  if (form.result == Result::kBoolean) return 1;
  std::pair<ElementType::Kind, double> widest{};
  ElementType::Kind kind = form.result == Result::kFloat ? ElementType::kFloat : widest.first;
  const bool all_single = BroadcastElements(call, form.inputs) == 1;
  for (size_t i = 0; i < form.inputs; ++i) {
    if (!call[i].is_tensor) continue;
    kind = std::max(kind, call[i].type.kind);
    if (call[i].rank() > 0 || all_single)
      widest = std::max(widest, {call[i].type.kind, call[i].type.bytes});
  }
  return kind >= ElementType::kFloat && widest.first < ElementType::kFloat ? kDefaultFloatBytes
                                                                           : widest.second;
}

Cost Pointwise(const Call& call, const PointwiseForm& form) {
  const double elements = BroadcastElements(call, form.inputs);
  const Operand* out = call.Out(form.inputs);
  double width = out ? out->type.bytes : PromotedWidth(call, form);
  if (call.in_place()) width = call[0].type.bytes;
  return CostFrom(form.flops * elements, call.TensorBytes(form.inputs) + elements * width);
}

// Also writes a mask of one byte for each element.
Cost Dropout(const Call& call) {
  return CostFrom(call[0].Elements(),
                  call[0].Bytes() + call[0].Elements() * (call[0].type.bytes + 1));
}

// An operator on lists of tensors, each as large as the first.
struct ListForm {
  std::string_view names;
  double flops;   // For each element of the first list.
  double writes;  // How many lists it writes. It reads every one that it is given.
};
constexpr std::array<ListForm, 4> kLists{{
    {"_foreach_add _foreach_sub _foreach_mul _foreach_div _foreach_pow _foreach_maximum "
     "_foreach_minimum _foreach_clamp_min _foreach_clamp_max _foreach_abs _foreach_neg "
     "_foreach_sign _foreach_sqrt _foreach_rsqrt _foreach_reciprocal _foreach_exp _foreach_log "
     "_foreach_sigmoid _foreach_tanh _amp_foreach_non_finite_check_and_unscale",
     1, 1},
    {"_foreach_addcmul _foreach_addcdiv _foreach_lerp", 3, 1},
    {"_foreach_norm _foreach_powsum _foreach_max", 1, 0},
    {"_foreach_copy _foreach_zero", 0, 0},  // These write the first list in place of reading it.
}};

Cost CostOfLists(double flops, double elements) {
  Cost cost = Known(elements) ? CostFrom(flops, NAN) : Cost();
  if (cost.flops) cost.untyped_elements = elements;
  return cost;
}

// PyTorch records no shapes for a list of over 30 tensors. Its kernels give each block a chunk of
// one tensor, so their grids tell the size, with every tensor rounded up to whole chunks.
Cost CostOfLongLists(double flops_per_element, double lists_moved) {
  constexpr double kChunkElements = 65536;  // As in its MultiTensorApply.cuh.
  Cost cost = CostOfLists(flops_per_element * kChunkElements, lists_moved * kChunkElements);
  cost.basis = Basis::kEstimated;
  cost.per_block = true;
  return cost;
}

Cost OnLists(const Call& call, const ListForm& form) {
  const double elements = call[0].listed_elements;
  const auto lists = static_cast<double>(std::ranges::count_if(call, &Operand::is_list));
  if (call[0].is_list && !Known(elements)) return CostOfLongLists(form.flops, lists + form.writes);
  double moved = elements * form.writes;
  for (const Operand& operand : call) moved += Known(operand.listed_elements).value_or(0);
  return CostOfLists(form.flops * elements, moved);
}

// A fused optimizer takes the weights, their gradients, and then lists of state. It reads them all,
// and writes all but the gradients.
struct OptimizerForm {
  std::string_view names;
  double flops;  // For each weight, by the update's formula with weight decay.
  size_t states;
  // How many lists of state are usually not empty. A long list is recorded like an empty one, so
  // this is NaN where both are common.
  double usual_states;
};
constexpr std::array<OptimizerForm, 3> kOptimizers{{
    {"_fused_adam _fused_adamw", 14, 3, 2},
    {"_fused_adagrad", 9, 1, 1},
    {"_fused_sgd", 6, 1, NAN},
}};

Cost FusedOptimizer(const Call& call, const OptimizerForm& form) {
  const double weights = call[0].listed_elements;
  if (call[0].is_list && !Known(weights))
    return CostOfLongLists(form.flops, 3 + 2 * form.usual_states);
  double moved = 3 * weights;
  for (size_t i = 0; i < form.states; ++i)
    moved += 2 * Known(call[2 + i].listed_elements).value_or(0);
  return CostOfLists(form.flops * weights, moved);
}

Cost Concatenation(const Call& call) {
  const double elements = call[0].listed_elements;
  const Operand* out = call.Out(2);
  if (out == nullptr) return CostOfLists(0, 2 * elements);
  return CostOfMoving(2 * Known(elements).value_or(out->Elements() > 0 ? out->Elements() : NAN) *
                      out->type.bytes);
}

}  // namespace

void AddElementwise(Formulas& formulas) {
  const auto add_fusible = [&](std::string_view names,
                               const std::function<Cost(const Call&)>& cost) {
    formulas.Add(names, {.cost = cost, .fusible = true});
  };
  for (const PointwiseForm& form : kPointwise)
    add_fusible(form.names, [&](const Call& call) { return Pointwise(call, form); });
  add_fusible("native_dropout _fused_dropout", Dropout);
  add_fusible("copy", [](const Call& call) { return CostOfMoving(call.TensorBytes(2)); });
  add_fusible("fill zero normal uniform bernoulli random exponential",
              [](const Call& call) { return CostOfMoving(call[0].Bytes()); });
  add_fusible("flip roll tril triu",
              [](const Call& call) { return CostOfMoving(2 * call[0].Bytes()); });
  add_fusible("cat _cat", Concatenation);
  formulas.Add("_chunk_cat", {Concatenation});
  formulas.Add("split_with_sizes_copy",
               {[](const Call& call) { return CostOfMoving(2 * call[0].Bytes()); }});

  for (const ListForm& form : kLists)
    add_fusible(form.names, [&](const Call& call) { return OnLists(call, form); });
  for (const OptimizerForm& form : kOptimizers)
    formulas.Add(form.names, {[&](const Call& call) { return FusedOptimizer(call, form); }});
}

}  // namespace stepscope::chrome

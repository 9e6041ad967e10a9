// The cost of PyTorch's operators that sum over an axis or a window: reductions, norms, softmax and
// pooling, and the fused kernels of that kind in serving libraries.

#include <algorithm>
#include <array>

#include "import/chrome/torch_cost/formulas.h"

namespace stepscope::chrome {
namespace {

struct ReductionForm {
  std::string_view names;
  double flops;       // For each element of the input.
  double results;     // Values of the input's type, in each place of the result.
  double more_bytes;  // Further bytes in each place of the result, for an index or a flag.
  size_t axes = 1;  // The argument that lists the axes. `keepdim` follows it, and then any `dtype`.
};
constexpr std::array<ReductionForm, 8> kReductions{{
    {"sum nansum mean prod amax amin", 1, 1, 0},
    {"max min", 1, 1, kIndexBytes},
    {"argmax argmin", 1, 0, kIndexBytes},
    {"all any", 1, 0, 1},
    {"aminmax", 2, 2, 0},
    {"var std", 3, 1, 0},
    {"var_mean std_mean", 3, 2, 0},
    {"norm linalg_vector_norm", 2, 1, 0, 2},
}};

Cost Reduction(const Call& call, const ReductionForm& form) {
  const Operand& input = call[0];
  // With a second tensor, `max` and `min` only call the elementwise operators.
  if (call[1].is_tensor && call[1].rank() > 0) return {};
  const bool by_axis = call.size() > form.axes + 1;
  Numbers axes = by_axis ? call[form.axes].List() : Numbers();
  if (by_axis && call[form.axes].Integer()) axes = {{*call[form.axes].Integer()}};
  double places = 1;
  for (size_t axis = 0; axis < input.rank() && axes.size() > 0; ++axis) {
    const auto is_this = [&](double given) {
      return given + (given < 0 ? static_cast<double>(input.rank()) : 0) ==
             static_cast<double>(axis);
    };
    if (std::ranges::none_of(axes.values, is_this)) places *= input.shape[axis];
  }
  const double width = call[form.axes + 2].NamedWidth().value_or(input.type.bytes);
  // Older versions record no axes, and then the result is taken to be small.
  const bool unsure = by_axis && std::ranges::all_of(call, &std::string::empty, &Operand::scalar);
  return CostFrom(form.flops * input.Elements(),
                  input.Bytes() + places * (form.results * width + form.more_bytes),
                  unsure ? Basis::kEstimated : Basis::kCounted);
}

// An operator that goes once over every tensor among its arguments, whether to read or to write it.
struct PassForm {
  std::string_view names;
  double flops;  // For each element of the argument that follows.
  size_t sized_by;
  double more;  // How many more tensors like that one it writes.
  bool fusible = false;
  Basis basis = Basis::kCounted;
};
// The FLOPs for each element: a norm takes a mean (1) and a variance (2), and then scales and
// shifts (2). Softmax takes the maximum, subtracts it, exponentiates, sums and divides (5).
constexpr std::array<PassForm, 19> kPasses{{
    {"native_batch_norm cudnn_batch_norm miopen_batch_norm _native_batch_norm_legit "
     "_batch_norm_with_update native_layer_norm native_group_norm",
     5, 0, 1},
    {"native_batch_norm_backward cudnn_batch_norm_backward miopen_batch_norm_backward "
     "batch_norm_backward native_layer_norm_backward native_group_norm_backward "
     "_fused_rms_norm_backward",
     9, 1, 1},
    {"_fused_rms_norm aiter::rms_norm aiter::rmsnorm2d_fwd_ck", 4, 0, 1},
    {"batch_norm_stats", 3, 0, 0},
    {"batch_norm_elemt", 2, 0, 1},
    {"batch_norm_backward_reduce", 4, 1, 0},
    {"batch_norm_backward_elemt", 5, 1, 1},
    {"_softmax_backward_data _log_softmax_backward_data", 4, 1, 1, true},
    {"cumsum cumprod", 1, 0, 1, false, Basis::kEstimated},
    {"glu", 1, 0, 0.5, true},
    // These have the input only for its shape, and write a gradient of that shape.
    {"max_pool2d_with_indices_backward max_pool3d_with_indices_backward avg_pool2d_backward "
     "avg_pool3d_backward _adaptive_avg_pool2d_backward _adaptive_avg_pool3d_backward "
     "adaptive_max_pool2d_backward",
     1, 1, 0},
    // Most kernels of vLLM, SGLang and AITER take their result as an argument, so it is already
    // counted.
    {"_C::rms_norm sgl_kernel::rmsnorm sgl_kernel::gemma_rmsnorm aiter::rmsnorm "
     "_C::rms_norm_static_fp8_quant _C::rms_norm_dynamic_per_token_quant",
     4, 0, 0},
    {"aiter::add_rmsnorm aiter::rmsnorm2d_fwd_with_add_ck", 5, 0, 0},
    {"_C::fused_add_rms_norm sgl_kernel::fused_add_rmsnorm sgl_kernel::gemma_fused_add_rmsnorm", 5,
     0, 2},
    {"_C::silu_and_mul _C::gelu_and_mul _C::gelu_tanh_and_mul sgl_kernel::silu_and_mul "
     "sgl_kernel::gelu_and_mul sgl_kernel::gelu_tanh_and_mul aiter::silu_and_mul "
     "aiter::gelu_and_mul aiter::gelu_tanh_and_mul",
     2, 0, 0},
    {"_C::static_scaled_fp8_quant _C::dynamic_scaled_fp8_quant _C::per_token_group_fp8_quant "
     "_C::dynamic_per_token_scaled_fp8_quant sgl_kernel::sgl_per_token_quant_fp8 "
     "sgl_kernel::sgl_per_tensor_quant_fp8 aiter::dynamic_per_token_scaled_quant",
     1, 0, 0},
    // FBGEMM's conversions between floats and bytes, and its reordering of features.
    {"fbgemm::FloatToFP8RowwiseQuantized fbgemm::FloatToHFP8Quantized", 1, 0, 0.25, false,
     Basis::kEstimated},
    {"fbgemm::FP8RowwiseQuantizedToFloat fbgemm::HFP8QuantizedToFloat", 1, 0, 4, false,
     Basis::kEstimated},
    {"fbgemm::permute_pooled_embs fbgemm::permute_pooled_embs_auto_grad", 0, 0, 1},
}};

Cost Pass(const Call& call, const PassForm& form) {
  const Operand& main = call[form.sized_by];
  return CostFrom(form.flops * main.Elements(),
                  call.TensorBytes() + form.more * main.Elements() * main.type.bytes, form.basis);
}

Cost Softmax(const Call& call) {
  const double width = call[2].Flag() == true ? 4 : call[0].type.bytes;  // half_to_float
  return CostFrom(5 * call[0].Elements(), call[0].Bytes() + call[0].Elements() * width);
}

// A rotary embedding rotates the queries and keys in place, and reads one row of its table for each
// position.
Cost Rotation(const Call& call) {
  const double turned = call[1].Elements() + Known(call[2].Elements()).value_or(0);
  return CostFrom(3 * turned, call[0].Bytes() + 2 * turned * call[1].type.bytes +
                                  call[0].Elements() * call[4].shape[1] * call[4].type.bytes);
}

// Takes the input, the window, the stride and the padding. For a maximum, the dilation follows.
Cost Pooling(const Call& call, size_t axes, bool maximum) {
  const Operand& input = call[0];
  const Numbers window = call[1].List();
  const Numbers stride = call[2].List().size() > 0 ? call[2].List() : window;
  const bool rounds_up = call[maximum ? 5 : 4].Flag() == true;
  double results = input.Elements();
  double reads = 1;
  for (size_t axis = 0; axis < axes; ++axis) {
    const double size = input.shape.FromEnd(axes - 1 - axis);
    const double reach =
        (maximum ? call[4].List().OnAxis(axis) : 1) * (window.OnAxis(axis) - 1) + 1;
    const double moves = (size + 2 * call[3].List().OnAxis(axis) - reach) / stride.OnAxis(axis);
    results = results / size * ((rounds_up ? std::ceil(moves) : std::floor(moves)) + 1);
    reads *= window.OnAxis(axis);
  }
  return CostFrom(results * reads,
                  input.Bytes() + results * (input.type.bytes + (maximum ? kIndexBytes : 0)));
}

// Takes the input and the new sizes of its last axes.
Cost Resizing(const Call& call) {
  const Numbers sizes = call[1].List();
  double results = sizes.size() > 0 ? call[0].Elements() : NAN;
  for (size_t axis = 0; axis < sizes.size(); ++axis)
    results = results / call[0].shape.FromEnd(axis) * sizes.FromEnd(axis);
  return CostFrom(std::isnan(results) ? NAN : std::max(results, call[0].Elements()),
                  call[0].Bytes() + results * call[0].type.bytes);
}

Cost ResizingGradient(const Call& call) {
  const Numbers input = call[2].List();
  if (input.size() == 0) return {};
  return CostFrom(call[0].Elements(), call[0].Bytes() + input.Product() * call[0].type.bytes);
}

}  // namespace

void AddReductions(Formulas& formulas) {
  for (const ReductionForm& form : kReductions) {
    formulas.Add(form.names, {.cost = [&](const Call& call) { return Reduction(call, form); },
                              .reads_scalars = true,
                              .fusible = true});
  }
  for (const PassForm& form : kPasses) {
    formulas.Add(form.names, {.cost = [&](const Call& call) { return Pass(call, form); },
                              .fusible = form.fusible});
  }
  formulas.Add("_softmax _log_softmax", {.cost = Softmax, .reads_scalars = true, .fusible = true});
  formulas.Add("_C::rotary_embedding sgl_kernel::rotary_embedding", {Rotation});

  const auto add = [&](std::string_view names, const std::function<Cost(const Call&)>& cost) {
    formulas.Add(names, {.cost = cost, .reads_scalars = true});
  };
  add("max_pool2d_with_indices", [](const Call& call) { return Pooling(call, 2, true); });
  add("max_pool3d_with_indices", [](const Call& call) { return Pooling(call, 3, true); });
  add("avg_pool2d", [](const Call& call) { return Pooling(call, 2, false); });
  add("avg_pool3d", [](const Call& call) { return Pooling(call, 3, false); });
  add("_adaptive_avg_pool2d _adaptive_avg_pool3d adaptive_max_pool2d upsample_nearest1d "
      "upsample_nearest2d upsample_nearest3d _upsample_nearest_exact2d upsample_linear1d "
      "upsample_bilinear2d upsample_bicubic2d upsample_trilinear3d",
      Resizing);
  add("upsample_nearest1d_backward upsample_nearest2d_backward upsample_nearest3d_backward "
      "_upsample_nearest_exact2d_backward upsample_linear1d_backward upsample_bilinear2d_backward "
      "upsample_bicubic2d_backward upsample_trilinear3d_backward",
      ResizingGradient);
}

}  // namespace stepscope::chrome

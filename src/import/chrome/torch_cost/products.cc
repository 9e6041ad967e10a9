// The cost of PyTorch's matrix products and convolutions.

#include <algorithm>
#include <array>

#include "base/text.h"
#include "import/chrome/torch_cost/formulas.h"

namespace stepscope::chrome {
namespace {

// Inputs of different types are multiplied in the wider one.
Cost ProductCost(double flops, double bytes, const Operand& left, const Operand& right) {
  const auto precision = [](const ElementType& type) {
    const double parts = type.kind == ElementType::kComplex ? 2 : type.values;
    return PrecisionOf(type.bytes / parts, type.kind == ElementType::kInteger);
  };
  if (left.rank() == 0 || right.rank() == 0) return {};
  // A complex multiply-add is four real ones.
  Cost cost = CostFrom(flops * (left.type.kind == ElementType::kComplex ? 4 : 1), bytes);
  if (cost.flops) cost.precision = std::max(precision(left.type), precision(right.type));
  return cost;
}

// Where a product takes its arguments. Any other tensor, such as a bias or a scale, is read once.
struct ProductForm {
  std::string_view names;
  size_t left = 0;  // The right matrix follows it.
  size_t out_dtype = kAbsent;
  double result_width = NAN;  // By default, that of the left matrix.
  bool transposed = false;    // The right matrix has a row for each column of the result.
};
constexpr std::array<ProductForm, 9> kProducts{{
    {"mm bmm dot vdot", 0, 2},
    {"addmm baddbmm addmv _addmm_activation", 1},
    {"_int_mm", 0, kAbsent, 4},
    {"_scaled_mm", 0, 6},
    {"_scaled_mm_v2", 0, 9},
    {"sgl_kernel::fp8_scaled_mm sgl_kernel::int8_scaled_mm", 0, kAbsent, 2},
    {"mkldnn_linear _weight_int8pack_mm", 0, kAbsent, NAN, true},
    {"vllm::rocm_unquantized_gemm aiter::gemm_a16w16", 0, kAbsent, NAN, true},
    {"aiter::gemm_a8w8_ck aiter::gemm_a8w8_bpreshuffle_ck aiter::gemm_a8w8_blockscale_ck "
     "aiter::gemm_a8w8_blockscale_bpreshuffle_ck",
     0, kAbsent, 2, true},
}};

Cost MatrixProduct(const Call& call, const ProductForm& form) {
  const Operand& left = call[form.left];
  const Operand& right = call[form.left + 1];
  const bool vector = right.rank() == 1;
  const double depth = right.shape.FromEnd(vector || form.transposed ? 0 : 1);
  const double columns = vector ? 1 : right.shape.FromEnd(form.transposed ? 1 : 0);
  if (depth != left.shape.FromEnd(0)) return {};
  const double results = left.Elements() / depth * columns;
  double bytes = call.TensorBytes();
  const bool result_is_argument = std::any_of(
      call.begin() + static_cast<ptrdiff_t>(form.left) + 2, call.end(),
      [&](const Operand& each) { return each.rank() > 1 && each.Elements() == results; });
  if (!result_is_argument) {
    const double usual = Known(form.result_width).value_or(left.type.bytes);
    bytes += results * call[form.out_dtype].NamedWidth().value_or(usual);
  }
  return ProductCost(2 * results * depth * left.type.values, bytes, left, right);
}

// One of the three sizes is divided among the groups, at offsets that are in a tensor. Rows beyond
// the last offset, and the weights of an empty group, are not touched.
Cost GroupedProduct(const Call& call, size_t offsets) {
  const Operand& left = call[0];
  const Operand& right = call[1];
  const bool batched = left.rank() == 3 && right.rank() == 3;
  const double size =
      left.shape.FromEnd(1) * right.shape.FromEnd(0) * (batched ? left.shape[0] : 1);
  const bool shares_depth = left.rank() == 2 && right.rank() == 2;
  const double results = size * (shares_depth ? call[offsets].Elements() : 1);
  Cost cost =
      ProductCost(2 * size * left.shape.FromEnd(0) * left.type.values,
                  call.TensorBytes() + results * std::max(left.type.bytes, 2.0), left, right);
  if (!batched) cost.basis = Basis::kEstimated;
  return cost;
}

// The weights are packed in tiles, but their scales have one entry for each column of the result.
Cost PackedWeightProduct(const Call& call) {
  const double columns = call[3].shape[1];
  return ProductCost(2 * call[0].Elements() * columns,
                     call.TensorBytes() + call[0].shape[0] * columns * call[0].type.bytes, call[0],
                     call[0]);
}

// vLLM's and SGLang's products take their result first. They pass FP4 as bytes that hold two
// values.
Cost ProductIntoResult(const Call& call, bool fp4) {
  Cost cost = ProductCost(2 * call[0].Elements() * call[1].shape.FromEnd(0) * (fp4 ? 2 : 1),
                          call.TensorBytes(), call[1], call[2]);
  if (cost.flops && fp4) cost.precision = Precision::k4Bit;
  return cost;
}

// Where each backend's forward operator takes these.
struct ConvolutionForm {
  std::string_view names;
  size_t stride;
  size_t padding;
  size_t dilation;
};
constexpr std::array<ConvolutionForm, 7> kConvolutions{{
    {"cudnn_convolution", 3, 2, 4},
    {"miopen_convolution miopen_depthwise_convolution mkldnn_convolution", 4, 3, 5},
    {"cudnn_convolution_relu miopen_convolution_relu", 3, 4, 5},
    {"cudnn_convolution_add_relu miopen_convolution_add_relu", 5, 6, 7},
    {"_conv_depthwise2d conv_depthwise3d slow_conv_dilated2d slow_conv_dilated3d", 4, 5, 6},
    {"_slow_conv2d_forward slow_conv3d_forward", 4, 5, kAbsent},
    {"_nnpack_spatial_convolution", 4, 3, kAbsent},
}};

Cost Convolution(const Call& call, const ConvolutionForm& form) {
  const Numbers& input = call[0].shape;
  const Numbers& weight = call[1].shape;
  const auto setting = [&](size_t index, size_t axis) {
    return index == kAbsent ? 1 : call[index].List().OnAxis(axis);
  };
  double outputs = input[0] * weight[0];
  for (size_t axis = 0; axis + 2 < weight.size(); ++axis) {
    const double reach = setting(form.dilation, axis) * (weight[axis + 2] - 1) + 1;
    outputs *= std::floor((input[axis + 2] + 2 * setting(form.padding, axis) - reach) /
                          setting(form.stride, axis)) +
               1;
  }
  return ProductCost(2 * outputs * weight.Product(1),
                     call.TensorBytes(2) + outputs * call[0].type.bytes, call[0], call[1]);
}

Cost TransposedConvolution(const Call& call) {
  return ProductCost(2 * call[0].Elements() * call[1].shape.Product(1), NAN, call[0], call[1]);
}

// The gradients of the input and of the weight each cost as much as the forward pass.
Cost ConvolutionGradient(const Call& call) {
  const std::vector<std::string_view> wanted = Split(call[10].scalar, ',');
  if (wanted.size() != 3) return {};
  const double of_input = Contains(wanted[0], "True") ? 1 : 0;
  const double of_weight = Contains(wanted[1], "True") ? 1 : 0;
  const double forward =
      2 * call[call[7].Flag() == true ? 1 : 0].Elements() * call[2].shape.Product(1);
  // Each gradient reads one of the two and writes one like the other.
  return ProductCost(forward * (of_input + of_weight),
                     call[0].Bytes() + (call[1].Bytes() + call[2].Bytes()) * (of_input + of_weight),
                     call[0], call[2]);
}

}  // namespace

void AddProducts(Formulas& formulas) {
  for (const ProductForm& form : kProducts) {
    formulas.Add(form.names, {.cost = [&](const Call& call) { return MatrixProduct(call, form); },
                              .reads_scalars = form.out_dtype != kAbsent});
  }
  formulas.Add("_grouped_mm", {[](const Call& call) { return GroupedProduct(call, 2); }});
  formulas.Add("_scaled_grouped_mm", {[](const Call& call) { return GroupedProduct(call, 4); }});
  formulas.Add("_scaled_grouped_mm_v2", {[](const Call& call) { return GroupedProduct(call, 8); }});
  formulas.Add("_weight_int4pack_mm _weight_int4pack_mm_for_cpu", {PackedWeightProduct});
  formulas.Add("_C::cutlass_scaled_mm _C::cutlass_scaled_mm_azp",
               {[](const Call& call) { return ProductIntoResult(call, /*fp4=*/false); }});
  formulas.Add("_C::cutlass_scaled_fp4_mm sgl_kernel::cutlass_scaled_fp4_mm",
               {[](const Call& call) { return ProductIntoResult(call, /*fp4=*/true); }});

  for (const ConvolutionForm& form : kConvolutions) {
    formulas.Add(form.names, {.cost = [&](const Call& call) { return Convolution(call, form); },
                              .reads_scalars = true});
  }
  formulas.Add("convolution_backward", {.cost = ConvolutionGradient, .reads_scalars = true});
  formulas.Add("cudnn_convolution_transpose miopen_convolution_transpose", {TransposedConvolution});
  // On a CPU, a transposed convolution may have no operator of its own.
  const auto if_transposed = [](const Call& call) {
    return call[6].Flag() == true ? TransposedConvolution(call) : Cost();
  };
  formulas.Add("_convolution", {.cost = if_transposed, .reads_scalars = true});
}

}  // namespace stepscope::chrome

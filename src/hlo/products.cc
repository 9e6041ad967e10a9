#include "hlo/products.h"

#include <algorithm>
#include <cmath>

#include "base/text.h"
#include "hlo/config.h"
#include "trace/cost.h"

namespace stepscope::hlo {
namespace {

double Product(const Shape& shape, const std::vector<int64_t>& dimensions) {
  double product = 1;
  for (const int64_t dimension : dimensions) product *= shape.Size(dimension);
  return product;
}

// Along one axis, counts the pairs of an output position and a kernel position that land on the
// input, and not on padding or on a hole that dilation made.
double Overlaps(Message window, double input, double kernel, double output) {
  constexpr double kMostPairs = 1e8;
  const auto at_least_one = [&](uint32_t field) {
    return std::max<double>(1, static_cast<double>(window.Integer(field)));
  };
  const double stride = at_least_one(WindowDimension::kStride);
  const double kernel_dilation = at_least_one(WindowDimension::kWindowDilation);
  const double input_dilation = at_least_one(WindowDimension::kBaseDilation);
  if (!(kernel * (input_dilation == 1 ? 1 : output) < kMostPairs) || std::isnan(input + output))
    return NAN;
  double count = 0;
  for (int64_t k = 0; k < static_cast<int64_t>(kernel); ++k) {
    const double shift = static_cast<double>(k) * kernel_dilation -
                         static_cast<double>(window.Integer(WindowDimension::kPaddingLow));
    const double first = std::max(0.0, std::ceil(-shift / stride));
    const double last =
        std::min(output - 1, std::floor(((input - 1) * input_dilation - shift) / stride));
    if (input_dilation == 1 || last < first) {
      count += std::max(0.0, last - first + 1);
      continue;
    }
    for (auto at = static_cast<int64_t>(first); at <= static_cast<int64_t>(last); ++at) {
      count += std::fmod(static_cast<double>(at) * stride + shift, input_dilation) == 0 ? 1 : 0;
    }
  }
  return count;
}

double ConvolutionFlops(Message instruction, const Shape& input, const Shape& kernel,
                        const Shape& output) {
  const Message numbers = instruction.Child(InstructionProto::kConvolutionDimensions);
  const std::vector<Message> window = instruction.Child(InstructionProto::kWindow).All(kOnlyField);
  const std::vector<int64_t> in = numbers.Integers(ConvolutionDimensions::kInputSpatial);
  const std::vector<int64_t> across = numbers.Integers(ConvolutionDimensions::kKernelSpatial);
  const std::vector<int64_t> out = numbers.Integers(ConvolutionDimensions::kOutputSpatial);
  if (!instruction.Has(InstructionProto::kConvolutionDimensions) || in.size() != window.size() ||
      across.size() != window.size() || out.size() != window.size())
    return NAN;
  double flops = 2 * output.Size(numbers.Integer(ConvolutionDimensions::kOutputBatch)) *
                 output.Size(numbers.Integer(ConvolutionDimensions::kOutputFeature)) *
                 kernel.Size(numbers.Integer(ConvolutionDimensions::kKernelInputFeature));
  for (size_t i = 0; i < window.size(); ++i)
    flops *= Overlaps(window[i], input.Size(in[i]), kernel.Size(across[i]), output.Size(out[i]));
  return flops;
}

double CudnnAttentionFlops(const Module& module, const Instruction& call) {
  const std::string_view config = module.BackendConfig(call);
  const std::vector<int64_t> scores =
      ListAt(After(After(config, "intermediate_tensor_shape"), "dimensions"));
  // The lengths of packed or paged sequences are in a tensor.
  if (scores.size() != 4 || NumberAt(After(config, "max_seg_per_batch")) > 1.0 ||
      After(config, "is_paged_attention").starts_with("true"))
    return NAN;
  AttentionMask mask;
  if (Contains(Before(After(config, "mask_type"), "\""), "CAUSAL")) mask.after = 0;
  // The window's length includes the query's own position.
  if (const double window = NumberAt(After(config, "sliding_window_length")).value_or(0);
      window > 0)
    mask = {.before = window - 1, .after = 0};
  const auto width = [&](size_t operand) { return module.OperandShape(call, operand).Size(3); };
  const auto size = [&](size_t i) { return static_cast<double>(scores[i]); };
  return AttentionFlops(size(0) * size(1) * mask.Scores(size(2), size(3)), width(0), width(2),
                        Contains(call.custom_call_target(), "Backward"));
}

// Transformer Engine's NVTE_Mask_Type. Each of these is followed by its form with padding.
constexpr double kCausalMask = 2;
constexpr double kCausalMaskFromEnd = 4;

// This handles only separate queries, keys and values, each laid out as batch, position, head and
// width, with one sequence in each row of the batch.
double TransformerEngineAttentionFlops(const Module& module, const Instruction& call) {
  const std::string_view config = module.BackendConfig(call);
  const Shape queries = module.OperandShape(call, 0);
  const Shape values = module.OperandShape(call, 2);
  const std::optional<double> type = NumberAt(After(config, "mask_type"));
  if (queries.dimensions.size() != 4 || values.dimensions.size() != 4 || !type ||
      NumberAt(After(config, "max_segments_per_seq")) > 1.0)
    return NAN;
  const auto reach = [&](std::string_view side) {
    return Known(NumberAt(After(config, side)).value_or(-1)).value_or(INFINITY);
  };
  const AttentionMask mask{reach("window_size_left"),
                           *type >= kCausalMask ? 0 : reach("window_size_right"),
                           *type >= kCausalMaskFromEnd};
  return AttentionFlops(
      queries.Size(0) * queries.Size(2) * mask.Scores(queries.Size(1), values.Size(1)),
      queries.Size(3), values.Size(3), Contains(call.custom_call_target(), "backward"));
}

Precision PrecisionOfOperand(const Module& module, const Instruction& product, size_t index) {
  const Shape input = module.OperandShape(product, index);
  if (input.dimensions.empty() && index > 0) return Precision::kNoProduct;
  return PrecisionOf(input.Bytes() / input.Elements(), StartsWithAny(input.TypeName(), {"s", "u"}));
}

}  // namespace

bool IsProduct(const Instruction& instruction) {
  if (instruction.opcode != "custom-call")
    return IsAnyOf(instruction.opcode, {"dot", "convolution", "ragged-dot", "scaled-dot"});
  return StartsWithAny(instruction.custom_call_target(),
                       {"__cublas$gemm", "__cublas$lt$matmul", "__cudnn$conv", "__cudnn$fmha",
                        "__onednn$matmul", "te_fused_attn_"}) &&
         !Contains(instruction.custom_call_target(), "Reorder");
}

// Inputs of different types are multiplied in the wider one.
Precision ProductPrecision(const Module& module, const Instruction& instruction) {
  return std::max(PrecisionOfOperand(module, instruction, 0),
                  PrecisionOfOperand(module, instruction, 1));
}

bool DependsOnValues(const Module& module, const Instruction& instruction) {
  if (instruction.opcode != "custom-call") return instruction.opcode == "ragged-dot";
  const std::string_view mask = After(module.BackendConfig(instruction), "mask_type");
  return mask.starts_with("PADDING") || std::fmod(NumberAt(mask).value_or(0), 2) == 1;
}

double ProductFlops(const Module& module, const Instruction& instruction) {
  const Shape left = module.OperandShape(instruction, 0);
  const Shape right = module.OperandShape(instruction, 1);
  const Shape whole = instruction.shape();
  const Shape& result = whole.First();
  const std::string_view target = instruction.custom_call_target();
  const Message message = instruction.message;
  if (instruction.opcode == "convolution") return ConvolutionFlops(message, left, right, result);
  if (target.starts_with("__cudnn$conv")) {
    // A cuDNN call for a gradient describes the forward convolution, so its operands and result
    // have swapped roles.
    if (Contains(target, "BackwardInput")) return ConvolutionFlops(message, result, right, left);
    if (Contains(target, "BackwardFilter")) return ConvolutionFlops(message, left, result, right);
    return ConvolutionFlops(message, left, right, result);
  }
  if (target.starts_with("__cudnn$fmha")) return CudnnAttentionFlops(module, instruction);
  if (target.starts_with("te_")) return TransformerEngineAttentionFlops(module, instruction);
  const double rows = result.Elements() / result.Size(std::ssize(result.dimensions) - 1);
  if (target.starts_with("__onednn")) return 2 * result.Elements() * left.Elements() / rows;
  if (target.starts_with("__cublas")) {
    const std::string_view contracted =
        After(module.BackendConfig(instruction), "lhs_contracting_dimensions");
    return contracted.empty() ? NAN : 2 * result.Elements() * Product(left, ListAt(contracted));
  }
  if (instruction.opcode != "ragged-dot") {
    const Message numbers = message.Child(InstructionProto::kDotDimensions);
    return 2 * result.Elements() * Product(left, numbers.Integers(DotDimensions::kLhsContracting));
  }
  // Where the contracted dimension is the ragged one, the groups share it.
  const Message ragged = message.Child(InstructionProto::kRaggedDotDimensions);
  const std::vector<int64_t> contracted =
      ragged.Child(RaggedDotDimensions::kDot).Integers(DotDimensions::kLhsContracting);
  const bool shared =
      std::ranges::find_first_of(contracted, ragged.Integers(RaggedDotDimensions::kLhsRagged)) !=
      contracted.end();
  return 2 * result.Elements() * Product(left, contracted) / (shared ? result.Size(0) : 1);
}

}  // namespace stepscope::hlo

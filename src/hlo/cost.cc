#include "hlo/cost.h"

#include <algorithm>

#include "base/text.h"
#include "hlo/config.h"
#include "hlo/products.h"

namespace stepscope::hlo {
namespace {

enum class Kind : uint8_t { kUnknown, kFree, kMoves, kReadsPart, kElementwise };

Kind KindOf(std::string_view opcode) {
  static const HashMap<std::string_view, Kind> kKinds = [] {
    HashMap<std::string_view, Kind> kinds;
    const auto add = [&](Kind kind, std::string_view opcodes) {
      for (const std::string_view name : Split(opcodes, ' ')) kinds[name] = kind;
    };
    add(Kind::kFree,
        "parameter constant tuple get-tuple-element bitcast after-all add-dependency domain "
        "opt-barrier partition-id replica-id get-dimension-size copy-done all-reduce-done "
        "all-gather-done collective-permute-done async-update async-done send-done recv-done");
    add(Kind::kMoves,
        "copy copy-start broadcast reshape dynamic-reshape transpose reverse concatenate pad iota "
        "dynamic-update-slice set-dimension-size infeed outfeed send recv all-gather "
        "all-gather-start all-to-all ragged-all-to-all collective-permute collective-permute-start "
        "collective-broadcast rng rng-bit-generator rng-get-and-update-state "
        "exponential exponential-minus-one log log-plus-one logistic power sqrt cbrt rsqrt tanh "
        "sine cosine tan atan2 erf asin acos asinh acosh atanh sinh cosh");
    add(Kind::kReadsPart, "slice dynamic-slice gather");
    add(Kind::kElementwise,
        "add subtract multiply divide remainder maximum minimum negate abs sign ceil floor "
        "round-nearest-afz round-nearest-even and or xor not shift-left shift-right-arithmetic "
        "shift-right-logical popcnt count-leading-zeros compare select clamp convert "
        "bitcast-convert stochastic-convert reduce-precision is-finite real imag complex mulhi "
        "all-reduce all-reduce-start reduce-scatter");
    return kinds;
  }();
  return FindOr(kKinds, opcode, Kind::kUnknown);
}

double Bits(double size) { return size < 2 ? 0 : std::ceil(std::log2(size)); }

class Model {
 public:
  explicit Model(const Module& module) : module_(module) {}

  double Flops(const Instruction& instruction) {
    const std::string_view opcode = instruction.opcode;
    const Kind kind = KindOf(opcode);
    if (kind != Kind::kUnknown)
      return kind == Kind::kElementwise ? instruction.shape().Elements() : 0;
    if (IsProduct(instruction)) {
      const double flops = ProductFlops(module_, instruction);
      if (!(flops <= largest_product_)) {
        largest_product_ = flops;
        precision_ = ProductPrecision(module_, instruction);
        if (DependsOnValues(module_, instruction)) basis_ = std::max(basis_, Basis::kEstimated);
      }
      return flops;
    }
    if (opcode == "custom-call") return StatedCost(instruction, "flops");
    if (IsAnyOf(opcode, {"fusion", "call", "async-start", "while"}))
      return Repeats(instruction) * Sum(instruction, 0, &Model::Flops);
    const double inputs = module_.OperandShape(instruction, 0).Elements();
    if (opcode == "sort") return inputs * Bits(inputs);
    if (opcode == "fft") {
      double flops = 8 * inputs;
      for (const int64_t length : instruction.message.Integers(InstructionProto::kFftLength))
        flops *= std::floor(std::log2(std::max<int64_t>(length, 1)));
      return flops;
    }
    return ApplyingFlops(instruction, inputs);
  }

  double Bytes(const Instruction& instruction) {
    const std::string_view opcode = instruction.opcode;
    const Kind kind = KindOf(opcode);
    if (kind == Kind::kFree) return 0;
    if (kind == Kind::kReadsPart) return 2 * instruction.shape().Bytes();
    if (opcode == "conditional") return NAN;
    if (opcode == "fusion") return FusionBytes(instruction);
    if (IsAnyOf(opcode, {"call", "async-start", "while"}))
      return Repeats(instruction) * Sum(instruction, 0, &Model::Bytes);
    if (opcode == "dynamic-update-slice") return 2 * UpdateShape(instruction).Bytes();
    if (opcode == "scatter") return 3 * UpdateShape(instruction).Bytes();
    Shape result = instruction.shape();
    if (opcode == "custom-call") {
      if (const double stated = StatedCost(instruction, "bytes_accessed"); stated >= 0)
        return stated;
      // A library's scratch space comes last among the results.
      if (IsProduct(instruction) && result.members.size() > 1 &&
          IsAnyOf(result.members.back().TypeName(), {"s8", "u8"}))
        result.members.pop_back();
    }
    // The result of an asynchronous start is a tuple that already includes its operands.
    const bool repeats_operands =
        result.is_tuple() &&
        IsAnyOf(opcode, {"copy-start", "all-gather-start", "collective-permute-start"});
    return result.Bytes() + (repeats_operands ? 0 : OperandBytes(module_, instruction));
  }

  Precision precision() const { return precision_; }
  Basis basis() const { return basis_; }

 private:
  using Measure = double (Model::*)(const Instruction&);

  // Sums a measure over a called computation. Results are cached, and a recursive call gives NaN.
  double Sum(const Instruction& caller, size_t index, Measure measure) {
    constexpr int kDeepestCall = 128;
    const Computation* computation = module_.Called(caller, index);
    if (computation == nullptr || depth_ > kDeepestCall) return NAN;
    const auto [entry, added] = sums_.try_emplace({computation, measure == &Model::Flops}, NAN);
    if (!added) return entry->second;
    double sum = 0;
    ++depth_;
    for (const Instruction& inner : module_.Body(*computation)) sum += (this->*measure)(inner);
    --depth_;
    return entry->second = sum;
  }

  // The shape of what a scatter or a dynamic-update-slice writes.
  Shape UpdateShape(const Instruction& update) const {
    return module_.OperandShape(update,
                                update.opcode == "scatter" ? update.operands.size() - 1 : 1);
  }

  double Repeats(const Instruction& instruction) const {
    if (instruction.opcode != "while") return 1;
    return NumberAt(After(After(module_.BackendConfig(instruction), "known_trip_count"), "n"))
        .value_or(NAN);
  }

  // The cost that a Pallas kernel states for itself. If it claims fewer bytes than its own result
  // has, the claim is careless or is for one block of its grid, so its FLOPs are not believed
  // either.
  double StatedCost(const Instruction& call, std::string_view what) {
    if (IsAnyOf(call.custom_call_target(), {"AllocateBuffer", "Sharding", "NopReturnToken"}))
      return 0;
    const std::string_view estimate = After(module_.BackendConfig(call), "cost_estimate");
    if (estimate.empty()) return NAN;
    basis_ = Basis::kStated;
    const double bytes = NumberAt(After(estimate, "bytes_accessed")).value_or(0);
    if (bytes == 0 || bytes < call.shape().First().Bytes()) return NAN;
    return NumberAt(After(estimate, what)).value_or(NAN);
  }

  // The FLOPs of an instruction that applies a computation many times, such as a reduction.
  double ApplyingFlops(const Instruction& instruction, double inputs) {
    const std::string_view opcode = instruction.opcode;
    const double each = Sum(instruction, 0, &Model::Flops);
    const double outputs = instruction.shape().First().Elements();
    if (opcode == "reduce") return each * (inputs - outputs);
    if (opcode == "map") return each * outputs;
    if (opcode == "scatter") return each * UpdateShape(instruction).Elements();
    double window = 1;
    for (const Message dimension :
         instruction.message.Child(InstructionProto::kWindow).All(kOnlyField))
      window *= static_cast<double>(dimension.Integer(WindowDimension::kSize));
    if (opcode == "reduce-window") return each * (window - 1) * outputs;
    if (opcode != "select-and-scatter") return NAN;
    return module_.OperandShape(instruction, 1).Elements() *
           (each * (window - 1) + Sum(instruction, 1, &Model::Flops));
  }

  const Instruction* ThroughBitcasts(const Instruction* instruction) const {
    constexpr int kLongestChain = 8;
    for (int i = 0; i < kLongestChain && instruction != nullptr && instruction->opcode == "bitcast";
         ++i)
      instruction = module_.Operand(*instruction, 0);
    return instruction;
  }

  // A fusion reads only the slices that it takes, and writes only those that it updates.
  double FusionBytes(const Instruction& fusion) const {
    const Computation* fused = module_.Called(fusion, 0);
    const Instruction* root = fused ? module_.Root(*fused) : nullptr;
    if (root == nullptr) return NAN;
    double bytes = 0;
    std::vector<const Instruction*> updates;
    for (size_t i = 0; i < (root->opcode == "tuple" ? root->operands.size() : 1); ++i) {
      const Instruction* result =
          ThroughBitcasts(root->opcode == "tuple" ? module_.Operand(*root, i) : root);
      if (result == nullptr) return NAN;
      const bool in_place = IsAnyOf(result->opcode, {"dynamic-update-slice", "scatter"});
      if (in_place) updates.push_back(result);
      bytes += (in_place ? UpdateShape(*result) : result->shape()).Bytes();
    }
    std::map<const Instruction*, double> read;
    for (const Instruction& user : module_.Body(*fused)) {
      for (size_t i = 0; user.opcode != "bitcast" && i < user.operands.size(); ++i) {
        const Instruction* source = ThroughBitcasts(module_.Operand(user, i));
        if (source == nullptr || source->opcode != "parameter" ||
            (i == 0 && std::ranges::count(updates, &user) > 0))
          continue;
        const bool reads_part = i == 0 && KindOf(user.opcode) == Kind::kReadsPart;
        read[source] = reads_part ? read[source] + user.shape().Bytes() : INFINITY;
      }
    }
    for (const auto& [parameter, wanted] : read)
      bytes += std::min(parameter->shape().Bytes(), wanted);
    return bytes;
  }

  const Module& module_;
  std::map<std::pair<const Computation*, bool>, double> sums_;
  int depth_ = 0;
  double largest_product_ = -1;
  Precision precision_ = Precision::kNoProduct;
  Basis basis_ = Basis::kCounted;
};

}  // namespace

Cost CostOf(const Module& module, const Instruction& instruction) {
  Model model(module);
  return {Known(model.Flops(instruction)), Known(model.Bytes(instruction)), std::nullopt,
          model.precision(), model.basis()};
}

double OperandBytes(const Module& module, const Instruction& instruction) {
  double bytes = 0;
  for (size_t i = 0; i < instruction.operands.size(); ++i)
    bytes += module.OperandShape(instruction, i).Bytes();
  return bytes;
}

std::vector<std::pair<const Instruction*, double>> FusedFlops(const Module& module,
                                                              const Instruction& fusion) {
  Model model(module);
  std::vector<std::pair<const Instruction*, double>> parts;
  for (const Instruction* inner : module.Wrapped(fusion)) {
    const double flops = inner->opcode == "fusion" ? 0 : model.Flops(*inner);
    if (flops > 0) parts.emplace_back(inner, flops);
  }
  return parts;
}

}  // namespace stepscope::hlo

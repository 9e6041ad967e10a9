// The cost of fused attention, in PyTorch itself and in the libraries that register operators.

#include <algorithm>
#include <array>

#include "import/chrome/torch_cost/formulas.h"

namespace stepscope::chrome {
namespace {

// The lengths of packed sequences are in a tensor, so only bounds on their cost are known. Its
// middle is taken if the upper bound is at most this many times the lower.
constexpr double kWidestBounds = 1.25;

// A call's arguments other than its queries, keys and values.
struct Settings {
  std::optional<AttentionMask> mask;
  bool heads_first = false;  // The axis of heads comes before the axis of positions.
  double sequences = NAN;    // The number of sequences, if they are packed end to end.
  double longest_query = NAN;
  double longest_key = NAN;
  bool cached = false;  // The keys are a cache, of which only a part is in use.
};

// The number of query-key pairs and of keys in one head, over all sequences.
struct Extent {
  double scores = NAN;
  double keys = NAN;
  Basis basis = Basis::kCounted;
};

Extent Between(double least, double most, double keys) {
  if (most > kWidestBounds * least || least > kWidestBounds * most) return {};
  return {(least + most) / 2, keys, least == most ? Basis::kCounted : Basis::kEstimated};
}

Extent PackedExtent(const Settings& settings, double queries, double keys) {
  const AttentionMask& mask = *settings.mask;
  const double count = settings.sequences;
  const double mean = queries / count;
  const double longest = settings.longest_key;
  if (settings.cached) {
    if (count == 1) return {mask.Scores(queries, longest), longest, Basis::kEstimated};
    // A causal sequence has at least its own queries as keys.
    if (mask.after != 0) return {};
    return Between(count * mask.Scores(mean, mean), count * mask.Scores(mean, longest),
                   count * longest);
  }
  if (count == 1 || (queries == count * settings.longest_query && keys == count * longest))
    return {count * mask.Scores(mean, keys / count), keys};
  if (queries != keys || settings.longest_query != longest) return {};
  // Equal lengths cost the least, and as many of the longest as will fit cost the most.
  const double rest = std::fmod(queries, longest);
  return Between(
      count * mask.Scores(mean, mean),
      std::floor(queries / longest) * mask.Scores(longest, longest) + mask.Scores(rest, rest),
      keys);
}

// The queries are the argument `first`, and the keys and values follow. Those may have fewer heads.
Cost AttentionCost(const Call& call, size_t first, bool backward, const Settings& settings) {
  const Operand& queries = call[first];
  const Operand& keys = call[first + 1];
  const Operand& values = call[first + 2];
  const bool packed = !std::isnan(settings.sequences);
  if (!settings.mask || (!packed && (queries.rank() != 4 || settings.cached))) return {};
  const size_t head_axis = settings.heads_first && !packed ? 2 : 1;
  const auto positions = [&](const Operand& tensor) {
    return tensor.Elements() / tensor.shape.FromEnd(head_axis) / tensor.shape.FromEnd(0);
  };
  const double batch = queries.shape[0];
  const Extent extent =
      packed ? PackedExtent(settings, positions(queries), positions(keys))
             : Extent{batch * settings.mask->Scores(positions(queries) / batch,
                                                    keys.shape.FromEnd(3 - head_axis)),
                      positions(keys)};
  const double key_width = queries.shape.FromEnd(0);
  const double value_width = values.shape.FromEnd(0);
  const double result =
      queries.Elements() / key_width * value_width * std::max(queries.type.bytes, 2.0);
  const double bytes =
      queries.Bytes() + result + (keys.Bytes() + values.Bytes()) * (extent.keys / positions(keys));
  // The backward pass reads queries, keys, values and result, reads the result's gradient, and
  // writes three gradients. That is twice the bytes.
  Cost cost = CostFrom(AttentionFlops(queries.shape.FromEnd(head_axis) * extent.scores, key_width,
                                      value_width, backward),
                       bytes * (backward ? 2 : 1), extent.basis);
  if (cost.flops) cost.precision = PrecisionOf(queries.type.bytes, /*integer=*/false);
  return cost;
}

// A side of a window is open if it is negative or not given.
double Reach(std::optional<double> side) { return Known(side.value_or(-1)).value_or(INFINITY); }

enum class Backend : uint8_t {
  kPublic,     // Like scaled_dot_product_attention: heads first, and a causal mask from the start.
  kFlash,      // A causal mask from the end, and a window with two sides.
  kEfficient,  // A number for the mask: 1 is causal from the start, and 2 from the end.
};

// Where PyTorch's own operators take their arguments.
struct AtenForm {
  std::string_view names;
  Backend backend;
  size_t causal;
  // The queries' start offsets. The keys' offsets and the two longest lengths follow.
  size_t starts = kAbsent;
  size_t window = kAbsent;
  size_t keys_used = kAbsent;
  size_t queries = 0;
};
constexpr std::array<AtenForm, 7> kForward{{
    {"_scaled_dot_product_flash_attention_for_cpu _scaled_dot_product_flash_attention",
     Backend::kPublic, 4},
    {"_scaled_dot_product_fused_attention_overrideable", Backend::kPublic, 5},
    {"_scaled_dot_product_cudnn_attention _scaled_dot_product_efficient_attention",
     Backend::kPublic, 6},
    {"_cudnn_attention_forward", Backend::kPublic, 10, 4},
    {"_flash_attention_forward", Backend::kFlash, 8, 3, 11, 13},
    {"_flash_attention_forward_no_dropout_inplace", Backend::kFlash, 9, 4, 12, 14, 1},
    {"_efficient_attention_forward", Backend::kEfficient, 9, 4, 13, 12},
}};
constexpr std::array<AtenForm, 6> kBackward{{
    {"_scaled_dot_product_flash_attention_for_cpu_backward", Backend::kPublic, 7},
    {"_scaled_dot_product_flash_attention_backward "
     "_scaled_dot_product_efficient_attention_backward",
     Backend::kPublic, 11},
    {"_scaled_dot_product_fused_attention_overrideable_backward", Backend::kPublic, 13},
    {"_scaled_dot_product_cudnn_attention_backward _cudnn_attention_backward", Backend::kPublic, 14,
     9},
    {"_flash_attention_backward", Backend::kFlash, 11, 6, 15},
    {"_efficient_attention_backward", Backend::kEfficient, 14, 6, 18},
}};

std::optional<AttentionMask> MaskOf(const Call& call, const AtenForm& form) {
  AttentionMask mask{.aligns_ends = form.backend == Backend::kFlash};
  std::optional<bool> causal = call[form.causal].Flag();
  if (form.backend == Backend::kEfficient) {
    const std::optional<double> type = call[form.causal].Integer();
    causal = type ? std::optional(*type != 0) : std::nullopt;
    mask.aligns_ends = type == 2.0;
    // This window's size includes the query's own position.
    mask.before = Reach(call[form.window].Integer().value_or(0) - 1);
  } else if (form.backend == Backend::kFlash) {
    // The overload for FP8 has three tensors of scales before the window.
    const size_t window = form.window + (call[form.window - 1].is_tensor ? 3 : 0);
    mask.before = Reach(call[window].Integer());
    mask.after = Reach(call[window + 1].Integer());
  }
  if (causal == true) mask.after = 0;
  return causal ? std::optional(mask) : std::nullopt;
}

Cost AtenAttention(const Call& call, const AtenForm& form, bool backward) {
  Settings settings{.mask = MaskOf(call, form),
                    .heads_first = form.backend == Backend::kPublic,
                    .cached = call[form.keys_used].is_tensor};
  if (call[form.starts].Elements() > 1) {
    settings.sequences = call[form.starts].Elements() - 1;
    settings.longest_query = call[form.starts + 2].Integer().value_or(NAN);
    settings.longest_key = call[form.starts + 3].Integer().value_or(NAN);
  }
  return AttentionCost(call, backward ? 1 : form.queries, backward, settings);
}

// FlashAttention and its ports move their arguments about from version to version. In all of them,
// the causal flag is the first that is followed by the two sides of a window.
std::optional<AttentionMask> FindMask(const Call& call) {
  for (size_t i = 0; i < call.size(); ++i) {
    Numbers window = call[i + 1].List();
    if (call[i + 1].Integer() && call[i + 2].Integer())
      window = {{*call[i + 1].Integer(), *call[i + 2].Integer()}};
    if (!call[i].Flag() || window.size() != 2) continue;
    // A positive number after the window asks for chunks or sinks, which change the mask.
    if (call[i + 3].Integer() > 0.0) return std::nullopt;
    return AttentionMask{Reach(window[0]), call[i].Flag() == true ? 0 : Reach(window[1]), true};
  }
  return std::nullopt;
}

// Takes queries, keys and values, whose last two axes are heads and their width, or whose last one
// is both. The keys and values may be the new ones or the whole cache.
Cost WithPagedTerms(const Call& call, Cost cost) {
  const auto width = [&](size_t i) {
    return call[i].shape.FromEnd(0) * (call[i].rank() > 2 ? call[i].shape.FromEnd(1) : 1);
  };
  const double queries_and_results = width(0) * (1 + width(2) / width(1));
  const double kv_bytes = width(1) * call[1].type.bytes + width(2) * call[2].type.bytes;
  const bool counted = cost.flops && cost.basis == Basis::kCounted;
  if (counted || call[0].rank() > 3 || !Known(queries_and_results + kv_bytes + call[0].type.bytes))
    return cost;
  cost.flops_per_score = 2 * queries_and_results;
  cost.bytes_per_kv_token = kv_bytes;
  cost.bytes_per_token = queries_and_results * call[0].type.bytes;
  cost.precision = PrecisionOf(call[0].type.bytes, /*integer=*/false);
  return cost;
}

// In FlashAttention and its ports, the first tensor of integers has the queries' start offsets, and
// the first two integers are the longest lengths. Any further tensor of integers, other than the
// keys' offsets, describes a cache.
Cost LibraryAttention(const Call& call, bool backward) {
  const size_t first = backward ? 1 : 0;
  std::vector<const Operand*> lists;
  Numbers integers;
  for (const Operand& operand : call) {
    if (operand.is_tensor && operand.type.kind == ElementType::kInteger && operand.type.bytes == 4)
      lists.push_back(&operand);
    if (operand.Integer()) integers.values.push_back(*operand.Integer());
  }
  Settings settings{.mask = FindMask(call), .cached = !lists.empty()};
  if (call[first].rank() == 3 && !lists.empty()) {
    settings.sequences = lists[0]->Elements() - 1;
    settings.longest_query = integers[0];
    settings.longest_key = integers[1];
    settings.cached = lists.size() != 2 || lists[1]->shape.values != lists[0]->shape.values;
  }
  const Cost cost = AttentionCost(call, first, backward, settings);
  return settings.cached && !backward ? WithPagedTerms(call, cost) : cost;
}

}  // namespace

void AddAttention(Formulas& formulas) {
  const auto add = [&](std::string_view names, const std::function<Cost(const Call&)>& cost) {
    formulas.Add(names, {.cost = cost, .reads_scalars = true});
  };
  for (const AtenForm& form : kForward)
    add(form.names, [&](const Call& call) { return AtenAttention(call, form, false); });
  for (const AtenForm& form : kBackward)
    add(form.names, [&](const Call& call) { return AtenAttention(call, form, true); });
  add("flash_attn::_flash_attn_forward flash_attn::_flash_attn_varlen_forward FlashAttnFunc "
      "FlashAttnVarlenFunc flash_attn_3::_flash_attn_forward flash_attn_3::fwd _vllm_fa3_C::fwd "
      "_vllm_fa2_C::varlen_fwd sgl_kernel::fwd aiter::mha_fwd aiter::mha_varlen_fwd "
      "aiter::fmha_v3_fwd aiter::fmha_v3_varlen_fwd aiter::mha_batch_prefill",
      [](const Call& call) { return LibraryAttention(call, false); });
  formulas.Add(
      "vllm::unified_attention vllm::unified_attention_with_output "
      "sglang::unified_attention_with_output",
      {[](const Call& call) { return WithPagedTerms(call, {}); }});
  add("flash_attn::_flash_attn_backward flash_attn::_flash_attn_varlen_backward "
      "flash_attn_3::_flash_attn_backward flash_attn_3::bwd aiter::mha_bwd aiter::mha_varlen_bwd "
      "aiter::fmha_v3_bwd aiter::fmha_v3_varlen_bwd",
      [](const Call& call) { return LibraryAttention(call, true); });
}

}  // namespace stepscope::chrome

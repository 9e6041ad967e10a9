#pragma once

#include <cmath>
#include <cstdint>
#include <optional>
#include <string_view>

namespace stepscope {

// The type of the inputs to an op's matrix products, which decides the peak rate that it is
// compared with. k8Bit is floating point.
enum class Precision : uint8_t { kNoProduct, k4Bit, kInt8, k8Bit, k16Bit, k32Bit, k64Bit };
constexpr size_t kPrecisions = 7;

// How far a cost can be trusted.
enum class Basis : uint8_t {
  kCounted,    // It follows from shapes and types.
  kEstimated,  // It also depends on something that was not recorded, such as a tensor's values.
  kStated,     // A kernel's author wrote it down, and nothing checked it.
};

// The FLOPs and bytes of one execution of an op.
struct Cost {
  std::optional<double> flops;
  std::optional<double> bytes;
  // The part of bytes that is in the device's main memory, where the profile says.
  std::optional<double> main_memory_bytes;
  Precision precision = Precision::kNoProduct;
  Basis basis = Basis::kCounted;
  // The op makes one simple pass over its operands, so a compiler could fuse it with its
  // neighbours.
  bool fusible = false;
  // The number of elements moved. It replaces `bytes` where only the kernel's name tells the size
  // of an element.
  std::optional<double> untyped_elements;
  // The tensors' sizes were not recorded, so the figures are for one block of a kernel's grid.
  bool per_block = false;
  // Attention over a paged cache costs what the lengths of the requests make it, and only a
  // server's marker has those. These give the cost from the sums of those lengths.
  double flops_per_score = 0;
  double bytes_per_kv_token = 0;
  double bytes_per_token = 0;

  bool operator==(const Cost&) const = default;
};

// Cost formulas use NaN for an unknown value. This turns their result into an optional.
inline std::optional<double> Known(double value) {
  return std::isfinite(value) && value >= 0 ? std::optional(value) : std::nullopt;
}

Precision PrecisionOf(double bytes_per_element, bool integer);
std::string_view NameOf(Precision precision);

// The keys that a query attends to, counted from the query's own position. In a causal mask,
// `after` is zero.
struct AttentionMask {
  double before = INFINITY;
  double after = INFINITY;
  // The last query lines up with the last key. Otherwise the first lines up with the first.
  bool aligns_ends = false;

  // The number of query-key pairs that the mask allows, in one head of one sequence.
  double Scores(double queries, double keys) const;
};

// `scores` is the number of query-key pairs over all heads and sequences.
double AttentionFlops(double scores, double key_width, double value_width, bool backward);

}  // namespace stepscope

#include "hlo/shape.h"

#include <array>

#include "base/wire.h"

namespace stepscope::hlo {
namespace {

constexpr int kDeepestTuple = 64;
constexpr uint64_t kTuple = 13;
constexpr int kUnknown = -1;

// By XLA's PrimitiveType.
constexpr std::array kElementBits{kUnknown, 8, 8,        16, 32, 64, 8,   16, 32, 64, 16, 32,
                                  64,       0, kUnknown, 64, 16, 0,  128, 8,  8,  4,  4,  8,
                                  8,        8, 2,        2,  8,  8,  1,   1,  4,  8};

}  // namespace

std::optional<double> ShapeBytes(std::string_view shape, int depth) {
  uint64_t type = 0;
  double elements = 1;
  double members = 0;
  try {
    for (WireReader in(shape); in.Next();) {
      if (in.field() == 2) type = in.Unsigned();
      if (in.field() == 3)
        in.ForEachInteger([&](int64_t size) { elements *= static_cast<double>(size); });
      if (in.field() != 4) continue;
      const std::optional<double> member =
          depth < kDeepestTuple ? ShapeBytes(in.Bytes(), depth + 1) : std::nullopt;
      if (!member) return std::nullopt;
      members += *member;
    }
  } catch (const MalformedWire&) {
    return std::nullopt;
  }
  if (type == kTuple) return members;
  if (type >= kElementBits.size() || kElementBits[type] == kUnknown || elements < 0)
    return std::nullopt;
  return elements * kElementBits[type] / 8;
}

}  // namespace stepscope::hlo

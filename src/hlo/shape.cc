#include "hlo/shape.h"

#include <fmt/format.h>

#include <array>
#include <cmath>

#include "hlo/fields.h"
#include "hlo/message.h"

namespace stepscope::hlo {
namespace {

constexpr int kDeepestTuple = 64;
// This limit guards memory, since an empty member takes two bytes in the file and a hundred when
// parsed. A tuple of 100,000 arrays fits.
constexpr size_t kLongestShape = size_t{4} << 20;
constexpr uint64_t kTuple = 13;

struct ElementType {
  std::string_view name;
  double bits;
};

constexpr std::array<ElementType, 34> kTypes{
    {{"?", NAN},        {"pred", 8},  {"s8", 8},       {"s16", 16},          {"s32", 32},
     {"s64", 64},       {"u8", 8},    {"u16", 16},     {"u32", 32},          {"u64", 64},
     {"f16", 16},       {"f32", 32},  {"f64", 64},     {"tuple", 0},         {"opaque", NAN},
     {"c64", 64},       {"bf16", 16}, {"token", 0},    {"c128", 128},        {"f8e5m2", 8},
     {"f8e4m3fn", 8},   {"s4", 4},    {"u4", 4},       {"f8e4m3b11fnuz", 8}, {"f8e5m2fnuz", 8},
     {"f8e4m3fnuz", 8}, {"s2", 2},    {"u2", 2},       {"f8e4m3", 8},        {"f8e3m4", 8},
     {"s1", 1},         {"u1", 1},    {"f4e2m1fn", 4}, {"f8e8m0fnu", 8}}};

std::string LayoutText(Message layout) {
  std::string more;
  for (const Message tile : layout.All(LayoutProto::kTiles))
    more +=
        fmt::format("{}({})", more.empty() ? "T" : "", fmt::join(tile.Integers(kOnlyField), ","));
  if (layout.Integer(LayoutProto::kElementBits) != 0)
    more += fmt::format("E({})", layout.Integer(LayoutProto::kElementBits));
  if (layout.Integer(LayoutProto::kMemorySpace) != 0)
    more += fmt::format("S({})", layout.Integer(LayoutProto::kMemorySpace));
  const std::vector<int64_t> order = layout.Integers(LayoutProto::kMinorToMajor);
  if (order.empty() && more.empty()) return {};
  return fmt::format("{{{}{}{}}}", fmt::join(order, ","), more.empty() ? "" : ":", more);
}

}  // namespace

Shape Shape::Parse(std::string_view message, int depth) {
  if (message.size() > kLongestShape) return {};
  Shape shape;
  try {
    for (WireReader in(message); in.Next() && depth < kDeepestTuple;) {
      if (in.field() == ShapeProto::kElementType)
        shape.type = in.Unsigned() < kTypes.size() ? in.Unsigned() : 0;
      if (in.field() == ShapeProto::kDimensions)
        in.ForEachInteger([&](int64_t size) { shape.dimensions.push_back(size); });
      if (in.field() == ShapeProto::kTupleShapes)
        shape.members.push_back(Parse(in.Bytes(), depth + 1));
      if (in.field() == ShapeProto::kLayout) shape.layout = in.Bytes();
    }
  } catch (const MalformedWire&) {
    return {};
  }
  return shape;
}

bool Shape::is_tuple() const { return type == kTuple; }

const Shape& Shape::First() const { return members.empty() ? *this : members[0].First(); }

std::string_view Shape::TypeName() const { return kTypes[type].name; }

double Shape::Size(int64_t dimension) const {
  // An unbounded dynamic dimension is negative.
  const bool known =
      dimension >= 0 && dimension < std::ssize(dimensions) && dimensions[dimension] >= 0;
  return known ? static_cast<double>(dimensions[dimension]) : NAN;
}

double Shape::Elements() const {
  double elements = is_tuple() ? 0 : 1;
  for (int64_t i = 0; i < std::ssize(dimensions); ++i) elements *= Size(i);
  for (const Shape& member : members) elements += member.Elements();
  return type == 0 ? NAN : elements;
}

double Shape::Bytes() const {
  double bytes = is_tuple() ? 0 : std::ceil(Elements() * kTypes[type].bits / 8);
  for (const Shape& member : members) bytes += member.Bytes();
  return bytes;
}

std::string Shape::Text(bool with_layout) const {
  if (!is_tuple())
    return fmt::format("{}[{}]{}", TypeName(), fmt::join(dimensions, ","),
                       with_layout ? LayoutText({layout}) : "");
  std::string text;
  for (const Shape& member : members) text += (text.empty() ? "" : ", ") + member.Text(with_layout);
  return '(' + text + ')';
}

}  // namespace stepscope::hlo

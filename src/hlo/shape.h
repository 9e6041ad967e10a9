#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace stepscope::hlo {

struct Shape {
  uint64_t type = 0;  // XLA's PrimitiveType; 0 is unknown.
  std::vector<int64_t> dimensions;
  std::vector<Shape> members;  // Of a tuple.
  std::string_view layout;     // A LayoutProto.

  // A malformed ShapeProto gives a shape of unknown type.
  static Shape Parse(std::string_view message, int depth = 0);

  bool is_tuple() const;
  // The first array in it, at any depth.
  const Shape& First() const;
  std::string_view TypeName() const;
  double Elements() const;
  // Of one dimension, or NaN if there is no such one.
  double Size(int64_t dimension) const;
  // Without padding. NaN if an element type is unknown.
  double Bytes() const;
  // "f32[8,128]", or with its layout "f32[8,128]{1,0:T(8,128)}".
  std::string Text(bool with_layout = false) const;
};

}  // namespace stepscope::hlo

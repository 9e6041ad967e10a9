#pragma once

#include <cmath>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "import/chrome/parse/raw_event.h"

// The arguments of one call of a PyTorch operator, as record_shapes=True records them. Whatever is
// missing is NaN, and so is all that is worked out from it.
namespace stepscope::chrome {

struct Numbers {
  std::vector<double> values;

  static Numbers Parse(std::string_view list);
  size_t size() const { return values.size(); }
  double operator[](size_t i) const { return i < values.size() ? values[i] : NAN; }
  // FromEnd(0) is the last number.
  double FromEnd(size_t i) const { return (*this)[size() - 1 - i]; }
  double Product(size_t from = 0) const;
  // For a setting such as a stride, of which one value may stand for every axis.
  double OnAxis(size_t axis) const { return (*this)[size() == 1 ? 0 : axis]; }
};

struct ElementType {
  enum Kind : uint8_t { kBoolean, kInteger, kFloat, kComplex };  // In the order of promotion.
  Kind kind = kFloat;
  double bytes = NAN;
  double values = 1;  // FP4 packs two into each element.

  // From the name of its C++ type, such as "c10::BFloat16".
  static std::optional<ElementType> Named(std::string_view name);
};

struct Operand {
  bool is_tensor = false;
  bool is_list = false;
  Numbers shape;
  Numbers strides;
  ElementType type;
  // The elements of all the tensors in a list. PyTorch records no types for a list, and no shapes
  // for a long one.
  double listed_elements = NAN;
  std::string scalar;

  size_t rank() const { return shape.size(); }
  double Elements() const { return is_tensor ? shape.Product() : NAN; }
  // Along an axis with a stride of zero, the elements share their memory.
  double StoredElements() const;
  double Bytes() const { return StoredElements() * type.bytes; }
  // For an optional tensor.
  double BytesIfGiven() const { return is_tensor ? Bytes() : 0; }

  std::optional<double> Integer() const;
  std::optional<bool> Flag() const;
  Numbers List() const { return Numbers::Parse(scalar); }
  // The size of an element of the type that a `dtype` argument names.
  std::optional<double> NamedWidth() const;
};

class Call {
 public:
  explicit Call(const RawEvent& event);

  // It writes to its first argument.
  bool in_place() const { return in_place_; }
  size_t size() const { return operands_.size(); }
  const Operand& operator[](size_t i) const { return i < size() ? operands_[i] : absent_; }
  auto begin() const { return operands_.begin(); }
  auto end() const { return operands_.end(); }

  // The tensor that an `out=` overload writes to, which follows the inputs; or null.
  const Operand* Out(size_t inputs) const;
  // The bytes of the tensors among the first `count` arguments, or NaN if there are none.
  double TensorBytes(size_t count = SIZE_MAX) const;

 private:
  std::vector<Operand> operands_;
  Operand absent_;
  bool in_place_;
};

}  // namespace stepscope::chrome

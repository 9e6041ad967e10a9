#include "import/chrome/torch_cost/call.h"

#include <algorithm>
#include <array>

#include "base/text.h"
#include "import/chrome/parse/json.h"

namespace stepscope::chrome {
namespace {

std::vector<std::string> ItemsOf(std::string_view list) {
  // An item takes three bytes of text and a hundred in memory. No operator has this many.
  constexpr size_t kLongestList = size_t{4} << 20;
  if (list.size() > kLongestList) return {};
  const std::string padded = std::string(list) + std::string(kJsonPadding, '\0');
  std::vector<std::string> items;
  ForEachElement(padded.data(), [&](std::string_view value) { items.push_back(TextOf(value)); });
  return items;
}

double ListedElements(std::string_view shapes) {
  const std::vector<std::string> tensors = ItemsOf(shapes);
  double elements = tensors.empty() ? NAN : 0;
  for (const std::string& shape : tensors) elements += Numbers::Parse(shape).Product();
  return elements;
}

}  // namespace

Numbers Numbers::Parse(std::string_view list) {
  Numbers numbers;
  for (const std::string& text : ItemsOf(list))
    numbers.values.push_back(ParseNumber<double>(text).value_or(NAN));
  return numbers;
}

double Numbers::Product(size_t from) const {
  double product = 1;
  for (size_t i = from; i < values.size(); ++i) product *= values[i];
  return product;
}

std::optional<ElementType> ElementType::Named(std::string_view name) {
  if (name == "bool") return {{kBoolean, 1}};
  if (Contains(name, "complex<"))
    return {{kComplex, Contains(name, "double") ? 16.0 : (Contains(name, "float") ? 8.0 : 4.0)}};
  if (Contains(name, "Float4")) return {{kFloat, 1, 2}};
  if (Contains(name, "Float8")) return {{kFloat, 1}};
  if (ContainsAny(name, {"Half", "BFloat16"})) return {{kFloat, 2}};
  if (name == "float") return {{kFloat, 4}};
  if (name == "double") return {{kFloat, 8}};
  if (Contains(name, "char")) return {{kInteger, 1}};
  if (Contains(name, "short")) return {{kInteger, 2}};
  if (ContainsAny(name, {"long", "int64"})) return {{kInteger, 8}};
  if (IsAnyOf(name, {"int", "unsigned int"})) return {{kInteger, 4}};
  return std::nullopt;
}

double Operand::StoredElements() const {
  double elements = is_tensor ? 1 : NAN;
  for (size_t axis = 0; axis < rank(); ++axis)
    elements *= strides[axis] == 0 ? std::min(shape[axis], 1.0) : shape[axis];
  return elements;
}

std::optional<double> Operand::Integer() const { return ParseNumber<int64_t>(scalar); }

std::optional<bool> Operand::Flag() const {
  return IsAnyOf(scalar, {"True", "False"}) ? std::optional(scalar == "True") : std::nullopt;
}

std::optional<double> Operand::NamedWidth() const {
  // In the order of c10::ScalarType, from Byte to BFloat16. The later ones in use take one byte.
  constexpr std::array<double, 16> kWidths{1, 1, 2, 4, 8, 2, 4, 8, 4, 8, 16, 1, 1, 1, 4, 2};
  const std::optional<size_t> number = ParseNumber<size_t>(scalar);
  if (!number) return std::nullopt;
  return *number < kWidths.size() ? kWidths[*number] : 1;
}

Call::Call(const RawEvent& event) : in_place_(Unquoted(event.name).ends_with('_')) {
  const std::vector<std::string> shapes = ItemsOf(event[Arg::kInputDims]);
  const std::vector<std::string> strides = ItemsOf(event[Arg::kInputStrides]);
  const std::vector<std::string> types = ItemsOf(event[Arg::kInputTypes]);
  const std::vector<std::string> scalars = ItemsOf(event[Arg::kConcreteInputs]);
  operands_.resize(shapes.empty() ? 0 : std::max(shapes.size(), scalars.size()));
  for (size_t i = 0; i < size(); ++i) {
    const auto item = [&](const std::vector<std::string>& list) {
      return i < list.size() ? std::string_view(list[i]) : "";
    };
    Operand& operand = operands_[i];
    operand.scalar = item(scalars);
    if (item(types) == "TensorList" || std::ranges::count(item(shapes), '[') > 1) {
      operand.is_list = true;
      operand.listed_elements = ListedElements(item(shapes));
      continue;
    }
    const std::optional<ElementType> type = ElementType::Named(item(types));
    operand.shape = Numbers::Parse(item(shapes));
    operand.strides = Numbers::Parse(item(strides));
    operand.is_tensor = operand.rank() > 0 || (type && i < shapes.size());
    operand.type = type.value_or(ElementType());
  }
}

const Operand* Call::Out(size_t inputs) const {
  return size() > inputs && operands_.back().is_tensor ? &operands_.back() : nullptr;
}

double Call::TensorBytes(size_t count) const {
  std::optional<double> bytes;
  for (size_t i = 0; i < std::min(count, size()); ++i) {
    if (operands_[i].is_tensor) bytes = bytes.value_or(0) + operands_[i].Bytes();
  }
  return bytes.value_or(NAN);
}

}  // namespace stepscope::chrome

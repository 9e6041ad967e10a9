#include "import/names/pytorch.h"

#include <fmt/core.h>

#include "base/text.h"
#include "import/names/communication.h"

namespace stepscope {

std::string_view OperatorCategory(std::string_view name) {
  if (OperatorCommunicates(name)) return "collective";
  if (StartsWithAny(name, {"autograd::", "torch::autograd::"}) || Contains(name, "Backward")) {
    return "autograd";
  }
  if (!ConsumePrefix(name, "aten::")) return "other";
  if (IsAnyOf(name,
              {"mm", "addmm", "bmm", "baddbmm", "addbmm", "matmul", "linear", "einsum", "mv",
               "addmv", "dot", "_scaled_mm", "_int_mm", "_grouped_mm", "_addmm_activation"})) {
    return "dot";
  }
  if (ContainsAny(name, {"convolution", "conv1d", "conv2d", "conv3d", "conv_"}))
    return "convolution";
  if (Contains(name, "attention")) return "attention";
  if (ContainsAny(name, {"batch_norm", "layer_norm", "group_norm", "rms_norm"}))
    return "normalization";
  if (Contains(name, "embedding")) return "embedding";
  return name == "copy_" ? "copy" : "other";
}

PythonFrame ParsePythonFrame(std::string_view name) {
  const size_t close = name.find("): ");
  const size_t open = close == std::string_view::npos ? close : name.rfind('(', close);
  if (open == std::string_view::npos) return {.function = name};
  return {name.substr(0, open), name.substr(open + 1, close - open - 1), name.substr(close + 3)};
}

std::string PythonFrame::UserSource() const {
  const bool library =
      StartsWithAny(file, {"torch/", "triton/"}) ||
      ContainsAny(file, {"-packages/torch/", "-packages/triton/", "<frozen ", "/torchinductor_"}) ||
      IsAnyOf(AfterLast(file, "/"), {"contextlib.py", "functools.py", "threading.py", "typing.py"});
  return file.empty() || library ? "" : fmt::format("{}:{}", file, line);
}

std::string SourceOfStack(std::string_view stack) {
  for (const std::string_view frame : Split(stack, ';')) {
    std::string source = ParsePythonFrame(frame).UserSource();
    if (!source.empty()) return source;
  }
  return {};
}

std::string ScopeOfHierarchy(std::string_view hierarchy) {
  std::string scope;
  for (const std::string_view part : Split(hierarchy, '.')) {
    if (!Contains(part, "(")) continue;
    if (!scope.empty()) scope += '/';
    scope += Before(part, "(");
  }
  return scope;
}

std::optional<int> BytesPerElement(std::string_view type) {
  if (IsAnyOf(type, {"Byte", "Char", "Bool"}) || type.starts_with("Float8")) return 1;
  if (IsAnyOf(type, {"Half", "BFloat16", "Short", "UInt16"})) return 2;
  if (IsAnyOf(type, {"Float", "Int", "UInt32", "ComplexHalf"})) return 4;
  if (IsAnyOf(type, {"Double", "Long", "UInt64", "ComplexFloat"})) return 8;
  return type == "ComplexDouble" ? std::optional(16) : std::nullopt;
}

}  // namespace stepscope

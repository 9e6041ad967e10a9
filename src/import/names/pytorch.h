#pragma once

#include <optional>
#include <string>
#include <string_view>

// Parses the names that PyTorch's profiler gives to operators, Python frames, modules and types.
namespace stepscope {

// The Op::category of an operator such as "aten::mm".
std::string_view OperatorCategory(std::string_view name);

inline bool IsOptimizerStep(std::string_view name) { return name.starts_with("Optimizer.step#"); }

// "model.py(12): forward". A built-in function has no file.
struct PythonFrame {
  std::string_view file;
  std::string_view line;
  std::string_view function;

  // "model.py:12", or empty for a frame of PyTorch or of Python itself.
  std::string UserSource() const;
};
PythonFrame ParsePythonFrame(std::string_view name);

// The innermost user frame of a "Call stack" argument.
std::string SourceOfStack(std::string_view stack);
// "top(Net)::forward.fc(Linear)::forward" gives "top/fc".
std::string ScopeOfHierarchy(std::string_view hierarchy);

std::optional<int> BytesPerElement(std::string_view type);

}  // namespace stepscope

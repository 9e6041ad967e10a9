#pragma once

#include <string>
#include <string_view>

namespace stepscope::hlo {

// An op as JAX, TensorFlow or PyTorch/XLA names it. The views point into the parsed text.
struct FrameworkName {
  std::string_view name;  // "jit(f)/jvp(layer_1)/mlp/dot_general"
  std::string_view type;  // "dot_general"
  std::string scope;      // "layer_1/mlp"
};

// Takes "name" or "name:type".
FrameworkName ParseFrameworkName(std::string_view text);

// Whether a stack frame's file belongs to JAX, to a library of layers such as Flax, or to Python.
bool IsFrameworkFile(std::string_view path);

}  // namespace stepscope::hlo

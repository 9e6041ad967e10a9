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

// Whether XLA or JAX made the instruction in order to compute a value again and save its memory.
bool IsRematerialized(std::string_view instruction, std::string_view framework_name);
// "train_step" for the program "jit_train_step".
std::string_view JittedFunction(std::string_view program);

// Whether a stack frame's file belongs to JAX, to a library of layers such as Flax, or to Python.
bool IsFrameworkFile(std::string_view path);

}  // namespace stepscope::hlo

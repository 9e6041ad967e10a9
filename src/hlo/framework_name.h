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

// Whether a host event's name is TensorFlow's "name:Type" or a tf.data iterator.
bool IsTensorFlowOp(std::string_view text);

}  // namespace stepscope::hlo

#pragma once

#include <string_view>

namespace stepscope {

// Whether a host event's name is TensorFlow's "name:Type" or a tf.data iterator.
bool IsTensorFlowOp(std::string_view text);

}  // namespace stepscope

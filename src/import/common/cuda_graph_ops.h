#pragma once

#include <string_view>

#include "trace/builder.h"

namespace stepscope {

// XLA logs all the kernels of a CUDA graph under one op, "command_buffer_N".
inline bool IsCommandBuffer(std::string_view op) { return op.starts_with("command_buffer"); }
constexpr std::string_view kCommandBufferCategory = "command buffer";

// Gives the kernels of each command buffer their own ops, if the program's HLO is known.
void AttributeGraphKernels(Draft& draft);

}  // namespace stepscope

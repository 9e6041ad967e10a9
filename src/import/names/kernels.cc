#include "import/names/kernels.h"

#include "base/text.h"

namespace stepscope {

std::optional<bool> UsesTensorCores(std::string_view kernel) {
  const std::string name = Lowercase(kernel);
  if (ContainsAny(name, {"_ffma", "simt"})) return false;
  const bool instruction_shape =
      ContainsAny(name, {"h884", "s884", "d884", "h1688", "s1688", "c1688", "s16816", "h16816",
                         "s161616", "i8816", "i16832", "_mi4x", "_mi16x", "_mi32x"});
  if (instruction_shape ||
      ContainsAny(name, {"hmma", "imma", "wmma", "gmma", "tensorop", "xmma_", "nvjet", "mfma",
                         "xdl", "flash_fwd_kernel", "flash_bwd_dq_dk_dv"})) {
    return true;
  }
  if (ContainsAny(name, {"_sgemm", "_scudnn", "_dgemm", "gemv"})) return false;
  const bool convolves = ContainsAny(
      name, {"convol", "conv_", "conv1d", "conv2d", "conv3d", "fprop", "dgrad", "wgrad"});
  if (convolves ||
      ContainsAny(name, {"gemm", "matmul", "dot", "cijk_", "cutlass", "cudnn", "fmha", "attention",
                         "attn", "flash", "triton", "mosaic", "pallas"})) {
    return std::nullopt;
  }
  return false;
}

}  // namespace stepscope

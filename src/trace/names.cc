#include "trace/names.h"

#include <algorithm>
#include <string>
#include <vector>

#include "base/text.h"

namespace stepscope {
namespace {

// Lower-case words, split at punctuation, digits and capitals.
std::vector<std::string> WordsOf(std::string_view name) {
  std::string spaced;
  for (size_t i = 0; i < name.size(); ++i) {
    if (IsUpper(name[i]) && i > 0 && IsLower(name[i - 1])) spaced += ' ';
    spaced += IsUpper(name[i]) || IsLower(name[i]) ? name[i] : ' ';
  }
  const std::string lower = Lowercase(spaced);
  const std::vector<std::string_view> words = Split(lower, ' ');
  return {words.begin(), words.end()};
}

}  // namespace

Activity KernelActivity(std::string_view kernel) {
  ConsumePrefix(kernel, "void ");
  const std::string name = Lowercase(Before(Before(kernel, "("), "<"));
  if (StartsWithAny(name, {"nccl", "rccl", "msccl", "nvshmem"}) ||
      ContainsAny(name, {"all_reduce", "allreduce", "all_gather", "allgather", "reduce_scatter",
                         "all_to_all", "cross_device_reduce"})) {
    // A kernel that fuses a product with its collective mostly computes.
    return ContainsAny(name, {"gemm", "matmul"}) ? Activity::kCompute : Activity::kCommunication;
  }
  // The runtimes' own copy and fill kernels.
  if (StartsWithAny(name, {"__amd_rocclr_copy", "__amd_rocclr_fill", "memcpy", "memset"})) {
    return Activity::kCopy;
  }
  return Activity::kCompute;
}

std::string_view CollectiveKind(std::string_view name) {
  const auto letters_of = [](std::string_view text) {
    std::string letters = Lowercase(text);
    std::erase_if(letters, [](char c) { return !IsLower(c); });
    return letters;
  };
  const std::string letters = letters_of(Before(name, "("));
  if (Contains(letters, "crossdevicereduce")) return "all-reduce";
  for (const std::string_view kind : {"all-reduce", "all-gather", "reduce-scatter", "all-to-all",
                                      "broadcast", "collective-permute", "send-recv", "send",
                                      "recv", "barrier", "reduce", "gather", "scatter"}) {
    if (Contains(letters, letters_of(kind))) return kind;
  }
  return {};
}

std::string_view OperatorCategory(std::string_view name) {
  if (StartsWithAny(name,
                    {"c10d::", "_c10d_functional::", "gloo:", "nccl:", "record_param_comms"})) {
    return "collective";
  }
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

bool NamesLoader(std::string_view name) {
  if (Contains(name, "::")) return false;  // A runtime's own function.
  const std::vector<std::string> words = WordsOf(name);
  const auto has = [&](Words candidates) {
    return std::any_of(words.begin(), words.end(), [&](auto& w) { return IsAnyOf(w, candidates); });
  };
  if (has({"checkpoint", "ckpt", "weights", "model", "module", "config", "spec", "importlib",
           "norm", "forward", "backward", "step", "epoch", "loop", "loss", "logits", "logps",
           "metrics"})) {
    return false;
  }
  if (has({"dataloader", "dataloading", "loader", "dataset", "datapipe", "dataiter", "infeed"})) {
    return true;
  }
  const bool fetches =
      has({"load", "loading", "next", "get", "fetch", "fetching", "read", "reading", "wait",
           "waiting", "prefetch", "prepare", "preprocess", "collate", "make", "pipeline", "feed"});
  const bool data = has({"data", "batch", "batches", "minibatch", "input", "inputs", "example",
                         "examples", "samples", "iter", "iterator", "shard", "records"});
  const bool alone = words.size() == 1 && has({"data", "input", "preprocess", "collate"});
  return (fetches && data) || alone;
}

bool IsLoaderFrame(std::string_view file, std::string_view function) {
  if (IsAnyOf(function, {"__next__", "__iter__", "__getitem__", "next"})) {
    return ContainsAny(Lowercase(AfterLast(file, "/")), {"data", "loader", "input", "iterator"});
  }
  // Libraries have many helpers like get_data, so a bare function needs a more telling name.
  return NamesLoader(function) && ContainsAny(Lowercase(function), {"batch", "load"});
}

bool CopiesToDevice(std::string_view name) {
  return ContainsAny(
      name, {"HtoD", "HToD", "H2D", "HostToDevice", "TransferToDevice", "BufferFromHostBuffer"});
}

bool CopiesToHost(std::string_view name) {
  return ContainsAny(name, {"DtoH", "DToH", "D2H", "DeviceToHost", "TransferFromDevice"});
}

bool ReadsValue(std::string_view name) {
  return ContainsAny(
      name, {"np.asarray(jax.Array)", "ToLiteral", "device_get", "TFE_TensorHandleResolve"});
}

bool WaitsForDevice(std::string_view name) {
  return ContainsAny(name, {"Synchronize", "block_until_ready", "BlockHostUntil", "::Await"});
}

bool IsControlFlow(std::string_view name) {
  return IsAnyOf(Before(name, "."), {"while", "call", "conditional", "cond"});
}

}  // namespace stepscope

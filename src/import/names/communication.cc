#include "import/names/communication.h"

#include <algorithm>
#include <array>
#include <string>
#include <vector>

#include "base/text.h"

namespace stepscope {
namespace {

// "_ZN5aiter9allgatherIfEEv" gives "aiter::allgather". ROCm's tracer leaves some names mangled.
std::string UnmangledName(std::string_view rest) {
  ConsumePrefix(rest, "N");
  ConsumePrefix(rest, "L");
  std::string name;
  while (true) {
    const std::string_view digits = rest.substr(0, rest.find_first_not_of("0123456789"));
    const size_t length = ParseNumber<size_t>(digits).value_or(0);
    if (length == 0 || length > rest.size() - digits.size()) return name;
    (name += "::") += rest.substr(digits.size(), length);
    rest.remove_prefix(digits.size() + length);
    ConsumePrefix(rest, "L");
  }
}

// A function's name with its namespaces. Template arguments and parameters are left out, since
// they name types that the kernel only uses.
std::string FunctionName(std::string_view signature) {
  if (ConsumePrefix(signature, "_Z")) return UnmangledName(signature);
  ConsumePrefix(signature, "void ");
  std::string name;
  for (int depth = 0; !signature.empty();) {
    if (ConsumePrefix(signature, "(anonymous namespace)::")) continue;
    const char c = signature.front();
    signature.remove_prefix(1);
    if (c == '(' && depth == 0) break;
    depth += c == '<' ? 1 : 0;
    if (depth == 0) name += c;
    depth -= c == '>' && depth > 0 ? 1 : 0;
  }
  return name;
}

// A name without its case and punctuation, so that "AllReduce", "all_reduce" and "allreduce" are
// equal. It remembers where words begin, so that "small_gather" does not contain "allgather".
class Spelling {
 public:
  explicit Spelling(std::string_view name) {
    for (size_t i = 0; i < name.size(); ++i) {
      const char c = name[i];
      const bool ends_namespace = name.substr(i).starts_with("::") && !letters_.empty();
      if (!IsUpper(c) && !IsLower(c) && !IsDigit(c) && !ends_namespace) continue;
      const char before = i == 0 ? ' ' : name[i - 1];
      const bool lower_follows = i + 1 < name.size() && IsLower(name[i + 1]);
      begins_word_.push_back(IsUpper(before) ? IsUpper(c) && lower_follows
                                             : IsUpper(c) || !IsLower(before));
      letters_ += c;
    }
    letters_ = Lowercase(letters_);
  }

  // Takes lower-case letters and digits that begin at a word, or after "^" at the start of the
  // name. A colon ends a namespace.
  bool Has(std::string_view letters) const {
    if (ConsumePrefix(letters, "^")) return letters_.starts_with(letters);
    for (size_t at = 0; (at = letters_.find(letters, at)) != std::string::npos; ++at) {
      if (begins_word_[at]) return true;
    }
    return false;
  }

 private:
  std::string letters_;
  std::vector<bool> begins_word_;
};

struct NameRule {
  std::vector<std::string_view> patterns;  // For Spelling::Has. Any one may match.
  Activity activity;
  std::string_view kind;  // If empty, the rest of the name decides.
};

constexpr Activity kComputes = Activity::kCompute;
constexpr Activity kCommunicates = Activity::kCommunication;

// The first row that matches decides. Each comment names the project and file that define the
// names.
const std::vector<NameRule> kKernelRules{
    // Inductor names a kernel after every op that it was fused from, a neighbouring collective
    // included (pytorch, torch/_inductor/codegen/triton.py).
    {{"^tritonpoi", "^tritonred", "^tritonper", "^tritontem", "^tritonfor", "^tritonunk"},
     kComputes},
    // A kernel that fuses a product with its collective mostly computes.
    {{"gemm", "matmul", "megamoe"}, kComputes},
    // The runtimes' own copy and fill kernels.
    {{"^amdrocclrcopy", "^amdrocclrfill", "^memcpy", "^memset"}, Activity::kCopy},

    // NVIDIA/nccl and ROCm/rccl, src/device: ncclDevKernel_*, ncclKernel_*, ncclSymkDevKernel_*,
    // rccl_main_kernel and mscclKernel_*. microsoft/mscclpp, src/ext: the namespace mscclpp.
    {{"^nccl", "^rccl", "^msccl"}, kCommunicates},
    // NVIDIA/nvshmem, src/device: nvshmemi_* and barrier_on_stream_kernel and its siblings.
    // pytorch, symm_mem/nvshmem_extension.cu: c10d::nvshmem_extension::allToAllV.
    {{"nvshmem", "rocshmem", "onstreamkernel"}, kCommunicates},
    // pytorch, torch/csrc/distributed/c10d/symm_mem.
    {{"c10d:symmetricmemory", "multimem"}, kCommunicates},

    // deepseek-ai/DeepEP, csrc/kernels and csrc/hybrid_ep. DeepSeek's own traces have the namespace
    // dpsk::ep. Working out the layout and permuting tokens are local.
    {{"getdispatchlayout", "hybridep:permute", "hybridep:unpermute"}, kComputes},
    {{"deepep:", "dpsk:ep:", "hybridep:"}, kCommunicates, "all-to-all"},
    // ROCm/mori, mori/ops/dispatch_combine: EpDispatchIntraNodeKernel, EpCombineInterNodeKernel.
    {{"epdispatchint", "epcombineint"}, kCommunicates, "all-to-all"},

    // NVIDIA/TransformerEngine, userbuffers/userbuffers.cu. TensorRT-LLM has a copy.
    {{"userbuffersfp16suminplacegpurrrs", "userbuffersfp16suminplacegpumcrs"},
     kCommunicates,
     "reduce-scatter"},
    {{"userbuffersfp16suminplacegpurrag", "userbuffersfp16suminplacegpurwag",
      "userbuffersfp16suminplacegpumcag"},
     kCommunicates,
     "all-gather"},
    {{"userbuffersfp16sum"}, kCommunicates, "all-reduce"},
    {{"kuserbuffers"}, kCommunicates, "send-recv"},

    // vllm-project/vllm, csrc/custom_all_reduce.cuh and csrc/quickreduce. SGLang, AITER and
    // FlashInfer have copies.
    {{"crossdevicereduce", "quickreduce"}, kCommunicates, "all-reduce"},
    // NVIDIA/TensorRT-LLM, kernels/communicationKernels, and flashinfer-ai/flashinfer,
    // include/flashinfer/comm. Their other kernels, and SGLang's, are named for their collective.
    {{"moea2a", "ulyssesa2a"}, kCommunicates, "all-to-all"},
    {{"rmsnormlamport", "arrmsnorm"}, kCommunicates, "all-reduce"},
    {{"pcieipc"}, kCommunicates},
    {{"rsag"}, kCommunicates, "all-reduce"},
};

struct KindName {
  std::string_view letters;
  std::string_view kind;
};

// These words mean a collective wherever they stand.
constexpr auto kCollectiveWords = std::to_array<KindName>({{"allreduce", "all-reduce"},
                                                           {"crossdevicereduce", "all-reduce"},
                                                           {"allgather", "all-gather"},
                                                           {"reducescatter", "reduce-scatter"},
                                                           {"alltoall", "all-to-all"},
                                                           {"all2all", "all-to-all"}});
// These words also name local work, so they give the kind only of something that is known to
// communicate.
constexpr auto kAmbiguousWords =
    std::to_array<KindName>({{"broadcast", "broadcast"},
                             {"collectivepermute", "collective-permute"},
                             {"sendrecv", "send-recv"},
                             {"send", "send"},
                             {"recv", "recv"},
                             {"barrier", "barrier"},
                             {"reduce", "reduce"},
                             {"gather", "gather"},
                             {"scatter", "scatter"}});

std::string_view FirstKind(const Spelling& name, const auto& words) {
  const auto found =
      std::ranges::find_if(words, [&](const KindName& word) { return name.Has(word.letters); });
  return found == words.end() ? "" : found->kind;
}

}  // namespace

KernelClass ClassifyKernel(std::string_view kernel) {
  const Spelling name(FunctionName(kernel));
  std::string_view kind = FirstKind(name, kCollectiveWords);
  for (const NameRule& rule : kKernelRules) {
    if (std::ranges::none_of(rule.patterns, [&](auto each) { return name.Has(each); })) continue;
    if (rule.activity != kCommunicates) return {rule.activity, {}, true};
    if (kind.empty()) kind = rule.kind.empty() ? FirstKind(name, kAmbiguousWords) : rule.kind;
    return {kCommunicates, kind, true};
  }
  return {kind.empty() ? kComputes : kCommunicates, kind};
}

bool OperatorCommunicates(std::string_view name) {
  if (StartsWithAny(name,
                    {"c10d::", "_c10d_functional::", "gloo:", "nccl:", "record_param_comms"})) {
    return true;
  }
  // FSDP's all_gather_copy_in and its siblings only pack buffers.
  return Contains(name, "::") && !StartsWithAny(name, {"aten::", "autograd::", "torch::"}) &&
         !Contains(name, "copy") && KernelActivity(name) == kCommunicates;
}

std::string_view CollectiveKind(std::string_view name) {
  const Spelling spelling(FunctionName(name));
  const std::string_view kind = FirstKind(spelling, kCollectiveWords);
  return kind.empty() ? FirstKind(spelling, kAmbiguousWords) : kind;
}

Collective CollectiveOf(const hlo::Description& hlo) {
  Collective collective = hlo.collective;
  if (!hlo.collective_op.empty()) collective.kind = CollectiveKind(hlo.collective_op);
  return collective;
}

}  // namespace stepscope

#include "import/names/classify.h"

#include <algorithm>

#include "base/parallel.h"
#include "base/text.h"
#include "import/names/communication.h"
#include "import/names/engines.h"
#include "import/names/loaders.h"
#include "import/names/work_kinds.h"
#include "trace/user_words.h"
#include "trace/work.h"

namespace stepscope {
namespace {

// Equal for a JAX function as it is dispatched ("<lambda>") and for its program ("jit__lambda_").
std::string FunctionKey(std::string_view name) {
  if (!ConsumePrefix(name, "jit_")) ConsumePrefix(name, "pmap_");
  if (ConsumePrefix(name, "jit(")) ConsumeSuffix(name, ")");
  std::string letters(name);
  std::erase_if(letters, [](char c) { return !IsUpper(c) && !IsLower(c) && !IsDigit(c); });
  return letters;
}

void ClassifyHostEvent(const Label& label, NameTraits& traits) {
  const std::string_view name = label.name;
  traits.waits_for_device =
      ContainsAny(name, {"Synchronize", "block_until_ready", "BlockHostUntil", "::Await"});
  traits.synchronizes_gpu = StartsWithAny(name, {"cu", "hip"}) && Contains(name, "Synchronize");
  traits.awaits_event = Contains(name, "EventSynchronize");
  traits.reads_value = ContainsAny(
      name, {"np.asarray(jax.Array)", "ToLiteral", "device_get", "TFE_TensorHandleResolve"});
  traits.orders_streams = Contains(name, "StreamWaitEvent");
  traits.launches_graph = Contains(name, "GraphLaunch");
  traits.begins_graph = Contains(name, "StreamBeginCapture");
  traits.ends_graph = Contains(name, "StreamEndCapture");
  traits.driver_copy = Contains(name, "Memcpy");
  traits.builtin_operator = name.starts_with("aten::");
  traits.profiler_step = name.starts_with("ProfilerStep#");
  traits.ends_capture = name == "Record Window End";
  traits.known_loader = IsLibraryLoader(name) || ContainsAny(name, {"__next__", "__getitem__"});
  traits.from_torch_compile = ContainsAny(name, {"CompiledFxGraph", "Torch-Compiled Region"});
  traits.from_ddp = ContainsAny(name, {"DistributedDataParallel", "torch::distributed::reducer"});
  traits.from_fsdp = ContainsAny(name, {"FullyShardedDataParallel", "FSDP"});
  traits.generic_collective = name == "record_param_comms";
  traits.runs_collective = name.starts_with("gloo:");
  // A Python frame's path may hold any word, so only its function counts. PyTorch runs gradients
  // inside "autograd::engine::evaluate_function".
  const std::string_view own = label.role == Role::kPythonFrame ? AfterLast(name, " ") : name;
  traits.in_evaluation = NamesEvaluation(own) && !Contains(Lowercase(own), "autograd");
  for (const std::string& word :
       label.role == Role::kOperator ? std::vector<std::string>() : WordsOf(own)) {
    traits.collects_garbage |= IsAnyOf(word, {"gc", "garbage"});
    traits.saves_checkpoint |= IsAnyOf(word, {"save", "ckpt", "checkpoint"});
  }
  traits.collects_garbage |= name == "<built-in function collect>";
}

// Whether a kernel uses tensor cores (on AMD, matrix cores), as far as its name tells. Empty for a
// matrix product whose name does not say.
std::optional<bool> UsesTensorCores(std::string_view kernel) {
  const std::string name = Lowercase(kernel);
  if (ContainsAny(name, {"_ffma", "simt"})) return false;
  const bool instruction_shape =
      ContainsAny(name, {"h884", "s884", "d884", "h1688", "s1688", "c1688", "s16816", "h16816",
                         "s161616", "i8816", "i16832", "_mi4x", "_mi16x", "_mi32x"});
  if (instruction_shape ||
      ContainsAny(name, {"tf32", "hmma", "imma", "wmma", "gmma", "tensorop", "xmma_", "nvjet",
                         "mfma", "xdl", "flash_fwd_kernel", "flash_bwd_dq_dk_dv"})) {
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

NameTraits TraitsOf(const Label& label) {
  const std::string_view name = label.name;
  NameTraits traits{
      .copies_to_device = ContainsAny(name, {"HtoD", "HToD", "H2D", "HostToDevice",
                                             "TransferToDevice", "BufferFromHostBuffer"}),
      .copies_to_host =
          ContainsAny(name, {"DtoH", "DToH", "D2H", "DeviceToHost", "TransferFromDevice"}),
      .schedules_collective = Contains(name, "c10d"),
      .async_start = Contains(name, "-start"),
      .async_done = Contains(name, "-done")};
  if (label.role == Role::kTransfer && ContainsAny(name, {"Pinned", "Pageable"}))
    traits.pinned = Contains(name, "Pinned");
  if (label.role == Role::kKernel) {
    const KernelClass kernel = ClassifyKernel(name);
    if (!kernel.certain) traits.guessed_activity = kernel.activity;
    traits.tensor_cores = UsesTensorCores(name);
  } else if (!IsDeviceWork(label)) {
    ClassifyHostEvent(label, traits);
  }
  return traits;
}

// A server's own markers say what each step holds, so no other marker counts beside them.
void MarkServerSteps(Trace& trace) {
  std::vector<Label*> others;
  for (Label& label : trace.labels) {
    if (label.role != Role::kScope && label.role != Role::kStep) continue;
    const std::optional<ServerMarker> marker = ReadServerMarker(label.name);
    if (!marker && label.role == Role::kStep) others.push_back(&label);
    if (!marker) continue;
    label = {.name = label.name,
             .role = marker->kind.empty() ? Role::kOther : Role::kStep,
             .subject = marker->kind};
    // SGLang can be patched to write vLLM's markers too.
    if (!marker->kind.empty()) trace.engine = std::max(trace.engine, marker->engine);
  }
  for (size_t i = 0; trace.engine != Engine::kNone && i < others.size(); ++i)
    others[i]->role = Role::kOther;
}

Framework FrameworkOf(const Trace& trace) {
  const auto is_pytorch = [](const Label& label) {
    return label.traits.builtin_operator || label.traits.profiler_step;
  };
  const auto is_jax = [](const Program& program) {
    return StartsWithAny(program.name, {"jit_", "pjit_", "pmap_"});
  };
  const auto is_tensorflow = [](const Label& label) {
    return label.role == Role::kImplicitStep || label.role == Role::kInputWait;
  };
  if (std::ranges::any_of(trace.labels, is_pytorch)) return Framework::kPyTorch;
  if (std::ranges::any_of(trace.programs, is_jax)) return Framework::kJax;
  return std::ranges::any_of(trace.labels, is_tensorflow) ? Framework::kTensorFlow
                                                          : Framework::kUnknown;
}

}  // namespace

void ClassifyNames(TraceBuilder& builder) {
  Trace& trace = builder.trace();
  MarkServerSteps(trace);
  // Many labels share a name. Names are interned, so their addresses tell them apart.
  HashMap<uint64_t, size_t> by_name;
  std::vector<size_t> first_alike;
  for (const Label& label : trace.labels) {
    const uint64_t key =
        HashOf(reinterpret_cast<uintptr_t>(label.name.data()), static_cast<uint64_t>(label.role));
    first_alike.push_back(by_name.try_emplace(key, first_alike.size()).first->second);
  }
  ParallelForEach(first_alike.size(), [&](size_t id) {
    if (first_alike[id] == id) trace.labels[id].traits = TraitsOf(trace.labels[id]);
  });
  for (size_t id = 0; id < first_alike.size(); ++id) {
    Label& label = trace.labels[id];
    label.traits = trace.labels[first_alike[id]].traits;
    if (label.role == Role::kDispatch || label.role == Role::kEnqueue ||
        label.role == Role::kCompile)
      label.traits.function = builder.AddText(FunctionKey(label.subject));
  }
  for (Program& program : trace.programs)
    program.function = builder.AddText(FunctionKey(program.name));
  for (Op& op : trace.ops) {
    op.control_flow = hlo::IsControlFlow(op.category.empty() ? op.name : op.category);
    op.never_communicates =
        op.program == kNone ? op.name.starts_with("aten::") : hlo::IsGeneratedFusion(op.category);
  }
  trace.framework = FrameworkOf(trace);
}

void ClassifyWork(Trace& trace) {
  WorkClassifier classifier;
  for (Label& label : trace.labels) {
    if (label.op != kNone && (IsDeviceWork(label) || label.role == Role::kOperator)) {
      label.work = classifier.KindOf(label, trace.ops[label.op]);
      label.part = classifier.PartOf(label, trace.ops[label.op]);
    }
    if (label.activity != Activity::kCommunication) continue;
    std::string_view kind = label.collective.kind;
    if (kind.empty() && label.op != kNone) kind = CollectiveKind(trace.ops[label.op].category);
    if (kind.empty()) kind = ClassifyKernel(label.name).collective;
    label.collective_kind = kind.empty() ? CollectiveKind(label.name) : kind;
  }
}

}  // namespace stepscope

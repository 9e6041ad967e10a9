#include "analysis/diagnosis/rules/server_advice.h"

namespace stepscope::diagnosis {
namespace {

// A row for each ServerFault, with its advice for vLLM, SGLang, TensorRT-LLM and anything else.
constexpr auto kAdvice = std::to_array<std::array<std::string_view, 4>>({
    {"The scheduler or the sampler holds the GPU up. Start vLLM with --async-scheduling, so that "
     "they overlap the forward pass, and give each worker cores of its own. Logprobs, penalties "
     "and structured output add to this time.",
     "The scheduler or the sampler holds the GPU up. Start SGLang without "
     "--disable-overlap-schedule, so that they overlap the forward pass, and give each worker "
     "cores of its own. Logprobs, penalties and grammars add to this time.",
     "The scheduler or the sampler holds the GPU up. Set disable_overlap_scheduler to false, so "
     "that they overlap the forward pass, and give each worker cores of its own.",
     "The loop waits for each token before it starts the next step. Generate for more sequences at "
     "once, and keep logits processors and stopping criteria on the device."},
    {"Start vLLM without --enforce-eager, and raise --max-cudagraph-capture-size to the largest "
     "batch.",
     "Start SGLang without --disable-cuda-graph, and raise --cuda-graph-max-bs to the largest "
     "batch.",
     "Set cuda_graph_config, with enable_padding and a max_batch_size that holds the largest "
     "batch.",
     "Call generate with cache_implementation=\"static\" on a model compiled with "
     "mode=\"reduce-overhead\", or generate for more sequences at once."},
    {"Add sizes near these batches to --cudagraph-capture-sizes.",
     "Add sizes near these batches to --cuda-graph-bs.",
     "Add sizes near these batches to cuda_graph_config.batch_sizes.",
     "Record graphs for sizes near these batches."},
    {"Lower --max-num-batched-tokens, so that a prompt is split into shorter chunks, or serve "
     "prefills on other GPUs. Shorter chunks delay the first token.",
     "Lower --chunked-prefill-size and add --enable-mixed-chunk, so that decodes run with each "
     "chunk, or serve prefills on other GPUs. Shorter chunks delay the first token.",
     "Set enable_chunked_prefill and lower max_num_tokens, or serve prefills on other GPUs. "
     "Shorter chunks delay the first token.",
     "Split long prompts into chunks that run with the decodes."},
    {"Lower --tensor-parallel-size and raise --data-parallel-size if the model fits, keep a "
     "group's GPUs on NVLink, and do not pass --disable-custom-all-reduce.",
     "Lower --tp-size and raise --dp-size if the model fits, keep a group's GPUs on NVLink, or try "
     "--enable-flashinfer-allreduce-fusion.",
     "Lower tensor_parallel_size if the model fits, keep a group's GPUs on NVLink, or try another "
     "allreduce_strategy.",
     "Split the model over fewer devices if it fits, and keep them on NVLink."},
    {"Balance the experts with --enable-eplb, and add num_redundant_experts for the busiest.",
     "Balance the experts with --enable-eplb, and add --ep-num-redundant-experts for the busiest.",
     "Balance the experts with moe_config.load_balancer, with more num_slots than experts.",
     "Balance the routing, or spread the busiest experts over more devices."},
    {"Try another attention or MoE backend, kernels that are tuned for this GPU, or "
     "--quantization.",
     "Try another --attention-backend, kernels that are tuned for this GPU, or --quantization.",
     "Try another attn_backend or moe_config.backend, or a quantized checkpoint.",
     "Generate for more sequences at once, or use fused kernels."},
});

}  // namespace

std::string AdviceFor(const HostFacts& host, ServerFault fault) {
  const Engine engine = host.engine == Engine::kNone ? Engine::kTransformers : host.engine;
  return std::string(kAdvice[static_cast<size_t>(fault)][static_cast<size_t>(engine) - 1]);
}

bool ServesOnGpu(const HostFacts& host) {
  return host.engine != Engine::kNone && host.device_kind == DeviceKind::kGpu;
}

size_t CountOutsideGraphs(const HostFacts& host) {
  return std::ranges::count_if(
      host.cycles, [](const Cycle& cycle) { return !cycle.batch.value_or(Batch()).replays_graph; });
}

std::string AdviseOnScheduler(const HostFacts& host) {
  std::string advice = AdviceFor(host, ServerFault::kScheduler);
  if (host.kind == kDecode && 2 * CountOutsideGraphs(host) > host.cycles.size())
    advice += " These steps also run outside CUDA graphs. " +
              AdviceFor(host, ServerFault::kOutsideGraphs);
  return advice;
}

}  // namespace stepscope::diagnosis

#include <gtest/gtest.h>

#include "hlo/describe.h"
#include "hlo/framework_name.h"
#include "import/names/communication.h"
#include "import/names/loaders.h"
#include "import/names/tensorflow.h"
#include "table/text_writer.h"
#include "traces.h"

namespace stepscope {
namespace {

TEST(FrameworkName, ScopeIsTheModelsOwnPath) {
  const std::vector<std::pair<std::string_view, std::string_view>> scopes{
      {"jit(f)/jit(main)/transpose(jvp(layer_1))/mlp/dot_general", "layer_1/mlp"},
      {"jit(f)/jvp(loss)/jit(log_softmax)/sub", "loss"},
      {"jit(f)/transpose(jvp(Model/block_0))/attn/bqd,bkd->bqk/dot_general", "Model/block_0/attn"},
      {"pjit(f)/while/body/checkpoint/rematted_computation/vmap(enc)/add", "enc"},
      {"jit(f)/cond/branch_1_fun/head/mul", "head"},
      {"jit(f)/net/slice[start=(0, 1) how=a/b:c]", "net"},
      {"jit(f)/a/add;jit(f)/b/mul", "a"},
      {"jit(f)/net/(jvp(a)/add:jvp(b)/mul)", "net"},
      {"jit(f)/jvp()/add", ""},
      {"jit(f)/transpose(jvp(l1))/jvp(l1)/checkpoint/dot_general", "l1"},
      {"jit(f)/transpose(jvp(a))/b/jvp(a)/b/checkpoint/rematted_computation/c/dot_general",
       "a/b/c"},
      {"params['w']", ""},
      {"gradient_tape/model/dense_1/MatMul:MatMul", "model/dense_1"},
      {"Net[net]/Linear[fc]/aten::mm", "Net[net]/Linear[fc]"},
      {"", ""}};
  for (const auto& [name, scope] : scopes) {
    EXPECT_EQ(hlo::ParseFrameworkName(name).scope, scope) << name;
  }
}

TEST(FrameworkName, TypeComesAfterTheColonOrFromTheLastPart) {
  EXPECT_EQ(hlo::ParseFrameworkName("a/b/Cast_4:Cast").type, "Cast");
  EXPECT_EQ(hlo::ParseFrameworkName("jit(f)/pallas_call_3:").type, "pallas_call");
  EXPECT_EQ(hlo::ParseFrameworkName("jit(f)/add:").name, "jit(f)/add");
  EXPECT_EQ(hlo::ParseFrameworkName("Iterator::Batch::Map").type, "Dataset");
}

TEST(FrameworkName, RuntimeEventsAreNotTensorFlowOps) {
  EXPECT_TRUE(IsTensorFlowOp("cond/then/_2/x:_Recv"));
  for (const char* name :
       {"Thunks::Prepare", "jit_f:XLA GPU module", "end: Dot", "Wait: x", ":A"}) {
    EXPECT_FALSE(IsTensorFlowOp(name)) << name;
  }
}

TEST(Names, KernelsOfCommunicationLibraries) {
  const std::vector<std::pair<const char*, const char*>> kernels{
      {"ncclDevKernel_AllReduce_Sum_bf16_RING_LL(ncclDevKernelArgsStorage<4096ul>)", "all-reduce"},
      {"ncclSymkDevKernel_AllGather_STMC", "all-gather"},
      {"ncclDevKernel_SendRecv(ncclDevComm*)", "send-recv"},
      {"void rccl_main_kernel<1, false>(ncclDevComm*)", ""},
      {"mscclKernel_Sum_hip_bfloat16_Simple_false", ""},
      {"void mscclpp::executionKernel<float>(int)", ""},
      {"void barrier_on_stream_kernel_threadgroup<(threadgroup_t)1>(int, int)", "barrier"},
      {"c10d::nvshmem_extension::allToAllV(void*, void*, long*)", "all-to-all"},
      {"allToAllV(void*)", "all-to-all"},
      {"void (anonymous namespace)::two_shot_all_reduce_kernel<c10::BFloat16>(int)", "all-reduce"},
      {"void c10d::(anonymous namespace)::multimem_all_gather_kernel<16>(char*)", "all-gather"},
      {"void deep_ep::internode_ll::dispatch<true, 8, 7168>(void*)", "all-to-all"},
      {"void dpsk::ep::internode::cached_notify<false>(int)", "all-to-all"},
      {"kuserbuffers_pushrecv(int, int*)", "send-recv"},
      {"void userbuffers_fp16_sum_inplace_gpu_rr_rs_oop<8>(int)", "reduce-scatter"},
      {"void userbuffers_fp16_sum_inplace_gpu_mc_ag<8>(int)", "all-gather"},
      {"void vllm::cross_device_reduce_1stage<half, 2>(int)", "all-reduce"},
      {"_ZN5aiter26cross_device_reduce_2stageIDF16bLi8EEEvPNS_8RankDataE", "all-reduce"},
      {"void quickreduce::allreduce_prototype_twoshot<Codec>(half*)", "all-reduce"},
      {"void tensorrt_llm::kernels::twoShotAllReduceKernel<half, 8>(Params)", "all-reduce"},
      {"void moe_alltoall::moeA2ADispatchKernel<Block, 8>(int const*)", "all-to-all"},
      {"void flashinfer::trtllm_allreduce_fusion::allreduce_fusion_kernel<1>(P)", "all-reduce"}};
  for (const auto& [name, kind] : kernels) {
    EXPECT_EQ(KernelActivity(name), Activity::kCommunication) << name;
    EXPECT_EQ(ClassifyKernel(name).collective, kind) << name;
  }
}

TEST(Names, KernelsThatOnlySoundLikeCommunication) {
  for (const char* name :
       {"triton_poi_fused_add_all_reduce_div_0", "triton_red_fused_all_gather_into_tensor_3",
        "triton_per_fused_reduce_scatter_tensor_1", "fused_all_gather_matmul",
        "small_gather_kernel",
        "void at::native::(anonymous namespace)::CatArrayBatchedCopy<float>(ncclComm*)",
        "void at::native::_scatter_gather_elementwise_kernel<128, AllReduceOp>(int)",
        "void deep_ep::layout::get_dispatch_layout<256>(long const*)",
        "void deep_gemm::sm90_fp8_gemm_1d2d_impl<128u>(float*)", "cdpsk::ep::DeviceScanKernel",
        "flash_fwd_mla_combine_kernel", "deepep_permute_triton_kernel", "_Z6reduceI9AllGatherEvPf",
        "_ZN99", ""}) {
    EXPECT_EQ(KernelActivity(name), Activity::kCompute) << name;
  }
}

TEST(Names, Loaders) {
  for (const char* name : {"data_loader", "next(train_iter)", "GetBatch", "input_pipeline", "data",
                           "fetch-data", "DataLoading", "wait for batch"}) {
    EXPECT_TRUE(NamesLoader(name)) << name;
  }
  for (const char* name : {"Handle inputs", "LoadProgram", "batch_norm", "load_checkpoint",
                           "Handle input event recording", "Runtime::GetData", "metadata"}) {
    EXPECT_FALSE(NamesLoader(name)) << name;
  }
  EXPECT_TRUE(IsLoaderFrame("torch/utils/data/dataloader.py", "__next__"));
  EXPECT_FALSE(IsLoaderFrame("<frozen importlib>", "get_data"));
}

TEST(Names, Activities) {
  EXPECT_EQ(KernelActivity("void ncclKernel_AllReduce<1>(x)"), Activity::kCommunication);
  EXPECT_EQ(KernelActivity("void add<nccl_type>(x)"), Activity::kCompute);
  EXPECT_EQ(hlo::ActivityOf("all_gather.3"), Activity::kCommunication);
  EXPECT_EQ(hlo::ActivityOf("copy-done"), Activity::kCopy);
  EXPECT_EQ(hlo::ActivityOf("copy_bitcast_fusion.1"), Activity::kCompute);
}

NameTraits TraitsOf(std::string_view name, Role role = Role::kOther) {
  TestTrace test;
  test.Add(test.Thread(), 0, 1, {name, role});
  return test.Finish().labels.at(0).traits;
}

TEST(Names, BecomeTraitsOfTheirLabels) {
  const std::vector<std::pair<std::string_view, NameTraits>> cases{
      {"hipStreamSynchronize", {.waits_for_device = true, .synchronizes_gpu = true}},
      {"$api.py:3 block_until_ready", {.waits_for_device = true}},
      {"np.asarray(jax.Array)", {.reads_value = true}},
      {"cuGraphLaunch", {.launches_graph = true}},
      {"cuMemcpyHtoDAsync_v2", {.driver_copy = true, .copies_to_device = true}},
      {"TransferFromDevice", {.copies_to_host = true}},
      {"aten::item", {.builtin_operator = true}},
      {"ProfilerStep#3", {.profiler_step = true}},
      {"[_EvaluationLoop].val_next", {.known_loader = true, .in_evaluation = true}},
      {"autograd::engine::evaluate_function", {}},
      {"record_param_comms", {.generic_collective = true}},
      {"c10d::allreduce_", {.schedules_collective = true}},
      {"gloo:all_reduce", {.runs_collective = true}},
      {"all-gather-start.1", {.async_start = true}},
      {"all-gather-done.1", {.async_done = true}}};
  for (const auto& [name, traits] : cases) EXPECT_TRUE(TraitsOf(name) == traits) << name;
}

TEST(Names, OnlyTheFunctionOfAFrameCanNameAnEvaluation) {
  EXPECT_TRUE(TraitsOf("main.py(3): validate", Role::kPythonFrame).in_evaluation);
  EXPECT_FALSE(TraitsOf("test/main.py(3): fit", Role::kPythonFrame).in_evaluation);
}

TEST(Names, TensorCoresAreUnknownForAProductThatDoesNotSay) {
  EXPECT_EQ(TraitsOf("ampere_bf16_s16816gemm", Role::kKernel).tensor_cores, true);
  EXPECT_EQ(TraitsOf("ampere_sgemm_128x64", Role::kKernel).tensor_cores, false);
  EXPECT_EQ(TraitsOf("gemm_fusion_dot_1", Role::kKernel).tensor_cores, std::nullopt);
}

TEST(Format, ThreeDigitsInTheUnitThatFits) {
  EXPECT_EQ(FormatMs(412.3), "412 ms");
  EXPECT_EQ(FormatMs(999.6), "1.00 s");
  EXPECT_EQ(FormatMs(0.0123), "12.3 us");
  EXPECT_EQ(FormatValue(1536.0, Unit::kBytes), "1.50 KiB");
}

}  // namespace
}  // namespace stepscope

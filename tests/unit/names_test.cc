#include "trace/names.h"

#include <gtest/gtest.h>

#include "hlo/describe.h"
#include "hlo/framework_name.h"
#include "table/text_writer.h"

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
  EXPECT_TRUE(hlo::IsTensorFlowOp("cond/then/_2/x:_Recv"));
  for (const char* name :
       {"Thunks::Prepare", "jit_f:XLA GPU module", "end: Dot", "Wait: x", ":A"}) {
    EXPECT_FALSE(hlo::IsTensorFlowOp(name)) << name;
  }
}

TEST(Names, CustomCollectiveKernels) {
  for (const char* name :
       {"multimem_all_reduce_kernel", "void vllm::cross_device_reduce_1stage<half, 2>(int)"}) {
    EXPECT_EQ(KernelActivity(name), Activity::kCommunication) << name;
    EXPECT_EQ(CollectiveKind(name), "all-reduce") << name;
  }
  EXPECT_EQ(KernelActivity("fused_all_gather_matmul"), Activity::kCompute);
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

TEST(Format, ThreeDigitsInTheUnitThatFits) {
  EXPECT_EQ(FormatMs(412.3), "412 ms");
  EXPECT_EQ(FormatMs(999.6), "1.00 s");
  EXPECT_EQ(FormatMs(0.0123), "12.3 us");
  EXPECT_EQ(FormatValue(1536.0, Unit::kBytes), "1.50 KiB");
}

}  // namespace
}  // namespace stepscope

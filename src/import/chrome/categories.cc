#include "import/chrome/categories.h"

#include <algorithm>

#include "base/text.h"
#include "import/chrome/parse/json.h"

namespace stepscope::chrome {
namespace {

// An MTIA logs its copies and waits under the same type as its kernels.
Category MtiaCategory(std::string_view name) {
  if (name.starts_with("dma")) return Category::kTransfer;
  return StartsWithAny(name, {"event_record", "event_wait"}) ? Category::kOnDevice
                                                             : Category::kKernel;
}

}  // namespace

// Knows every type in pytorch/kineto's libkineto/include/ActivityType.h, and those of earlier
// versions.
Category CategoryOf(const RawEvent& event) {
  const std::string name = Lowercase(Unquoted(event.category));
  // A spelling that starts with "_" is a suffix, which takes any vendor's prefix: cuda, mtia, xpu,
  // glow or privateuse1.
  const auto is = [&](Words spellings) {
    return std::ranges::any_of(spellings, [&](std::string_view spelling) {
      return spelling.starts_with('_') ? name.ends_with(spelling) : name == spelling;
    });
  };
  if (is({"mtia_ccp_events"})) return MtiaCategory(Unquoted(event.name));
  if (is({"cpu_op", "operator"})) return Category::kOperator;
  if (is({"user_annotation", "cpu_instant_event"})) return Category::kAnnotation;
  if (is({"python_function"})) return Category::kPython;
  if (is({"_runtime", "_driver", "runtime", "hpu_op"})) return Category::kRuntime;
  if (is({"kernel", "_kernel"})) return Category::kKernel;
  if (is({"_memcpy", "_memset", "memcpy", "memset"})) return Category::kTransfer;
  if (is({"collective_comm"})) return Category::kCollective;
  if (is({"_sync"})) return Category::kWait;
  if (is({"_user_annotation", "cuda_event", "_profiler_range", "xpu_scope_profiler",
          "gpu_pm_counter", "mtia_counters", "mtia_insight"}))
    return Category::kOnDevice;
  if (is({"ac2g", "async_gpu", "async_cpu_to_gpu"})) return Category::kLaunchFlow;
  if (is({"trace", "overhead", "external_correlation", "mtia_workloadd"}))
    return Category::kBookkeeping;
  // The profiler before Kineto wrote no categories.
  const bool aten = name.empty() && Unquoted(event.name).starts_with("aten::");
  return aten ? Category::kOperator : Category::kUnknown;
}

}  // namespace stepscope::chrome

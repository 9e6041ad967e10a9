#include "import/chrome/categories.h"

#include <array>

#include "base/text.h"
#include "import/chrome/parse/json.h"

namespace stepscope::chrome {
namespace {

struct Spelling {
  std::string_view name;  // One that starts with "_" is a suffix, which any vendor's prefix takes.
  Category category;
};

// Every type in pytorch/kineto's libkineto/include/ActivityType.h, with those of earlier versions.
constexpr auto kSpellings = std::to_array<Spelling>({
    {"cpu_op", Category::kOperator},
    {"operator", Category::kOperator},
    {"user_annotation", Category::kAnnotation},
    {"cpu_instant_event", Category::kAnnotation},
    {"python_function", Category::kPython},
    // Of cuda, mtia, xpu, glow and privateuse1.
    {"_runtime", Category::kRuntime},
    {"_driver", Category::kRuntime},
    {"runtime", Category::kRuntime},
    {"hpu_op", Category::kRuntime},
    {"kernel", Category::kKernel},
    {"_kernel", Category::kKernel},
    {"_memcpy", Category::kTransfer},
    {"_memset", Category::kTransfer},
    {"memcpy", Category::kTransfer},
    {"memset", Category::kTransfer},
    {"collective_comm", Category::kCollective},
    {"_user_annotation", Category::kOnDevice},
    {"_sync", Category::kOnDevice},
    {"cuda_event", Category::kOnDevice},
    {"_profiler_range", Category::kOnDevice},
    {"xpu_scope_profiler", Category::kOnDevice},
    {"gpu_pm_counter", Category::kOnDevice},
    {"mtia_counters", Category::kOnDevice},
    {"mtia_insight", Category::kOnDevice},
    {"ac2g", Category::kLaunchFlow},
    {"async_gpu", Category::kLaunchFlow},
    {"async_cpu_to_gpu", Category::kLaunchFlow},
    {"trace", Category::kBookkeeping},
    {"overhead", Category::kBookkeeping},
    {"external_correlation", Category::kBookkeeping},
    {"mtia_workloadd", Category::kBookkeeping},
});

// An MTIA logs its copies and waits under the same type as its kernels.
Category MtiaCategory(std::string_view name) {
  if (name.starts_with("dma")) return Category::kTransfer;
  return StartsWithAny(name, {"event_record", "event_wait"}) ? Category::kOnDevice
                                                             : Category::kKernel;
}

}  // namespace

Category CategoryOf(const RawEvent& event) {
  const std::string name = Lowercase(Unquoted(event.category));
  if (name == "mtia_ccp_events") return MtiaCategory(Unquoted(event.name));
  for (const auto& [spelling, category] : kSpellings) {
    if (spelling.starts_with('_') ? name.ends_with(spelling) : name == spelling) return category;
  }
  // The profiler before Kineto wrote no categories.
  const bool aten = name.empty() && Unquoted(event.name).starts_with("aten::");
  return aten ? Category::kOperator : Category::kUnknown;
}

}  // namespace stepscope::chrome

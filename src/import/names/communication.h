#pragma once

#include <string_view>

#include "hlo/describe.h"
#include "trace/trace.h"

// Tells from their names which kernels and operators communicate. A name is the last resort: a
// collective's recorded arguments, the operator that launched a kernel, and the HLO are all better
// evidence.
namespace stepscope {

struct KernelClass {
  Activity activity = Activity::kCompute;
  std::string_view collective;  // Its kind, if it communicates and the name says how.
  // The name is from a known library or compiler, so the activity is right whatever launched the
  // kernel.
  bool certain = false;
};

// Takes a kernel's name, mangled or not.
KernelClass ClassifyKernel(std::string_view kernel);
inline Activity KernelActivity(std::string_view kernel) { return ClassifyKernel(kernel).activity; }

// Takes a PyTorch operator, such as "c10d::allreduce_" or "_C_custom_ar::all_reduce".
bool OperatorCommunicates(std::string_view name);

// "all-reduce" for any spelling of it in a kernel's, an op's or a call's name; or empty.
std::string_view CollectiveKind(std::string_view name);
// An instruction's collective, with its kind filled in.
Collective CollectiveOf(const hlo::Description& hlo);

}  // namespace stepscope

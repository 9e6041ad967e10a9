#pragma once

#include <map>

#include "analysis/common/program_names.h"
#include "analysis/common/selection.h"

// What a TPU records inside Pallas and other custom kernels: the occupancy of its units, and the
// stages of the kernel's pipeline.
namespace stepscope {

struct TpuKernelKey {
  std::string program;
  std::string op;
  auto operator<=>(const TpuKernelKey&) const = default;
};

struct TpuKernel {
  struct Occupancy {
    double weighted = 0;  // Each sample's share times its length.
    double sampled_ms = 0;
  };

  int64_t count = 0;
  PicoSum time = 0;
  PicoSum wait_in = 0;
  PicoSum run = 0;
  PicoSum wait_out = 0;
  double spills = 0;
  double fills = 0;
  std::map<std::string, Occupancy> units;
};

using TpuKernels = std::map<TpuKernelKey, TpuKernel>;

// The trace must have its events' arguments.
TpuKernels FindTpuKernels(const Trace& trace, const SelectedSteps& selected);
std::vector<const TableSpec*> TpuKernelSpecs();
std::vector<Table> TpuKernelTables(const TpuKernels& kernels);

}  // namespace stepscope

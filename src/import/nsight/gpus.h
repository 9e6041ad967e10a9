#pragma once

#include <map>
#include <string>
#include <vector>

#include "import/nsight/database.h"
#include "trace/trace.h"

// Works out which physical GPU each process used. An export's `deviceId` is the process's own CUDA
// ordinal, so ranks that each see one GPU all have 0.
namespace stepscope::nsight {

struct Ordinal {
  int64_t device = 0;
  uint64_t process = 0;
  auto operator<=>(const Ordinal&) const = default;
};

// What a process ran under one ordinal.
struct GpuUse {
  bool communicates = false;
  std::vector<TimeRange> kernels;
};

struct Gpu {
  int64_t number = 0;
  std::string model;
  Hardware hardware;
  std::vector<Ordinal> ordinals;
  bool guessed = false;
};

// Returns the GPUs that the sorted ordinals refer to, in order of number. `use_of` is called only
// if the export does not record the mapping.
std::vector<Gpu> FindGpus(const Database& database, const std::vector<Ordinal>& ordinals,
                          const std::function<GpuUse(Ordinal)>& use_of);

}  // namespace stepscope::nsight

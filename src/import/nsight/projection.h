#pragma once

#include <string>

#include "import/nsight/ranges.h"

// nsys-jax keeps no kernels, only NVTX ranges that nsys has projected onto the GPU.
namespace stepscope::nsight {

constexpr std::string_view kDeviceModelColumn = "('TARGET_INFO_GPU', 'name')";
constexpr std::string_view kDeviceMemoryColumn = "('TARGET_INFO_GPU', 'totalMemory')";

// Each table is in the form that ParquetTable reads. Any but the first may be empty.
struct ProjectionTables {
  std::string projected;
  std::string host_ranges;
  std::string threads;
  std::string devices;
  std::string host_ranges_csv;  // Older archives have this in place of host_ranges.
};

Trace ImportProjection(const std::string& host, const ProjectionTables& tables,
                       const RangeLabels::FindHlo& find_hlo);

}  // namespace stepscope::nsight

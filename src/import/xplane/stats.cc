#include "import/xplane/stats.h"

#include <bit>
#include <cmath>

#include "base/text.h"

namespace stepscope::xplane {
namespace {

Key KeyNamed(std::string_view name) {
  static const HashMap<std::string_view, Key> kKeys{
      {"hlo_op", Key::kHloOp},
      {"hlo_module", Key::kHloModule},
      {"hlo_category", Key::kHloCategory},
      {"program_id", Key::kProgramId},
      {"tf_op", Key::kTfOp},
      {"name", Key::kName},
      {"module", Key::kModule},
      {"level 0", Key::kLevel0},
      {"kernel_details", Key::kKernelDetails},
      {"theoretical_occupancy_pct", Key::kOccupancy},
      {"flops", Key::kFlops},
      {"bytes_accessed", Key::kBytesAccessed},
      {"source", Key::kSource},
      {"source_stack", Key::kSourceStack},
      {"graph_type", Key::kGraphType},
      {"step_name", Key::kStepName},
      {"_r", Key::kRoot},
      {"_a", Key::kAsync},
      {"_ipl_stage_name", Key::kLoaderStage},
      {"correlation_id", Key::kCorrelationId},
      {"memcpy_details", Key::kCopyDetails},
      {"Memset_details", Key::kCopyDetails},
      {"memset_details", Key::kCopyDetails},
      {"memalloc_details", Key::kNotWork},
      {"MemFree_details", Key::kNotWork},
      {"MemoryResidency_details", Key::kNotWork},
      {"counter_value", Key::kNotWork},
      {"step_num", Key::kStepNum},
      {"_pt", Key::kProducerType},
      {"_p", Key::kProducerId},
      {"_ct", Key::kConsumerType},
      {"_c", Key::kConsumerId},
      {"_pid", Key::kConsumerProcess},
      {"id", Key::kId},
      {"group_id", Key::kGroupId},
      {"run_id", Key::kRunId},
      {"queue_id", Key::kQueueId},
      {"core_type", Key::kCoreType},
      {"device_ordinal", Key::kDeviceOrdinal},
      {"device_offset_ps", Key::kDeviceOffset},
      {"device_duration_ps", Key::kDeviceDuration},
      {"Hlo Proto", Key::kHloProto},
      {"HLO Proto", Key::kHloProto},
      {"process_id", Key::kProcessId},
      {"profile_start_time", Key::kProfileStartTime},
      {"device_type_string", Key::kDeviceModel},
      {"gpu_device_name", Key::kDeviceModel},
      {"device_vendor", Key::kDeviceVendor},
      {"compute_cap_major", Key::kCapabilityMajor},
      {"compute_cap_minor", Key::kCapabilityMinor},
      {"memory_access_breakdown", Key::kMemoryBreakdown},
      {"dcn_collective_info", Key::kCrossSliceGroups},
      {"allocator_name", Key::kAllocator},
      {"peak_teraflops_per_second", Key::kPeakTeraflops},
      {"peak_hbm_bw_gigabytes_per_second", Key::kPeakGigabytes},
      {"memory_bandwidth", Key::kBandwidth},
      {"memory_size", Key::kMemorySize},
      {"core_count", Key::kCores},
      {"clock_rate", Key::kClockRate},
      {"shape", Key::kShape},
      {"index_on_host", Key::kAllocatorIndex},
      {"bytes_reserved", Key::kReserved},
      {"bytes_allocated", Key::kAllocated},
      {"bytes_available", Key::kAvailable},
      {"fragmentation", Key::kFragmentation},
      {"peak_bytes_in_use", Key::kLifetimePeak},
      {"allocation_bytes", Key::kAllocationBytes},
      {"addr", Key::kAddress},
  };
  return FindOr(kKeys, name, Key::kIgnored);
}

}  // namespace

void StatNames::Add(uint64_t id, std::string_view name) {
  constexpr uint64_t kDenseIds = 4096;
  names_[id] = name;
  const Key key = KeyNamed(name);
  if (id < kDenseIds) {
    if (id >= dense_keys_.size()) dense_keys_.resize(id + 1, Key::kIgnored);
    dense_keys_[id] = key;
  } else if (key != Key::kIgnored) {
    sparse_keys_[id] = key;
  }
}

std::string_view Stat::Text(const StatNames& names) const {
  if (kind == Kind::kRef) return names.NameOf(bits);
  return kind == Kind::kText || kind == Kind::kBytes ? std::string_view(bytes, bits) : "";
}

std::optional<uint64_t> Stats::Converted(const Stat& stat) const {
  if (stat.kind == Stat::Kind::kDouble) {
    const auto number = std::bit_cast<double>(stat.bits);
    return std::abs(number) < 9e18 ? std::optional<uint64_t>(static_cast<int64_t>(number))
                                   : std::nullopt;
  }
  const std::string_view text = stat.Text(*names_);
  if (const auto number = ParseNumber<int64_t>(text)) return *number;
  return ParseNumber<uint64_t>(text);
}

std::optional<double> Stats::Number(Key key) const {
  if (!Has(key)) return std::nullopt;
  const Stat& stat = Raw(key);
  if (stat.kind == Stat::Kind::kSigned) return static_cast<int64_t>(stat.bits);
  if (stat.kind == Stat::Kind::kUnsigned) return stat.bits;
  const std::optional<double> number = stat.kind == Stat::Kind::kDouble
                                           ? std::bit_cast<double>(stat.bits)
                                           : ParseNumber<double>(Text(key));
  return number && std::isfinite(*number) ? number : std::nullopt;
}

}  // namespace stepscope::xplane

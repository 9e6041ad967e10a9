#pragma once

#include <cstdint>

// The numbers of the fields that we use, from xplane.proto and from the messages that stats hold.
namespace stepscope {

struct XSpace {
  static constexpr uint32_t kPlanes = 1, kErrors = 2, kWarnings = 3, kHostnames = 4;
};
struct XPlane {
  static constexpr uint32_t kId = 1, kName = 2, kLines = 3, kEventMetadata = 4, kStatMetadata = 5,
                            kStats = 6;
};
struct XLine {
  static constexpr uint32_t kId = 1, kName = 2, kTimestampNs = 3, kEvents = 4, kDisplayName = 11;
};
struct XEvent {
  static constexpr uint32_t kMetadataId = 1, kOffsetPs = 2, kDurationPs = 3, kStats = 4,
                            kOccurrences = 5;
};
struct XStat {
  static constexpr uint32_t kMetadataId = 1, kDouble = 2, kUnsigned = 3, kSigned = 4, kText = 5,
                            kBytes = 6, kRef = 7;
};
struct XMetadata {  // XEventMetadata, and XStatMetadata for its name.
  static constexpr uint32_t kName = 2, kDisplayName = 4, kStats = 5;
};
struct MemoryAccess {  // An entry of the stat memory_access_breakdown.
  static constexpr uint32_t kSpace = 2, kBytes = 3;
};
struct DcnCollectiveInfo {  // The stat dcn_collective_info.
  static constexpr uint32_t kEndpointGroups = 2, kOneToOneGroups = 3;
};

}  // namespace stepscope

#pragma once

#include <cstdint>

#include "import/chrome/parse/raw_event.h"

namespace stepscope::chrome {

// Kineto's activity types, grouped by how they are imported.
enum class Category : uint8_t {
  kUnknown,
  kOperator,
  kAnnotation,
  kPython,
  kRuntime,
  kKernel,
  kTransfer,
  kCollective,   // Logged by a communication library, on the host or on a device.
  kUnknownWork,  // Of no known type, but placed on a device.
  kOnDevice,     // Shown on a device's tracks, but not work: a repeated host range.
  kWait,         // A wait for a stream or an event, which is shown like kOnDevice.
  kLaunchFlow,
  kBookkeeping,
};

// Never returns kUnknownWork. That, and where a kCollective ran, depend on the whole trace, so
// Assemble decides them.
Category CategoryOf(const RawEvent& event);

inline bool IsDeviceWork(Category category) {
  return category == Category::kKernel || category == Category::kTransfer ||
         category == Category::kCollective || category == Category::kUnknownWork;
}

inline bool IsOnlyShown(Category category) {
  return category == Category::kOnDevice || category == Category::kWait ||
         category == Category::kBookkeeping;
}

}  // namespace stepscope::chrome

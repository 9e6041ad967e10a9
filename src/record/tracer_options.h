#pragma once

#include <map>
#include <optional>
#include <string>

namespace stepscope {

// An unset level keeps the job's own setting, or the default if the job does not use the SDK.
struct TracerOptions {
  std::optional<int> host_level;
  std::optional<int> device_level;
  std::optional<int> python_level;
  // For the device's tracer. A value that reads as a whole number or a flag is sent as one.
  std::map<std::string, std::string> advanced;
};

}  // namespace stepscope

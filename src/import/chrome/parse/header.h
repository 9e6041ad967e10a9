#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>

#include "trace/trace.h"

namespace stepscope::chrome {

// The top-level keys of a document other than its events. They may come before or after the events.
struct Header {
  std::optional<int64_t> base_time_ns;
  std::optional<int64_t> rank;
  struct Gpu {
    std::string model;
    Hardware hardware;
  };
  std::map<int64_t, Gpu> devices;
  Caveats recorder_messages;

  // The GPU that events give this number. It has no model or hardware if the header does not tell.
  Gpu GpuNumbered(int64_t number) const;

  // Takes a valid value that is followed by padding for json.h.
  void Read(std::string_view key, std::string_view value);
  // Recovers what it can from a value that is not valid JSON.
  void Salvage(std::string_view key, std::string_view text);
};

}  // namespace stepscope::chrome

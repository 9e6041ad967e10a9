#pragma once

#include <map>
#include <string_view>
#include <vector>

#include "import/chrome/lanes.h"

namespace stepscope::chrome {

// Turns Kineto's cuda_sync events into logged waits. Such an event lies on the lane of its stream,
// and names the host's calls by their correlation ids.
class WaitReader {
 public:
  WaitReader(const Document& document, const std::vector<Lane>& lanes)
      : document_(document), lanes_(lanes) {}

  // All waits must be added before any call.
  void AddWait(const Item& item);
  void AddStream(size_t lane, TrackId track, DeviceId device);
  void AddCall(uint64_t correlation, Picos start) {
    if (const auto call = calls_.find(correlation); call != calls_.end()) call.value() = start;
  }
  // Leaves out the waits whose call, or whose event's recording, is not in the trace.
  std::vector<LoggedWait> Finish();

 private:
  TrackId StreamNumbered(std::string_view process, std::string_view number);

  const Document& document_;
  const std::vector<Lane>& lanes_;
  std::vector<Item> waits_;
  HashMap<uint64_t, std::optional<Picos>> calls_;
  std::map<std::pair<std::string, std::string>, TrackId> streams_;  // By number, then process.
  std::map<std::string_view, DeviceId> devices_;                    // By process.
};

}  // namespace stepscope::chrome

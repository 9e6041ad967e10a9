#include "import/chrome/waits.h"

#include "base/text.h"
#include "import/chrome/parse/json.h"

namespace stepscope::chrome {

void WaitReader::AddWait(const Item& item) {
  waits_.push_back(item);
  calls_.try_emplace(item.id);
  if (item.external_id != kNoId) calls_.try_emplace(item.external_id);
}

void WaitReader::AddStream(size_t lane, TrackId track, DeviceId device) {
  streams_[{lanes_[lane].thread, lanes_[lane].process}] = track;
  devices_[lanes_[lane].process] = device;
}

// Kineto shows each device as a process. A stream may wait for one on another device.
TrackId WaitReader::StreamNumbered(std::string_view process, std::string_view number) {
  const std::pair<std::string, std::string> key(number, process);
  auto found = streams_.find(key);
  if (found == streams_.end()) found = streams_.lower_bound({key.first, ""});
  if (found != streams_.end() && found->first.first == number) return found->second;
  const auto unused = static_cast<TrackId>(kNone - 1 - streams_.size());
  return streams_[key] = unused;
}

std::vector<LoggedWait> WaitReader::Finish() {
  std::vector<LoggedWait> logged;
  for (const Item& item : waits_) {
    const RawEvent event = DescribedEvent(document_.descriptions, item.description);
    const std::string_view name = Unquoted(event.name);
    const Lane& lane = lanes_[item.lane];
    const std::optional<Picos> called = calls_.at(item.id);
    if (!called) continue;
    LoggedWait wait{
        .called = *called, .device = FindOr(devices_, lane.process, kNone), .recorded = *called};
    if (Contains(name, "Event")) {
      const std::optional<Picos> recorded = FindOr(calls_, item.external_id, std::nullopt);
      const int64_t stream = IntegerOf(event[Arg::kAwaitedStream]).value_or(-1);
      if (!recorded || stream < 0 || stream == UINT32_MAX) continue;
      wait.stream = StreamNumbered(lane.process, std::to_string(stream));
      wait.recorded = *recorded;
      if (Contains(name, "Stream")) wait.waiter = StreamNumbered(lane.process, lane.thread);
    } else if (Contains(name, "Stream")) {
      wait.stream = StreamNumbered(lane.process, lane.thread);
    }
    logged.push_back(wait);
  }
  return logged;
}

}  // namespace stepscope::chrome

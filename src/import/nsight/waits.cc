#include "import/nsight/waits.h"

#include <algorithm>

namespace stepscope::nsight {

void WaitReader::Read(const Database& database) {
  const auto read = [&](std::string_view table, std::vector<Row>& rows) {
    database.ForEach(table, {"globalPid", "eventId", "correlationId", "deviceId", "streamId"},
                     [&](const DatabaseRow& row) {
                       const auto at = [&](int column) { return row.Integer(column).value_or(0); };
                       rows.push_back({ProcessOf(at(0)), at(1), at(2), at(3), at(4),
                                       LaunchKey(ProcessOf(at(0)), at(2))});
                       calls_.try_emplace(rows.back().call);
                     });
  };
  read("CUPTI_ACTIVITY_KIND_SYNCHRONIZATION", waits_);
  read("CUPTI_ACTIVITY_KIND_CUDA_EVENT", recordings_);
  std::ranges::sort(recordings_, {}, &Row::order);
}

void WaitReader::AddStream(uint64_t process, int64_t ordinal, int64_t stream, TrackId track,
                           DeviceId device) {
  streams_[{process, stream}] = track;
  devices_[process][ordinal] = device;
}

TrackId WaitReader::StreamOf(const Row& row) {
  const auto unused = static_cast<TrackId>(kNone - 1 - streams_.size());
  return streams_.try_emplace({row.process, row.stream}, unused).first->second;
}

DeviceId WaitReader::DeviceOf(const Row& row) {
  const std::map<int64_t, DeviceId>& own = devices_[row.process];
  return own.size() == 1 ? own.begin()->second : FindOr(own, row.ordinal, kNone);
}

// An event is recorded again and again, and a wait is for its latest recording.
const WaitReader::Row* WaitReader::RecordingOf(const Row& wait) const {
  const auto after = std::ranges::lower_bound(recordings_, wait.order(), {}, &Row::order);
  if (after == recordings_.begin()) return nullptr;
  const Row& row = after[-1];
  const bool same = row.process == wait.process && row.event == wait.event;
  return same && !calls_.at(row.call).name.empty() ? &row : nullptr;
}

std::vector<LoggedWait> WaitReader::Finish() {
  std::vector<LoggedWait> logged;
  for (const Row& row : waits_) {
    const auto [called, name] = calls_.at(row.call);
    const bool by_stream = Contains(name, "StreamWaitEvent");
    if (!by_stream && !Contains(name, "Synchronize")) continue;
    LoggedWait wait{.called = called, .device = DeviceOf(row), .recorded = called};
    if (Contains(name, "Event")) {
      const Row* recording = RecordingOf(row);
      if (recording == nullptr) continue;
      wait.stream = StreamOf(*recording);
      wait.recorded = calls_.at(recording->call).start;
      if (by_stream) wait.waiter = StreamOf(row);
    } else if (Contains(name, "Stream")) {
      wait.stream = StreamOf(row);
    }
    logged.push_back(wait);
  }
  return logged;
}

}  // namespace stepscope::nsight

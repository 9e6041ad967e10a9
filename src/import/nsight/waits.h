#pragma once

#include <map>
#include <tuple>
#include <vector>

#include "import/nsight/database.h"
#include "trace/trace.h"

namespace stepscope::nsight {

// A global id holds the thread in its low 24 bits and the process in the next 24.
inline uint64_t ProcessOf(int64_t global_id) {
  return static_cast<uint64_t>(global_id) >> 24 & 0xffffff;
}

// Correlation ids have 32 bits, and repeat from one process to the next.
inline uint64_t LaunchKey(uint64_t process, int64_t correlation) {
  return process << 32 | static_cast<uint32_t>(correlation);
}

// Turns the tables of synchronizations and of recorded events into logged waits. The numbers of the
// types of synchronization differ between exports, so the name of the host's call gives the type.
class WaitReader {
 public:
  // This must come before any call is added.
  void Read(const Database& database);
  void AddStream(uint64_t process, int64_t ordinal, int64_t stream, TrackId track, DeviceId device);
  // Safe from any thread, even while another adds calls.
  bool NeedsCall(uint64_t key) const { return calls_.contains(key); }
  void AddCall(uint64_t key, Picos start, std::string_view name) { calls_.at(key) = {start, name}; }
  // Leaves out the waits whose call, or whose event's recording, is not in the export.
  std::vector<LoggedWait> Finish();

 private:
  // A row of either table.
  struct Row {
    uint64_t process;
    int64_t event;
    int64_t correlation;
    int64_t ordinal;
    int64_t stream;
    uint64_t call;

    auto order() const { return std::tuple(process, event, correlation); }
  };
  struct Call {
    Picos start = 0;
    std::string_view name;
  };

  TrackId StreamOf(const Row& row);
  DeviceId DeviceOf(const Row& row);
  const Row* RecordingOf(const Row& wait) const;

  std::vector<Row> waits_;
  std::vector<Row> recordings_;  // Sorted.
  HashMap<uint64_t, Call> calls_;
  // Some exports give every wait the device 0. A stream's id is unique in its process anyway.
  std::map<std::pair<uint64_t, int64_t>, TrackId> streams_;
  std::map<uint64_t, std::map<int64_t, DeviceId>> devices_;  // By process and ordinal.
};

}  // namespace stepscope::nsight

#pragma once

#include <cstdint>
#include <deque>
#include <string>
#include <string_view>
#include <vector>

#include "base/hash_map.h"
#include "base/picos.h"
#include "import/chrome/parse/raw_event.h"
#include "import/chrome/parse/repair.h"
#include "trace/trace.h"

namespace stepscope::chrome {

enum class Shape : uint8_t {
  kSlice,
  kBegin,
  kEnd,
  kInstant,
  kCounter,
  kAsyncBegin,
  kAsyncEnd,
  kAsyncInstant,
  kFlowStart,
  kFlowStep,
  kFlowEnd,        // The flow ends at the next slice to start.
  kFlowEndInside,  // The flow ends at the slice around it.
};

constexpr uint64_t kNoId = UINT64_MAX;

// One parsed event. What repeats between events is in the dictionaries that `description` and
// `lane` index.
struct Item {
  int64_t start_ns;
  Picos duration;  // Negative if there is no usable one.
  uint64_t id;     // The correlation id, or for a flow or an asynchronous event, its own.
  // The id of its operator. For a wait, this is the correlation id of the call that recorded the
  // awaited event, and for a collective that has a sequence number, that number.
  uint64_t external_id;
  uint32_t description;
  uint32_t lane;
  uint32_t args;  // One more than an offset in the batch's args, or 0.
  uint16_t start_ps;
  Shape shape;
  bool timed : 1;
  bool has_sequence : 1;

  PicoSum start() const { return PicoSum{start_ns} * kNanosecond + start_ps; }
};

// Gives each distinct list of texts a number, from 0.
class Dictionary {
 public:
  // Parts must not hold a zero byte, which JSON text cannot.
  uint32_t Add(std::string_view joined);
  size_t size() const { return keys_.size(); }
  std::string_view Joined(size_t number) const { return keys_[number]; }
  std::vector<std::string_view> Parts(size_t number) const;

 private:
  struct Successor {
    std::string_view joined;
    uint32_t number = 0;
  };

  std::deque<std::string> keys_;
  HashMap<std::string_view, uint32_t> numbers_;
  std::vector<Successor> successors_{1};  // By number, what was added next after it the last time.
  uint32_t latest_ = 0;
};

// Expands a description's number into the event's name, category and label arguments.
RawEvent DescribedEvent(const Dictionary& descriptions, size_t number);

struct LaneName {
  std::string process;
  std::string thread;
  bool names_thread;
  std::string name;
};

// The events that one task parsed from its part of the file.
struct Batch {
  std::vector<Item> items;
  Dictionary descriptions;
  Dictionary lanes;  // Process and thread.
  std::vector<LaneName> lane_names;
  std::vector<Allocation> allocations;  // Indexed by the Item::id of a memory event.

  std::string args;  // The text of each event's arguments, followed by a zero byte.
  Repairs repairs;
  uint64_t skipped = 0;

  void Add(const RawEvent& event, bool keep_args);

 private:
  uint32_t DescriptionOf(const RawEvent& event);
  uint32_t LaneOf(const RawEvent& event);

  Column<char> key_;
  std::string last_process_;
  std::string last_thread_;
  std::string scalars_;
};

}  // namespace stepscope::chrome

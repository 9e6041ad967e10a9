#pragma once

#include <tbb/spin_mutex.h>

#include <atomic>
#include <deque>
#include <mutex>
#include <string>
#include <vector>

#include "base/once.h"
#include "import/xplane/labels.h"

namespace stepscope::xplane {

// Marks runtime events that the decoder must act on, because they describe other events.
enum class Signal : uint8_t {
  kNone,
  kCpuOpEnd,
  kCpuExecutionEnd,
  kTpuEnqueue,
  kLoaderFunction,
  kExecutor,
  kAllocation,
  kDeallocation
};

// A label, with what the decoder must do for each event that has it.
struct alignas(8) Labelled {
  LabelId label = kNone;
  Role role = Role::kOther;
  bool computes = false;
  Signal signal = Signal::kNone;
  // Without this field the struct has padding, and is then copied one field at a time.
  uint8_t unused = 0;
};

// Labels one plane's events. Working a label out is slow, so it is done once for each combination
// of line kind, metadata and label stats. Safe from any thread.
class PlaneLabels {
 public:
  PlaneLabels(const Plane& plane, Programs& programs, TraceBuilder& builder);

  // One task's handle on the labels. It seldom takes a lock for a label that was seen before.
  class Cursor {
   public:
    Cursor(PlaneLabels& labels, LineKind line)
        : labels_(labels), line_(line), plain_(&labels.Plain(line, 0)) {}

    // If another thread is working the label out and `waits` is false, the result has no label.
    Labelled Get(uint32_t metadata, const Stats& stats, std::string_view event, bool waits) {
      if ((stats.present() & kLabelKeys) != 0) return GetByStats(metadata, stats, event, waits);
      const Labelled known = plain_[metadata].load(std::memory_order_relaxed);
      return known.label != kNone ? known : GetByStats(metadata, stats, event, waits);
    }

   private:
    Labelled GetByStats(uint32_t metadata, const Stats& stats, std::string_view event, bool waits);

    PlaneLabels& labels_;
    LineKind line_;
    std::atomic<Labelled>* plain_;  // By metadata.
    Column<char> key_;
  };

 private:
  struct Entry {
    std::string key;
    Labelled labelled;
    Once made;
    std::atomic<bool> in_use = false;  // Some thread is inside `made`.
  };

  Entry& EntryFor(std::string_view key);
  std::atomic<Labelled>& Plain(LineKind line, uint32_t metadata) {
    return plain_[static_cast<size_t>(line) * plane_.metadata.size() + metadata];
  }
  Labelled Make(LineKind line, uint32_t metadata, std::string_view event);

  const Plane& plane_;
  Programs& programs_;
  TraceBuilder& builder_;
  std::vector<std::atomic<Labelled>> plain_;
  // By metadata, the first finished entry, which is mostly the only one.
  std::vector<std::atomic<const Entry*>> usual_;
  // Other finished entries, near the hash of their key. Those that find no room are only in
  // by_key_.
  std::vector<std::atomic<const Entry*>> finished_;
  tbb::spin_mutex mutex_;
  std::deque<Entry> entries_;
  HashMap<std::string_view, Entry*> by_key_;
};

}  // namespace stepscope::xplane

#include "import/xplane/label_cache.h"

#include <bit>
#include <cstring>

#include "base/text.h"

namespace stepscope::xplane {
namespace {

// These size the table of finished entries by its plane.
constexpr size_t kBytesPerSlot = 1024;
constexpr size_t kMostSlots = 200'000;

template <typename T>
void AppendBytes(Column<char>& key, T value) {
  key.Resize(key.size() + sizeof value);
  std::memcpy(key.end() - sizeof value, &value, sizeof value);
}

Signal SignalOf(std::string_view name) {
  if (name.starts_with("InstantiatedCapturedFunction::")) return Signal::kLoaderFunction;
  if (name == "MemoryAllocation") return Signal::kAllocation;
  if (name == "MemoryDeallocation") return Signal::kDeallocation;
  if (name == "ExecutorState::Process") return Signal::kExecutor;
  if (name.starts_with(kCpuOpEndPrefix)) return Signal::kCpuOpEnd;
  if (name == "ThunkExecutor::Execute (wait for completion)") return Signal::kCpuExecutionEnd;
  return IsAnyOf(name, {"DoEnqueueProgram", "DoEnqueueContinuationProgram"}) ? Signal::kTpuEnqueue
                                                                             : Signal::kNone;
}

}  // namespace

PlaneLabels::PlaneLabels(const Plane& plane, Programs& programs, TraceBuilder& builder)
    : plane_(plane),
      programs_(programs),
      builder_(builder),
      plain_(plane.metadata.size() * static_cast<size_t>(LineKind::kCount)),
      usual_(plane.metadata.size()),
      finished_(std::bit_ceil(plane.metadata.size() +
                              std::min(plane.message.size() / kBytesPerSlot, kMostSlots))) {}

PlaneLabels::Entry& PlaneLabels::EntryFor(std::string_view key) {
  const std::lock_guard lock(mutex_);
  if (Entry* known = FindOr(by_key_, key, nullptr)) return *known;
  Entry& entry = entries_.emplace_back();
  entry.key = key;
  return *(by_key_[entry.key] = &entry);
}

Labelled PlaneLabels::Make(LineKind line, uint32_t metadata, std::string_view event) {
  const EventMetadata& entry = plane_.metadata[metadata];
  Stats stats = plane_.StatsOf(entry);
  for (WireReader in(event); in.Next();) {
    if (in.field() == XEvent::kStats) stats.Add(in.Bytes());
  }
  const bool on_host = line == LineKind::kThread;
  const Described described{entry, stats, programs_, builder_};
  const Label label = on_host ? HostLabel(described) : DeviceLabel(line, described);
  return {builder_.AddLabel(label), label.role, label.activity == Activity::kCompute,
          on_host ? SignalOf(entry.name) : Signal::kNone};
}

Labelled PlaneLabels::Cursor::GetByStats(uint32_t metadata, const Stats& stats,
                                         std::string_view event, bool waits) {
  const uint64_t present = stats.present() & kLabelKeys;
  key_.Resize(0);
  AppendBytes(key_, uint64_t{metadata} << 32 | static_cast<uint64_t>(line_) << 28 | present);
  static_assert(kLabelKeys < (1 << 28));
  for (uint64_t rest = present & kLabelValues; rest != 0; rest &= rest - 1) {
    const Stat& stat = stats.Raw(static_cast<Key>(std::countr_zero(rest)));
    AppendBytes(key_, stat.bits);
    key_.Append(static_cast<char>(stat.kind));
    if (stat.bytes != nullptr) key_.Append({stat.bytes, stat.bits});
  }
  // Every TensorFlow op has a shape, but only an allocation's goes into its label.
  if (stats.Has(Key::kAllocator)) key_.Append(stats.Text(Key::kShape));
  const std::string_view key(key_.begin(), key_.end());
  const Entry* usual = labels_.usual_[metadata].load(std::memory_order_acquire);
  if (usual != nullptr && usual->key == key) return usual->labelled;
  constexpr size_t kMostProbes = 8;
  const size_t hash = Hash()(key);
  std::atomic<const Entry*>* free = usual == nullptr ? &labels_.usual_[metadata] : nullptr;
  for (size_t probe = 0; probe < kMostProbes && free == nullptr; ++probe) {
    std::atomic<const Entry*>& slot =
        labels_.finished_[(hash + probe) & (labels_.finished_.size() - 1)];
    const Entry* entry = slot.load(std::memory_order_acquire);
    if (entry == nullptr) {
      free = &slot;
    } else if (entry->key == key) {
      return entry->labelled;
    }
  }
  Entry& entry = labels_.EntryFor(key);
  if (entry.in_use.exchange(true) && !waits) return {};
  entry.made.Do([&] { entry.labelled = labels_.Make(line_, metadata, event); });
  entry.in_use = false;
  if (present == 0) plain_[metadata].store(entry.labelled, std::memory_order_relaxed);
  if (free != nullptr) free->store(&entry, std::memory_order_release);
  return entry.labelled;
}

}  // namespace stepscope::xplane

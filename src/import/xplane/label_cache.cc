#include "import/xplane/label_cache.h"

#include <bit>

#include "base/text.h"

namespace stepscope::xplane {
namespace {

template <typename T>
void AppendBytes(std::string& key, T value) {
  key.append(reinterpret_cast<const char*>(&value), sizeof value);
}

Signal SignalOf(std::string_view name) {
  if (name.starts_with("InstantiatedCapturedFunction::")) return Signal::kLoaderFunction;
  if (name == "MemoryAllocation") return Signal::kAllocation;
  if (name == "MemoryDeallocation") return Signal::kDeallocation;
  if (name == "ExecutorState::Process") return Signal::kExecutor;
  if (name.starts_with("end: ")) return Signal::kCpuOpEnd;
  if (name == "ThunkExecutor::Execute (wait for completion)") return Signal::kCpuExecutionEnd;
  return IsAnyOf(name, {"DoEnqueueProgram", "DoEnqueueContinuationProgram"}) ? Signal::kTpuEnqueue
                                                                             : Signal::kNone;
}

}  // namespace

PlaneLabels::PlaneLabels(const Plane& plane, Programs& programs, TraceBuilder& builder)
    : plane_(plane),
      programs_(programs),
      builder_(builder),
      plain_(plane.metadata.size() * static_cast<size_t>(LineKind::kCount)) {}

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
                                         std::string_view event) {
  const uint64_t present = stats.present() & kLabelKeys;
  key_.clear();
  AppendBytes(key_, uint64_t{metadata} << 32 | static_cast<uint64_t>(line_) << 28 | present);
  static_assert(kLabelKeys < (1 << 28));
  for (uint64_t rest = present & kLabelValues; rest != 0; rest &= rest - 1) {
    const Stat& stat = stats.Raw(static_cast<Key>(std::countr_zero(rest)));
    AppendBytes(key_, stat.bits);
    key_ += static_cast<char>(stat.kind);
    if (stat.bytes != nullptr) key_.append(stat.bytes, stat.bits);
  }
  // Every TensorFlow op has a shape, but only an allocation's goes into its label.
  if (stats.Has(Key::kAllocator)) key_ += stats.Text(Key::kShape);
  if (const Labelled* known = Find(seen_, key_)) return *known;

  const std::lock_guard lock(labels_.mutex_);
  Labelled labelled = FindOr(labels_.by_key_, key_, {});
  if (labelled.label == kNone) {
    labelled = labels_.by_key_[key_] = labels_.Make(line_, metadata, event);
    if (present == 0) plain_[metadata].store(labelled, std::memory_order_relaxed);
  }
  return seen_[key_] = labelled;
}

}  // namespace stepscope::xplane

#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string_view>
#include <vector>

#include "base/hash_map.h"
#include "base/wire.h"
#include "import/common/xspace_fields.h"

namespace stepscope::xplane {

// The stats that the importer acts on.
enum class Key : uint8_t {
  // The values of these decide an event's label.
  kHloOp,
  kHloModule,
  kHloCategory,
  kProgramId,
  kTfOp,
  kName,
  kModule,
  kLevel0,
  kKernelDetails,
  kOccupancy,
  kFlops,
  kBytesAccessed,
  kSource,
  kGraphType,
  kStepName,
  kRoot,
  kAsync,
  kLoaderStage,
  kMemoryBreakdown,
  kCrossSliceGroups,
  kAllocator,
  // Only the presence of these affects the label.
  kCorrelationId,
  kCopyDetails,
  kNotWork,
  kStepNum,
  // These never affect the label.
  kProducerType,
  kProducerId,
  kConsumerType,
  kConsumerId,
  kConsumerProcess,
  kId,
  kGroupId,
  kRunId,
  kQueueId,
  kCoreType,
  kDeviceOrdinal,
  kDeviceOffset,
  kDeviceDuration,
  kHloProto,
  kProcessId,
  kProfileStartTime,
  kDeviceModel,
  kDeviceVendor,
  kCapabilityMajor,
  kCapabilityMinor,
  kPeakTeraflops,
  kPeakGigabytes,
  kBandwidth,
  kMemorySize,
  kCores,
  kClockRate,
  kShape,
  kAllocatorIndex,
  kReserved,
  kAllocated,
  kAvailable,
  kFragmentation,
  kLifetimePeak,
  kAllocationBytes,
  kAddress,
  kSourceStack,  // Always on an op's metadata, so it needs no place in a label's key.
  kIgnored,
};

static_assert(static_cast<int>(Key::kIgnored) <= 64);
constexpr uint64_t Bit(Key key) { return uint64_t{1} << static_cast<int>(key); }
constexpr uint64_t kLabelValues = Bit(Key::kCorrelationId) - 1;
constexpr uint64_t kLabelKeys = Bit(Key::kProducerType) - 1;

// One plane's stat metadata, which also holds the strings that stats refer to.
class StatNames {
 public:
  void Add(uint64_t id, std::string_view name);
  std::string_view NameOf(uint64_t id) const { return FindOr(names_, id, {}); }
  Key KeyOf(uint64_t id) const {
    return id < dense_keys_.size() ? dense_keys_[id] : FindOr(sparse_keys_, id, Key::kIgnored);
  }

 private:
  HashMap<uint64_t, std::string_view> names_;
  std::vector<Key> dense_keys_;
  HashMap<uint64_t, Key> sparse_keys_;
};

struct Stat {
  // Each kind's number is that of the XStat field that holds it.
  enum class Kind : uint8_t {
    kNone = 0,
    kDouble = XStat::kDouble,
    kUnsigned,
    kSigned,
    kText,
    kBytes,
    kRef
  };

  uint64_t id;
  uint64_t bits;  // The number's bits, or for text and bytes their length.
  const char* bytes;
  Kind kind;

  [[gnu::always_inline]] static Stat Read(std::string_view message) {
    Stat stat{};
    for (WireReader in(message); in.Next();) {
      const uint32_t field = in.field();
      if (field == XStat::kMetadataId) {
        stat.id = in.Unsigned();
      } else if (field <= XStat::kRef) {
        stat.kind = static_cast<Kind>(field);
        stat.bytes = nullptr;
        if (stat.kind == Kind::kText || stat.kind == Kind::kBytes) {
          stat.bytes = in.Bytes().data();
          stat.bits = in.Bytes().size();
        } else {
          stat.bits = stat.kind == Kind::kDouble ? in.Fixed64() : in.Unsigned();
        }
      }
    }
    return stat;
  }

  bool is_integer() const { return kind == Kind::kSigned || kind == Kind::kUnsigned; }
  std::string_view Text(const StatNames& names) const;
};

// The known stats of an event, a metadata entry or a plane. A later one replaces an earlier one.
class Stats {
 public:
  explicit Stats(const StatNames& names) : names_(&names) {}

  void Add(std::string_view message) { Add(Stat::Read(message)); }
  [[gnu::always_inline]] void Add(const Stat& stat) {
    const Key key = names_->KeyOf(stat.id);
    if (key == Key::kIgnored || stat.kind == Stat::Kind::kNone) return;
    present_ |= Bit(key);
    values_[static_cast<size_t>(key)] = stat;
  }
  void Clear() { present_ = 0; }

  uint64_t present() const { return present_; }
  bool Has(Key key) const { return (present_ & Bit(key)) != 0; }
  const Stat& Raw(Key key) const { return values_[static_cast<size_t>(key)]; }
  std::string_view Text(Key key) const { return Has(key) ? Raw(key).Text(*names_) : ""; }
  // Returns a 64-bit pattern, since writers may store the same id as signed, as unsigned or as
  // text.
  std::optional<uint64_t> Integer(Key key) const {
    if (!Has(key)) return std::nullopt;
    return Raw(key).is_integer() ? Raw(key).bits : Converted(Raw(key));
  }
  // These two are called for every event. They avoid copying an optional, which stalls the
  // processor.
  [[gnu::always_inline]] bool HasInteger(Key key) const {
    return Has(key) && (Raw(key).is_integer() || Converted(Raw(key)));
  }
  [[gnu::always_inline]] uint64_t IntegerOr(Key key, uint64_t otherwise) const {
    if (!Has(key)) return otherwise;
    if (Raw(key).is_integer()) [[likely]]
      return Raw(key).bits;
    return Converted(Raw(key)).value_or(otherwise);
  }
  std::optional<double> Number(Key key) const;

 private:
  std::optional<uint64_t> Converted(const Stat& stat) const;

  const StatNames* names_;
  uint64_t present_ = 0;
  std::array<Stat, static_cast<size_t>(Key::kIgnored)> values_{};
};

}  // namespace stepscope::xplane

#include "import/xplane/plan.h"

#include <fmt/core.h>

#include <map>

#include "base/text.h"

namespace stepscope::xplane {
namespace {

enum class PlaneKind : uint8_t { kHost, kGpu, kTpu, kSparseCore, kOther };

PlaneKind KindOf(std::string_view name) {
  if (name.starts_with("/device:GPU:")) return PlaneKind::kGpu;
  if (ConsumePrefix(name, "/device:TPU:")) {
    if (Contains(name, "SparseCore")) return PlaneKind::kSparseCore;
    return ParseNumber<int>(Before(name, " ")) ? PlaneKind::kTpu : PlaneKind::kOther;
  }
  return name.starts_with("/host:") ? PlaneKind::kHost : PlaneKind::kOther;
}

// Lines that a converter worked out from the streams and stored beside them.
bool IsDerived(const Line& line) {
  constexpr uint32_t kFirstDerivedId = 0xdeadbeef;
  constexpr uint32_t kDerivedIds = 1000;
  return static_cast<uint32_t>(line.id) - kFirstDerivedId < kDerivedIds ||
         StartsWithAny(line.name, {"XLA ", "Framework ", "TensorFlow ", "Source code", "Steps",
                                   "Launch Stats", "_counters_"}) ||
         ContainsAny(Lowercase(line.name), {"overhead", "nvtx", "sampling"});
}

LineKind KindOf(PlaneKind plane, const Line& line) {
  if (plane == PlaneKind::kOther) return LineKind::kOther;
  if (plane == PlaneKind::kHost)
    return line.name == "_counters_" ? LineKind::kOther : LineKind::kThread;
  if (line.name == "Steps") return LineKind::kSteps;
  if (plane == PlaneKind::kGpu) return IsDerived(line) ? LineKind::kOther : LineKind::kGpuStream;
  if (IsAnyOf(line.name, {"XLA Ops", "Sparse Core Ops"})) return LineKind::kTpuOps;
  if (IsAnyOf(line.name, {"XLA Modules", "Sparse Core Modules"})) return LineKind::kTpuPrograms;
  return line.name == "Async XLA Ops" ? LineKind::kTpuAsyncOps : LineKind::kOther;
}

TrackKind TrackKindOf(LineKind line) {
  constexpr std::array kKinds{TrackKind::kThread,   TrackKind::kStream,   TrackKind::kOps,
                              TrackKind::kInFlight, TrackKind::kPrograms, TrackKind::kSteps,
                              TrackKind::kOther};
  static_assert(kKinds.size() == static_cast<size_t>(LineKind::kCount));
  return kKinds[static_cast<size_t>(line)];
}

std::string ModelOf(const Stats& stats) {
  if (stats.Has(Key::kDeviceModel)) return std::string(stats.Text(Key::kDeviceModel));
  const std::optional<uint64_t> major = stats.Integer(Key::kCapabilityMajor);
  if (!major) return {};
  const std::string_view vendor = stats.Text(Key::kDeviceVendor);
  return fmt::format("{}{}GPU (capability {}.{})", vendor, vendor.empty() ? "" : " ", *major,
                     stats.IntegerOr(Key::kCapabilityMinor, 0));
}

Hardware HardwareOf(const Stats& stats) {
  const auto number = [&](Key key) { return Known(stats.Number(key).value_or(0)).value_or(0); };
  return {.matrix_flops = number(Key::kPeakTeraflops) * 1e12,
          .bandwidth = stats.Has(Key::kPeakGigabytes) ? number(Key::kPeakGigabytes) * 1e9
                                                      : number(Key::kBandwidth),
          .memory_bytes = number(Key::kMemorySize),
          .cores = number(Key::kCores),
          .clock_hz = number(Key::kClockRate) * 1e3,
          .capability = static_cast<int>(
              std::min(number(Key::kCapabilityMajor) * 10 + number(Key::kCapabilityMinor), 1e4)),
          .amd = stats.Text(Key::kDeviceVendor) == "AMD"};
}

// A line's timestamp counts from the start of the profile or, in some files, from 1970.
class Origins {
 public:
  explicit Origins(const Space& space) {
    std::optional<int64_t> earliest;
    for (const Plane& plane : space.planes) {
      const std::optional<uint64_t> start = plane.OwnStats().Integer(Key::kProfileStartTime);
      if (start && *start > 0 && *start < INT64_MAX / 2) unix_ns_ = static_cast<int64_t>(*start);
      for (const Line& line : plane.lines) {
        if (line.event_count == 0 || line.timestamp_ns < kLimitNs ||
            line.timestamp_ns > INT64_MAX / 2)
          continue;
        earliest = std::min(earliest.value_or(line.timestamp_ns), line.timestamp_ns);
      }
    }
    if (earliest && (!unix_ns_ || std::abs(*earliest - *unix_ns_) >= kLimitNs)) unix_ns_ = earliest;
  }

  std::optional<int64_t> unix_ns() const { return unix_ns_; }

  std::optional<Picos> Of(const Line& line) const {
    const int64_t ns =
        line.timestamp_ns - (line.timestamp_ns < kLimitNs ? 0 : unix_ns_.value_or(0));
    return ns > -kLimitNs && ns < kLimitNs ? std::optional(ns * kNanosecond) : std::nullopt;
  }

 private:
  static constexpr int64_t kLimitNs = kTimeLimit / kNanosecond;
  std::optional<int64_t> unix_ns_;
};

// A capture that was written in pieces repeats its planes. The pieces of one line are joined into
// one track.
void AddTracks(Plan& plan, TraceBuilder& builder) {
  std::vector<std::vector<LinePlan*>> tracks;
  std::map<std::tuple<std::string_view, uint64_t, int64_t, std::string_view>, size_t> latest;
  for (LinePlan& line : plan.lines) {
    const auto [entry, added] = latest.try_emplace(
        {line.plane->name, line.process, line.line->id, line.line->name}, tracks.size());
    if (added || tracks[entry->second].back()->plane == line.plane) {
      entry->second = tracks.size();
      tracks.emplace_back();
    }
    tracks[entry->second].push_back(&line);
  }
  for (const std::vector<LinePlan*>& pieces : tracks) {
    const Line& line = *pieces[0]->line;
    size_t count = 0;
    for (const LinePlan* piece : pieces) count += piece->line->event_count;
    EventId next =
        builder.AddTrack(line.name.empty() ? std::to_string(line.id) : std::string(line.name),
                         TrackKindOf(pieces[0]->kind), pieces[0]->device, count);
    builder.trace().tracks.back().holds_counters =
        pieces[0]->kind == LineKind::kOther && line.name == "_counters_";
    for (LinePlan* piece : pieces)
      piece->first = std::exchange(next, next + piece->line->event_count);
  }
}

}  // namespace

Plan PlanTracks(const Space& space, Programs& programs, TraceBuilder& builder) {
  const Origins origins(space);
  builder.trace().origin_unix_ns = origins.unix_ns();
  Plan plan;
  HashMap<std::string_view, DeviceId> devices;
  for (const Plane& plane : space.planes) {
    const PlaneKind kind = KindOf(plane.name);
    const Stats stats = plane.OwnStats();
    const bool on_tpu = kind == PlaneKind::kTpu || kind == PlaneKind::kSparseCore;
    DeviceId device = FindOr(devices, plane.name, kNone);
    if (device == kNone && (on_tpu || kind == PlaneKind::kGpu)) {
      device = devices[plane.name] = builder.AddDevice(
          AfterLast(plane.name, "/device:"), on_tpu ? DeviceKind::kTpu : DeviceKind::kGpu,
          ModelOf(stats), kind == PlaneKind::kSparseCore);
      builder.trace().devices[device].hardware = HardwareOf(stats);
    }
    PlaneLabels& labels = plan.labels.emplace_back(plane, programs, builder);
    for (const Line& line : plane.lines) {
      if (line.event_count == 0) continue;
      plan.lines.push_back(
          {.plane = &plane,
           .line = &line,
           .labels = &labels,
           .kind = KindOf(kind, line),
           .device = device,
           .device_ordinal = ParseNumber<uint64_t>(AfterLast(plane.name, ":")).value_or(0),
           .process = stats.IntegerOr(Key::kProcessId, 0),
           .origin = origins.Of(line),
           .device_times = DeviceTimes(on_tpu ? line.event_count : 0)});
    }
  }
  // An unknown device plane is reported only if there is no known one. Otherwise it holds the
  // events of a network or a runtime.
  for (const LinePlan& line : plan.lines) {
    if (devices.empty() && line.plane->name.starts_with("/device:"))
      builder.NoteUnreadDeviceEvents(line.line->event_count);
  }
  AddTracks(plan, builder);
  // Most names get a label. Room that is not used takes no memory, but a list that grows is copied.
  size_t names = 0;
  for (const Plane& plane : space.planes) names += plane.metadata.size();
  builder.trace().labels.reserve(names);
  builder.trace().ops.reserve(names);
  return plan;
}

}  // namespace stepscope::xplane

#include "import/chrome/assemble.h"

#include <fmt/core.h>

#include <algorithm>
#include <map>

#include "base/parallel.h"
#include "base/text.h"
#include "import/chrome/labels.h"
#include "import/chrome/lanes.h"
#include "import/chrome/parse/json.h"
#include "import/chrome/times.h"
#include "import/chrome/waits.h"

namespace stepscope::chrome {
namespace {

// Each thread or stream in the file becomes up to one track for each of these places.
enum Place : uint8_t { kThread, kStream, kShown, kAsync, kCounters, kPlaces, kNoPlace };

struct Slot {
  size_t count = 0;
  std::optional<int64_t> device;
  TrackId track = kNone;
};

// A set of ids, stored as bits. Correlation ids are nearly consecutive, so it fits in the
// processor's cache.
class IdSet {
 public:
  void Add(uint64_t id) {
    if (std::exchange(latest_key_, id / 64) != id / 64) latest_word_ = &words_[id / 64];
    *latest_word_ |= uint64_t{1} << id % 64;
  }
  bool Has(uint64_t id) const { return (FindOr(words_, id / 64, 0) >> id % 64 & 1) != 0; }
  bool HasAll(const IdSet& other) const {
    return std::ranges::all_of(other.words_, [&](const auto& word) {
      return (word.second & ~FindOr(words_, word.first, 0)) == 0;
    });
  }
  bool empty() const { return words_.empty(); }

 private:
  HashMap<uint64_t, uint64_t> words_;
  uint64_t latest_key_ = UINT64_MAX;
  uint64_t* latest_word_ = nullptr;
};

uint64_t LaunchKey(uint64_t correlation) { return correlation + Mix(1); }
uint64_t OperatorKey(uint64_t external_id) { return external_id + Mix(2); }

class Assembler {
 public:
  Assembler(Document& document, TraceBuilder& builder)
      : document_(document),
        builder_(builder),
        lanes_(DescribeLanes(document)),
        meanings_(document.descriptions.size()),
        plain_labels_(document.descriptions.size(), kNone),
        slots_(lanes_.size()),
        waits_(document, lanes_),
        origin_ns_(ChooseOrigin(document)) {}

  void Run() {
    InterpretSlices();
    Count();
    AddTracks();
    AddItems();
    // PyTorch writes the GPU's events last, so a cut file loses both kernels and their launches
    // first.
    const bool cut_on_gpu =
        document_.events_cut && !(launched_.empty() && document_.header.devices.empty());
    // If there is no kernel at all, the whole GPU capture failed, and another caveat says so.
    if (launched_.empty() && hints_.unmatched_kernels.empty()) hints_.unmatched_launches.clear();
    const bool lost_unseen = cut_on_gpu && hints_.unmatched_launches.empty();
    builder_.AddHints(std::move(hints_));
    builder_.trace().logged_waits = waits_.Finish();
    builder_.AddCaveat("bad-durations", kBadDurationsMessage, bad_durations_);
    builder_.AddCaveat("kernels-missing", kKernelsMissingMessage, lost_unseen ? 1 : 0);
    SetOrigin();
  }

 private:
  static bool IsSlice(const Item& item) {
    return item.shape == Shape::kSlice || item.shape == Shape::kBegin;
  }

  struct Slices {
    std::vector<char> described;  // For each description, whether a slice has it.
    std::vector<char> on_host;    // For each lane, whether it has a slice that only hosts have.
    std::vector<const Item*> unplaced;
  };

  Slices SurveySlices(bool from_kineto) const {
    Slices slices{std::vector<char>(meanings_.size()), std::vector<char>(lanes_.size())};
    ForEachItem(document_, [&](const Item& item) {
      if (!IsSlice(item)) return;
      slices.described[item.description] = 1;
      using enum Category;
      const Category category = meanings_[item.description].category;
      if (from_kineto && (category == kUnknown || category == kCollective))
        slices.unplaced.push_back(&item);
      if (category == kOperator || category == kRuntime || category == kAnnotation ||
          category == kPython) {
        slices.on_host[item.lane] = 1;
      }
    });
    return slices;
  }

  void InterpretSlices() {
    bool from_kineto = false;
    Dialect dialect;
    for (size_t i = 0; i < meanings_.size(); ++i) {
      const RawEvent event = Described(i);
      const Category category = meanings_[i].category = CategoryOf(event);
      meanings_[i].device = IntegerOf(event[Arg::kDevice]);
      from_kineto =
          from_kineto || (category != Category::kUnknown && category != Category::kBookkeeping);
      dialect.steps_have_kinds = dialect.steps_have_kinds || MarksStepWithKind(event);
      if (Lowercase(Unquoted(event.category)).starts_with("mtia_")) device_prefix_ = "MTIA";
    }
    builder_.conventions().compact = from_kineto;
    dialect.plain_slices_are_work = !from_kineto;
    const Slices slices = SurveySlices(from_kineto);
    if (from_kineto) PlaceSlicesOfUnknownType(slices);
    for (size_t i = 0; i < meanings_.size(); ++i) {
      if (slices.described[i] != 0)
        meanings_[i].label = Interpret(Described(i), dialect, builder_, meanings_[i]);
    }
  }

  // A slice of an unknown type is a device's work if it lies outside the host's processes and names
  // a device, a stream or a launch. Other slices outside the host may be work too, so they are
  // reported as unread. The same test decides whether a library's record of a collective is device
  // work.
  void PlaceSlicesOfUnknownType(const Slices& slices) {
    HashSet<std::string_view> host_processes;
    for (size_t lane = 0; lane < lanes_.size(); ++lane) {
      if (slices.on_host[lane] != 0 && !IsStream(lane)) host_processes.insert(lanes_[lane].process);
    }
    std::vector<bool> on_device(meanings_.size());
    for (const Item* item : slices.unplaced) {
      const bool names_device =
          meanings_[item->description].device || item->id != kNoId || IsStream(item->lane);
      if (names_device && !host_processes.contains(lanes_[item->lane].process))
        on_device[item->description] = true;
    }
    uint64_t unknown_work = 0;
    uint64_t unread = 0;
    for (const Item* item : slices.unplaced) {
      if (meanings_[item->description].category != Category::kUnknown) continue;
      unknown_work += on_device[item->description] ? 1 : 0;
      const bool elsewhere = !host_processes.contains(lanes_[item->lane].process);
      unread += elsewhere && !on_device[item->description] ? 1 : 0;
    }
    for (size_t i = 0; i < meanings_.size(); ++i) {
      Category& category = meanings_[i].category;
      if (category == Category::kUnknown && on_device[i]) category = Category::kUnknownWork;
      if (category == Category::kCollective && !on_device[i]) category = Category::kAnnotation;
    }
    builder_.AddCaveat("work-unclassified",
                       "Some events on a device are of a type that Stepscope does not know. They "
                       "count as busy time, under `other`.",
                       unknown_work);
    builder_.NoteUnreadDeviceEvents(unread);
  }

  bool IsStream(size_t lane) const { return lanes_[lane].name.starts_with("stream "); }

  RawEvent Described(size_t number) const { return DescribedEvent(document_.descriptions, number); }

  Place PlaceOf(const Item& item) const {
    const Category category = meanings_[item.description].category;
    if (item.shape == Shape::kCounter) return kCounters;
    if (item.shape == Shape::kAsyncBegin || item.shape == Shape::kAsyncInstant) return kAsync;
    if (item.shape == Shape::kInstant) return kThread;
    if (!IsSlice(item)) return kNoPlace;
    if (IsDeviceWork(category)) return kStream;
    return IsOnlyShown(category) ? kShown : kThread;
  }

  void Count() {
    ForEachItem(document_, [&](const Item& item) {
      const Place place = PlaceOf(item);
      if (place == kNoPlace) return;
      const Meaning& meaning = meanings_[item.description];
      Slot& slot = slots_[item.lane][place];
      ++slot.count;
      if (!slot.device) slot.device = meaning.device;
      if (item.id == kNoId) return;
      if (place == kStream) launched_.Add(item.id);
      if (meaning.category == Category::kWait) waits_.AddWait(item);
      if (meaning.category == Category::kRuntime) launches_.Add(item.id);
    });
    has_orphans_ = !launches_.HasAll(launched_);
  }

  void AddTracks() {
    const auto ordinal_of = [&](size_t lane) {
      const int64_t process = ParseNumber<int64_t>(lanes_[lane].process).value_or(0);
      return slots_[lane][kStream].device.value_or(process);
    };
    std::map<int64_t, DeviceId> devices;
    for (size_t lane = 0; lane < lanes_.size(); ++lane) {
      if (slots_[lane][kStream].count > 0) devices[ordinal_of(lane)] = kNone;
    }
    for (auto& [ordinal, id] : devices) {
      const Header::Gpu gpu = document_.header.GpuNumbered(ordinal);
      id = builder_.AddDevice(
          fmt::format("{}:{}", device_prefix_, ordinal), DeviceKind::kGpu,
          gpu.model.empty() && device_prefix_ != "GPU" ? device_prefix_ : gpu.model);
      builder_.trace().devices[id].hardware = gpu.hardware;
    }
    for (const size_t lane : InNaturalOrder(lanes_)) {
      const bool on_device = slots_[lane][kStream].count > 0 || IsStream(lane);
      const DeviceId device = on_device ? FindOr(devices, ordinal_of(lane), kNone) : kNone;
      for (size_t place = 0; place < kPlaces; ++place) {
        constexpr std::array kSuffixes{"", "", " (ranges)", " (async)", " (counters)"};
        Slot& slot = slots_[lane][place];
        if (slot.count == 0) continue;
        // Any other slice on a stream is a copy of a range on the host.
        TrackKind kind = place == kThread && !on_device ? TrackKind::kThread : TrackKind::kOther;
        if (place == kStream) kind = TrackKind::kStream;
        slot.track = static_cast<TrackId>(builder_.trace().tracks.size());
        builder_.AddTrack(lanes_[lane].name + kSuffixes[place], kind, device, slot.count);
        builder_.trace().tracks.back().holds_counters = place == kCounters;
        if (place == kStream) waits_.AddStream(lane, slot.track, device);
      }
    }
  }

  std::optional<Picos> StartOf(const Item& item) const {
    const PicoSum start = item.start() - PicoSum{origin_ns_} * kNanosecond;
    const bool usable = item.timed && start > -kTimeLimit && start < kTimeLimit;
    return usable ? std::optional(static_cast<Picos>(start)) : std::nullopt;
  }

  LabelId LabelOf(const Item& item) {
    if (IsSlice(item)) return meanings_[item.description].label;
    LabelId& label = plain_labels_[item.description];
    if (label == kNone)
      label = builder_.AddLabel({.name = TextOf(Described(item.description).name)});
    return label;
  }

  // One thread fills in the events while another finds their links. They take a few batches at a
  // time, so that those can be freed.
  void AddItems() {
    constexpr size_t kBatchesAtOnce = 64;
    std::vector<EventId> next_to_add;
    for (const Track& track : builder_.trace().tracks) next_to_add.push_back(track.first);
    std::vector<EventId> next_to_link = next_to_add;
    for (size_t first = 0; first < document_.items.size(); first += kBatchesAtOnce) {
      const size_t end = std::min(first + kBatchesAtOnce, document_.items.size());
      const auto for_each_item = [&](std::vector<EventId>& next_ids, auto visit) {
        for (size_t batch = first; batch < end; ++batch) {
          for (const Item& item : document_.items[batch]) {
            const Place place = PlaceOf(item);
            visit(item, batch, place,
                  place == kNoPlace ? kNone : next_ids[slots_[item.lane][place].track]++);
          }
        }
      };
      RunInParallel({[&] { for_each_item(next_to_add, [this](auto&&... all) { Add(all...); }); },
                     [&] {
                       for_each_item(next_to_link,
                                     [this](const Item& item, size_t, Place place, EventId event) {
                                       Link(item, place, event);
                                     });
                     }});
      for (size_t batch = first; batch < end; ++batch) document_.items[batch] = std::vector<Item>();
    }
  }

  void Add(const Item& item, uint64_t batch, Place place, EventId event) {
    if (place == kNoPlace) return;
    const std::optional<Picos> start = StartOf(item);
    Events& events = builder_.trace().events;
    if (item.duration < 0) ++bad_durations_;
    events.start[event] = start.value_or(0);
    events.duration.Set(event, std::max<Picos>(item.duration, 0));
    events.label.Set(event, start ? LabelOf(item) : kDropped);
    if (builder_.keeps_records()) events.record[event] = batch << 32 | item.args;
    if (!start) {
      const DeviceId device = builder_.trace().tracks[slots_[item.lane][place].track].device;
      hints_.untimed.push_back({LabelOf(item), device, 1, events.duration[event]});
    } else if (item.shape == Shape::kInstant && item.id != kNoId) {
      AddAllocation(document_.allocations[batch][item.id], item, event);
    }
  }

  void Link(const Item& item, Place place, EventId event) {
    const std::optional<Picos> start = StartOf(item);
    if (start && item.shape >= Shape::kFlowStart) AddFlow(item, *start);
    if (start && IsSlice(item)) AddLinks(item, place, event, *start);
  }

  void AddAllocation(Allocation allocation, const Item& item, EventId event) {
    const auto [label, added] =
        allocator_labels_.try_emplace(HashOf(item.description, allocation.number));
    if (added)
      label.value() = builder_.AddLabel(
          {.name = TextOf(Described(item.description).name),
           .subject = allocation.number < 0 ? "CPU" : fmt::format("GPU:{}", allocation.number)});
    builder_.trace().events.label.Set(event, label->second);
    allocation.event = event;
    allocation.capacity =
        static_cast<int64_t>(document_.header.GpuNumbered(allocation.number).hardware.memory_bytes);
    hints_.allocations.Append(allocation);
  }

  // Links device work to its launch by correlation id. If the launch was lost, the work is linked
  // to its operator by external id.
  void AddLinks(const Item& item, Place place, EventId event, Picos start) {
    const Meaning& meaning = meanings_[item.description];
    if (meaning.step_number) {
      hints_.step_numbers.push_back({static_cast<uint64_t>(*meaning.step_number), event});
    }
    if (meaning.category == Category::kRuntime) waits_.AddCall(item.id, start);
    if (item.has_sequence && item.external_id != kNoId)
      hints_.sequence_numbers.push_back({item.external_id, event});
    const bool names_operator =
        !item.has_sequence && item.external_id != kNoId && item.external_id != 0;
    const bool uncorrelated = item.id == kNoId || (item.id == 0 && !launches_.Has(0));
    if (meaning.category == Category::kKernel && uncorrelated)
      hints_.unmatched_kernels.push_back({0, event});
    if (place == kStream && launches_.Has(item.id)) {
      hints_.consumers.push_back({LaunchKey(item.id), event});
    } else if (place == kStream && names_operator && has_orphans_) {
      hints_.consumers.push_back({OperatorKey(item.external_id), event});
    } else if (meaning.category == Category::kOperator && names_operator && has_orphans_) {
      hints_.producers.push_back({OperatorKey(item.external_id), event});
    } else if (meaning.category == Category::kRuntime && launched_.Has(item.id)) {
      hints_.producers.push_back({LaunchKey(item.id), event});
    } else if (meaning.launches_kernel) {
      hints_.unmatched_launches.push_back({0, event});
    }
  }

  void AddFlow(const Item& item, Picos time) {
    // A launch flow adds nothing where there are correlation ids, which are more reliable.
    if (meanings_[item.description].category == Category::kLaunchFlow && !launched_.empty()) return;
    const auto& slots = slots_[item.lane];
    const TrackId track = slots[slots[kStream].count > 0 ? kStream : kThread].track;
    if (track == kNone) return;
    hints_.flow_points.push_back({item.id, time, track, item.shape <= Shape::kFlowStep,
                                  item.shape >= Shape::kFlowStep, item.shape == Shape::kFlowEnd});
  }

  // Without a base time, timestamps count either from 1970 or from the machine's boot. Only the
  // first gives a wall clock.
  void SetOrigin() {
    constexpr int64_t kYear2000Ns = 946'684'800'000'000'000;
    const std::optional<int64_t> base = document_.header.base_time_ns;
    const PicoSum origin = PicoSum{base.value_or(0)} + origin_ns_;
    if ((base || origin > kYear2000Ns) && origin >= 0 && origin < INT64_MAX / 2) {
      builder_.trace().origin_unix_ns = static_cast<int64_t>(origin);
    }
  }

  Document& document_;
  TraceBuilder& builder_;
  const std::vector<Lane> lanes_;
  std::vector<Meaning> meanings_;
  std::vector<LabelId> plain_labels_;
  std::vector<std::array<Slot, kPlaces>> slots_;
  WaitReader waits_;
  const int64_t origin_ns_;
  IdSet launches_;
  IdSet launched_;
  HashMap<uint64_t, LabelId> allocator_labels_;
  bool has_orphans_ = false;
  std::string_view device_prefix_ = "GPU";
  Hints hints_;
  uint64_t bad_durations_ = 0;
};

}  // namespace

void Assemble(Document& document, TraceBuilder& builder) { Assembler(document, builder).Run(); }

}  // namespace stepscope::chrome

#include "import/chrome/parse/batch.h"

#include <optional>

#include "base/text.h"
#include "import/chrome/parse/json.h"
#include "import/chrome/torch_cost/cost.h"

namespace stepscope::chrome {
namespace {

constexpr int kPicosPerMicrosecond = 6;  // As a power of ten.

std::optional<Shape> ShapeOf(const RawEvent& event) {
  const std::string_view phase = Unquoted(event.phase);
  if (phase.size() != 1) {
    return event.duration.empty() ? std::nullopt : std::optional(Shape::kSlice);
  }
  const char c = phase[0];
  if (c == 'X') return Shape::kSlice;
  if (c == 'B') return Shape::kBegin;
  if (c == 'E') return Shape::kEnd;
  if (c == 'i' || c == 'I' || c == 'R') return Shape::kInstant;
  if (c == 'C') return Shape::kCounter;
  if (c == 'b' || c == 'S') return Shape::kAsyncBegin;
  if (c == 'e' || c == 'F') return Shape::kAsyncEnd;
  if (c == 'n' || c == 'T' || c == 'p') return Shape::kAsyncInstant;
  if (c == 's') return Shape::kFlowStart;
  if (c == 't') return Shape::kFlowStep;
  if (c == 'f') return Unquoted(event.binding) == "e" ? Shape::kFlowEndInside : Shape::kFlowEnd;
  return std::nullopt;
}

// Takes a field of an event that has just been read.
[[gnu::always_inline]] inline std::optional<PicoSum> NumberIn(std::string_view field,
                                                              int power_of_ten) {
  PicoSum number = 0;
  return ScaleShortNumber(field, power_of_ten, number) ? number : ScaledNumber(field, power_of_ten);
}

void SetTimes(const RawEvent& event, Item& item) {
  constexpr PicoSum kLatest = PicoSum{INT64_MAX / 2} * kNanosecond;
  const std::optional<PicoSum> start = NumberIn(event.start, kPicosPerMicrosecond);
  item.timed = start && -kLatest < *start && *start < kLatest;
  if (item.timed) {
    // Dividing 128 bits is slow, and most clocks count from boot.
    const bool small = *start >= 0 && *start <= INT64_MAX;
    item.start_ns = small ? static_cast<int64_t>(*start) / kNanosecond
                          : static_cast<int64_t>(*start / kNanosecond) - (*start < 0 ? 1 : 0);
    item.start_ps = static_cast<uint16_t>(*start - PicoSum{item.start_ns} * kNanosecond);
  }
  if (item.shape != Shape::kSlice) return;
  const PicoSum duration = NumberIn(event.duration, kPicosPerMicrosecond).value_or(-1);
  item.duration = duration < 0 || duration >= kTimeLimit ? -1 : static_cast<Picos>(duration);
}

uint64_t IdOf(std::string_view value) {
  if (value.empty()) return kNoId;
  PicoSum id = 0;
  return static_cast<uint64_t>(ScaleShortNumber(value, 0, id) ? id : IntegerOf(value).value_or(-1));
}

// Reads a [memory] event. The allocator's number is the GPU's, or -1 for the CPU. Memory that
// PyTorch has reserved but not handed out counts as fragmentation.
Allocation AllocationOf(const RawEvent& event) {
  const auto size = [&](Arg arg) {
    return std::clamp<int64_t>(IntegerOf(event[arg]).value_or(0), -INT64_MAX / 4, INT64_MAX / 4);
  };
  const auto reserved = static_cast<float>(size(Arg::kTotalReserved));
  return {.number = static_cast<int16_t>(size(Arg::kDeviceType) == 0 ? -1 : size(Arg::kDeviceId)),
          .frees = size(Arg::kBytes) < 0,
          .fragmentation =
              reserved > 0 ? 1 - static_cast<float>(size(Arg::kTotalAllocated)) / reserved : NAN,
          .address = IdOf(event[Arg::kAddress]),
          .bytes = std::abs(size(Arg::kBytes)),
          .in_use = size(Arg::kTotalAllocated)};
}

// An id is a number, a string, or an object that holds one.
uint64_t OwnId(const RawEvent& event) {
  const std::string_view category = Unquoted(event.category);
  if (!event.id.starts_with('{')) return HashOf(category, Unquoted(event.id));
  const std::string id = Compact(event.id);
  return HashOf(category, id, Contains(id, "local") ? Unquoted(event.process) : "");
}

bool HasZero(std::string_view numbers) {
  for (size_t at = 0; (at = numbers.find('0', at + 1)) != std::string_view::npos;) {
    if (!IsDigit(numbers[at - 1])) return true;
  }
  return false;
}

// Empties each of the quoted values that has a decimal point or an exponent.
void DropFractions(std::string_view scalars, std::string& kept) {
  kept.clear();
  for (size_t start = 0; start < scalars.size();) {
    const size_t end = std::min(scalars.find('"', start), scalars.size());
    const std::string_view text = scalars.substr(start, end - start);
    if (!ContainsAny(text, {".", "e-", "e+"})) kept += text;
    kept += scalars.substr(end, 1);
    start = end + 1;
  }
}

// The part of an argument that goes into the event's label. Events share a label only if these
// parts are equal, so this keeps only what a cost formula needs. A learning rate or an offset would
// make every event unique.
std::string_view LabelPart(const RawEvent& event, Arg arg, std::string& scratch) {
  if (arg == Arg::kInputStrides) return HasZero(event[arg]) ? event[arg] : "";
  if (arg != Arg::kConcreteInputs) return event[arg];
  if (!CostReadsScalars(Unquoted(event.name))) return {};
  DropFractions(event[arg], scratch);
  return scratch;
}

}  // namespace

uint32_t Dictionary::Add(std::string_view joined) {
  // Layers repeat their events, so what followed the latest text before is likely to do so again.
  Successor& guess = successors_[latest_];
  if (guess.joined.data() != nullptr && guess.joined == joined) return latest_ = guess.number;
  auto found = numbers_.find(joined);
  if (found == numbers_.end())
    found = numbers_.emplace(keys_.emplace_back(joined), numbers_.size()).first;
  guess = {found->first, found->second};
  successors_.resize(keys_.size());
  return latest_ = found->second;
}

std::vector<std::string_view> Dictionary::Parts(size_t number) const {
  std::vector<std::string_view> parts;
  for (std::string_view rest = keys_[number];;) {
    const size_t end = rest.find('\0');
    parts.push_back(rest.substr(0, end));
    if (end == std::string_view::npos) return parts;
    rest.remove_prefix(end + 1);
  }
}

RawEvent DescribedEvent(const Dictionary& descriptions, size_t number) {
  const std::vector<std::string_view> parts = descriptions.Parts(number);
  RawEvent event{.category = parts[1], .name = parts[0]};
  for (size_t i = 2; i < parts.size(); ++i)
    event.Set(static_cast<Arg>(parts[i][0] - 'A'), parts[i].substr(1));
  return event;
}

uint32_t Batch::DescriptionOf(const RawEvent& event) {
  key_.Resize(0);
  key_.Append(event.name);
  key_.Append('\0');
  key_.Append(event.category);
  for (uint64_t rest = event.present & ((uint64_t{1} << kLabelArgs) - 1); rest != 0;
       rest &= rest - 1) {
    const int arg = std::countr_zero(rest);
    const std::string_view value = LabelPart(event, static_cast<Arg>(arg), scalars_);
    if (value.empty()) continue;
    key_.Append('\0');
    key_.Append(static_cast<char>('A' + arg));
    key_.Append(value);
  }
  return descriptions.Add({key_.begin(), key_.end()});
}

uint32_t Batch::LaneOf(const RawEvent& event) {
  if (!items.empty() && event.thread == last_thread_ && event.process == last_process_)
    return items.back().lane;
  last_thread_ = event.thread;
  last_process_ = event.process;
  key_.Resize(0);
  key_.Append(Unquoted(event.process));
  key_.Append('\0');
  key_.Append(Unquoted(event.thread));
  return lanes.Add({key_.begin(), key_.end()});
}

void Batch::Add(const RawEvent& event, bool keep_args) {
  if (Unquoted(event.phase) == "M") {
    const bool names_thread = Unquoted(event.name) == "thread_name";
    if (names_thread || Unquoted(event.name) == "process_name") {
      lane_names.push_back({std::string(Unquoted(event.process)),
                            std::string(Unquoted(event.thread)), names_thread,
                            TextOf(event[Arg::kName])});
    }
    return;
  }
  const std::optional<Shape> shape = ShapeOf(event);
  if (!shape) {
    // JAX ends its list with an empty object.
    skipped += event.has_fields ? 1 : 0;
    return;
  }
  Item item{.shape = *shape};
  SetTimes(event, item);
  item.id = *shape >= Shape::kAsyncBegin ? OwnId(event) : IdOf(event[Arg::kCorrelation]);
  // Only a kernel has a device, and an operator's own id is needed to link kernels to it.
  item.has_sequence = !event[Arg::kSequence].empty() && !event[Arg::kDevice].empty();
  const Arg other_id = event[Arg::kAwaitedRecord].empty() ? Arg::kExternalId : Arg::kAwaitedRecord;
  item.external_id = IdOf(event[item.has_sequence ? Arg::kSequence : other_id]);

  if (*shape == Shape::kInstant) {
    item.id = event[Arg::kTotalAllocated].empty() ? kNoId : allocations.size();
    if (item.id != kNoId) allocations.push_back(AllocationOf(event));
  }
  item.description = DescriptionOf(event);
  item.lane = LaneOf(event);
  if (keep_args && !event.args.empty()) {
    item.args = static_cast<uint32_t>(args.size() + 1);
    (args += event.args) += '\0';
  }
  items.push_back(item);
}

}  // namespace stepscope::chrome

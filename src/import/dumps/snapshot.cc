// Replays a memory snapshot. Its history usually starts late, so what was allocated before it is
// worked out from the releases that have no allocation, and from the blocks that remain at the end.

#include <fmt/core.h>

#include <algorithm>
#include <map>

#include "base/error.h"
#include "base/text.h"
#include "import/dumps/dumps.h"
#include "import/dumps/iterations.h"

namespace stepscope::dumps {
namespace {

constexpr int64_t kLargestTotal = int64_t{1} << 61;
constexpr size_t kMostDevices = 1024;
constexpr size_t kLongestName = 200;

struct Mark {
  int64_t time;
  uint32_t name;
  bool starts;
};

// What the devices of one snapshot share.
struct Shared {
  explicit Shared(const Document& read) : document(read), stacks(read) {}

  int64_t Integer(Ref dict, Ref key) const {
    return document.Integer(document.At(dict, key)).value_or(0);
  }
  int64_t Integer(Ref dict, std::string_view key) const { return Integer(dict, document.Key(key)); }
  // No sum of sizes can overflow, because their total is bounded.
  int64_t Size(int64_t bytes) {
    if (bytes < 0 || bytes > kLargestTotal - total)
      throw Error("is damaged: it has sizes that no allocator could give");
    total += bytes;
    return bytes;
  }
  int64_t Time(Ref dict, Ref key) const {
    return std::clamp<int64_t>(Integer(dict, key), 0, kLargestTotal);
  }

  // "ProfilerStep#12" is numbered, and "Optimizer.step#AdamW.step" is not.
  uint32_t AddAnnotation(Ref text) {
    const auto [known, is_new] = by_ref.try_emplace(text.bits);
    if (!is_new) return known->second;
    std::string_view name = document.Text(text).substr(0, kLongestName);
    if (Contains(name, "#") && ParseNumber<int64_t>(AfterLast(name, "#")))
      name = name.substr(0, name.rfind('#'));
    const auto [entry, added] = by_name.try_emplace(name, annotations.size());
    if (added) annotations.emplace_back(name);
    return known.value() = entry->second;
  }

  const Document& document;
  Stacks stacks;
  std::vector<std::string> annotations{""};
  HashMap<std::string_view, uint32_t> by_name{{"", 0}};
  HashMap<uint64_t, uint32_t> by_ref;
  int64_t total = 0;
  int64_t origin = 0;
};

class Replay {
 public:
  Replay(Shared& shared, std::vector<Mark> marks)
      : shared_(shared), document_(shared.document), marks_(std::move(marks)) {
    std::ranges::stable_sort(marks_, {}, &Mark::time);
  }

  void AddHistory(std::span<const Ref> entries) {
    const auto key = [&](std::string_view text) { return document_.Key(text); };
    const Ref action_key = key("action"), address_key = key("addr"), size_key = key("size");
    const Ref time_key = key("time_us"), frames_key = key("frames"),
              note_key = key("user_metadata");
    const Ref alloc = key("alloc"), requested = key("free_requested"),
              completed = key("free_completed"), old_free = key("free");
    memory_.changes.Reserve(entries.size() * 2 / 3);
    for (const Ref entry : entries) {
      const Ref action = document_.At(entry, action_key);
      if (action == requested || action == Ref{}) continue;
      now_ = std::max(now_, shared_.Time(entry, time_key) - shared_.origin);
      const int64_t bytes = shared_.Size(shared_.Integer(entry, size_key));
      const auto address = static_cast<uint64_t>(shared_.Integer(entry, address_key));
      const uint32_t stack = shared_.stacks.Add(document_.At(entry, frames_key));
      if (action == alloc) {
        Allocate(address, bytes, stack, shared_.AddAnnotation(document_.At(entry, note_key)));
      } else if (action == completed || action == old_free) {
        Release(address, bytes, stack);
      } else {
        AddRareEntry(entry, document_.Text(action), bytes, stack);
      }
    }
  }

  void AddSegment(Ref given) {
    Segment segment{.bytes = shared_.Size(shared_.Integer(given, "total_size")),
                    .expandable = shared_.Integer(given, "is_expandable") != 0};
    auto next = static_cast<uint64_t>(shared_.Integer(given, "address"));
    for (const Ref block : document_.Items(document_.At(given, "blocks"))) {
      const int64_t size = shared_.Size(shared_.Integer(block, "size"));
      const auto address =
          static_cast<uint64_t>(document_.Integer(document_.At(block, "address")).value_or(next));
      next = address + size;
      if (document_.Text(document_.At(block, "state")).starts_with("active")) {
        segment.blocks.emplace_back(HolderOfBlock(block, address, size), size);
      } else {
        segment.free_bytes += size;
        segment.largest_free = std::max(segment.largest_free, size);
      }
    }
    memory_.segments.push_back(std::move(segment));
  }

  DeviceMemory Finish(std::string name, Caveats& caveats) && {
    for (const auto& [address, block] : blocks_) {
      if (block.change == kGone) continue;
      Settle(block, /*released=*/false);
      ++unmatched_;
    }
    caveats.Add("snapshot-inconsistent",
                "The snapshot's history does not end in its last state, so the peak may be off. "
                "Dump it before you stop recording.",
                unmatched_);
    if (memory_.changes.empty() && !memory_.failure)
      caveats.Add("no-history",
                  "The snapshot has only the last state, which is taken as the peak. Call "
                  "torch.cuda.memory._record_memory_history() earlier.");
    memory_.iterations = updates_.size() > 2 ? std::move(updates_) : std::move(forward_passes_);
    if (memory_.iterations.size() <= 2)
      memory_.iterations = IterationsByRecurrence(memory_, shared_.stacks);
    memory_.name = std::move(name);
    return std::move(memory_);
  }

 private:
  static constexpr size_t kGone = SIZE_MAX;
  // An address that the history has used. A turn is one unbroken stretch of a Pass.
  struct Block {
    size_t change = kGone;
    uint32_t turn = 0;
    Pass pass = Pass::kUnknown;
  };

  uint32_t HolderOf(uint32_t stack, uint32_t annotation, MemoryKind kind) {
    const auto [entry, added] = holders_.try_emplace(
        (uint64_t{stack} << 35) ^ (uint64_t{annotation} << 3) ^ static_cast<uint64_t>(kind),
        memory_.holders.size());
    if (added) memory_.holders.push_back({stack, annotation, kind});
    return entry->second;
  }

  uint32_t AddEarlier(uint32_t stack, MemoryKind kind, int64_t bytes) {
    const uint32_t holder = HolderOf(stack, 0, kind);
    memory_.holders[holder].bytes_before += bytes;
    ++memory_.holders[holder].count_before;
    return holder;
  }
  uint32_t EarlierStack() { return shared_.stacks.AddNamed("(before recording)"); }

  void PassMarks() {
    for (; next_mark_ < marks_.size() && marks_[next_mark_].time <= now_; ++next_mark_) {
      const auto [time, name, starts] = marks_[next_mark_];
      const bool updates = shared_.annotations[name].starts_with("Optimizer.step");
      if (starts) {
        open_.push_back(name);
        if (updates && updating_++ == 0) updates_.push_back({memory_.changes.size(), now_});
        continue;
      }
      constexpr size_t kDeepest = 64;
      const auto near = open_.rbegin() + static_cast<ptrdiff_t>(std::min(open_.size(), kDeepest));
      const auto opened = std::find(open_.rbegin(), near, name);
      if (opened == near) continue;
      open_.erase(std::next(opened).base());
      updating_ -= updates ? 1 : 0;
    }
  }

  void Enter(Pass pass) {
    if (pass == Pass::kUnknown || std::exchange(pass_, pass) == pass) return;
    ++turn_;
    if (pass == Pass::kForward && trains_)
      forward_passes_.push_back({memory_.changes.size(), now_});
    trains_ = trains_ || pass == Pass::kBackward || pass == Pass::kOptimizer;
  }

  void Allocate(uint64_t address, int64_t bytes, uint32_t stack, uint32_t note) {
    PassMarks();
    const StackTraits traits = shared_.stacks.traits[stack];
    Pass pass = updating_ > 0 ? Pass::kOptimizer : traits.pass;
    // The autograd engine's thread has no Python frames.
    if (pass == Pass::kUnknown && has_modules_) pass = Pass::kBackward;
    has_modules_ = has_modules_ || traits.in_module;
    // What a loop computes between its backward pass and its update begins no forward pass.
    if (pass != Pass::kForward || traits.in_module || pass_ != Pass::kBackward) Enter(pass);
    if (const Block* old = Find(blocks_, address); old != nullptr && old->change != kGone) {
      ++unmatched_;
      Release(address, 0, stack);
    }
    blocks_[address] = {memory_.changes.size(), turn_, pass};
    const uint32_t annotation = note != 0 || open_.empty() ? note : open_.back();
    memory_.changes.Append({now_, bytes, HolderOf(stack, annotation, MemoryKind::kUnknown)});
  }

  void Release(uint64_t address, int64_t bytes, uint32_t stack) {
    const auto [entry, is_new] = blocks_.try_emplace(address);
    if (entry->second.change == kGone) {
      if (is_new)
        memory_.changes.Append(
            {now_, -bytes, AddEarlier(EarlierStack(), MemoryKind::kUnknown, bytes)});
      unmatched_ += is_new ? 0 : 1;
      return;
    }
    const Block block = std::exchange(entry.value(), {});
    // Depending on its settings, the recorder gives a release the stack of its allocation.
    const bool has_own_stack = stack != memory_.holders[memory_.changes[block.change].holder].stack;
    if (has_own_stack && pass_ == Pass::kBackward &&
        shared_.stacks.traits[stack].pass == Pass::kOptimizer)
      Enter(Pass::kOptimizer);
    const uint32_t holder = Settle(block, /*released=*/true);
    memory_.changes.Append({now_, -memory_.changes[block.change].bytes, holder});
  }

  // What an allocation is follows from the pass that made it, and from how long it lives.
  MemoryKind KindOf(const Block& block, bool released, bool in_module) const {
    using enum MemoryKind;
    const bool is_brief = released && block.turn == turn_;
    if (block.pass == Pass::kUnknown) return kUnknown;
    if (is_brief) return kTemporaries;
    if (block.pass == Pass::kSetUp) return kParameters;
    if (block.pass == Pass::kOptimizer) return kOptimizerState;
    if (block.pass == Pass::kBackward) return kGradients;
    if (released) return pass_ == Pass::kBackward ? kActivations : kUnknown;
    return in_module && block.turn + 1 >= turn_ && pass_ != Pass::kOptimizer ? kActivations
                                                                             : kUnknown;
  }

  uint32_t Settle(const Block& block, bool released) {
    uint32_t& id = memory_.changes[block.change].holder;
    const Holder holder = memory_.holders[id];
    return id = HolderOf(holder.stack, holder.annotation,
                         KindOf(block, released, shared_.stacks.traits[holder.stack].in_module));
  }

  uint32_t HolderOfBlock(Ref block, uint64_t address, int64_t size) {
    if (const auto known = blocks_.find(address); known != blocks_.end()) {
      if (known->second.change != kGone)
        return Settle(std::exchange(known.value(), {}), /*released=*/false);
      ++unmatched_;
      return HolderOf(shared_.stacks.AddNamed("(after recording)"), 0, MemoryKind::kUnknown);
    }
    // Before PyTorch 2.1, a block had a history whose first item has its size and its stack.
    const std::span<const Ref> history = document_.Items(document_.At(block, "history"));
    const Ref described = history.empty() ? block : history[0];
    const int64_t bytes =
        document_.Integer(document_.At(described, history.empty() ? "requested_size" : "real_size"))
            .value_or(size);
    const Ref frames = document_.At(described, "frames");
    const std::string_view label = document_.Text(document_.At(block, "label"));
    uint32_t stack = label.empty() ? EarlierStack() : shared_.stacks.AddNamed(label);
    if (!document_.Items(frames).empty()) stack = shared_.stacks.Add(frames);
    const Pass pass = shared_.stacks.traits[stack].pass;
    return AddEarlier(
        stack, pass == Pass::kForward ? MemoryKind::kUnknown : KindOf({.pass = pass}, false, false),
        shared_.Size(bytes));
  }

  void AddRareEntry(Ref entry, std::string_view action, int64_t bytes, uint32_t stack) {
    const size_t next = memory_.changes.size();
    if (IsAnyOf(action, {"segment_alloc", "segment_map"}))
      memory_.reservations.emplace_back(next, bytes);
    if (IsAnyOf(action, {"segment_free", "segment_unmap"}))
      memory_.reservations.emplace_back(next, -bytes);
    if (action != "oom") return;
    memory_.failure = {{next, now_},
                       bytes > 0 ? std::optional(bytes) : std::nullopt,
                       document_.Integer(document_.At(entry, "device_free")),
                       stack};
    if (memory_.failure->device_free) shared_.Size(*memory_.failure->device_free);
  }

  Shared& shared_;
  const Document& document_;
  DeviceMemory memory_;
  HashMap<uint64_t, Block> blocks_;
  HashMap<uint64_t, uint32_t> holders_;
  uint64_t unmatched_ = 0;
  int64_t now_ = 0;

  std::vector<Mark> marks_;
  size_t next_mark_ = 0;
  std::vector<uint32_t> open_;
  int updating_ = 0;

  Pass pass_ = Pass::kUnknown;
  uint32_t turn_ = 0;
  bool has_modules_ = false;
  bool trains_ = false;
  std::vector<Moment> updates_;
  std::vector<Moment> forward_passes_;
};

}  // namespace

MemorySnapshot ReadSnapshot(const Document& document, Caveats& caveats) {
  struct Given {
    std::span<const Ref> entries;
    std::vector<Ref> segments;
    std::vector<Mark> marks;
  };
  Shared shared(document);
  std::map<int64_t, Given> devices;
  const Ref root = document.root;
  const Ref time_key = document.Key("time_us");
  const std::span<const Ref> histories = document.Items(document.At(root, "device_traces"));
  std::optional<int64_t> origin;
  for (size_t i = 0; i < histories.size(); ++i) {
    const std::span<const Ref> entries = document.Items(histories[i]);
    if (entries.empty()) continue;
    devices[static_cast<int64_t>(i)].entries = entries;
    origin = std::min(origin.value_or(INT64_MAX), shared.Time(entries[0], time_key));
  }
  shared.origin = origin.value_or(0);
  for (const Ref segment :
       document.Items(root.type() == Ref::kList ? root : document.At(root, "segments")))
    devices[shared.Integer(segment, "device")].segments.push_back(segment);
  if (devices.size() > kMostDevices) throw Error("is damaged: it has over 1,024 devices");
  for (const Ref mark : document.Items(document.At(root, "external_annotations"))) {
    const auto device = devices.find(shared.Integer(mark, "device"));
    if (device == devices.end()) continue;
    device->second.marks.push_back({shared.Time(mark, time_key) - shared.origin,
                                    shared.AddAnnotation(document.At(mark, "name")),
                                    document.Text(document.At(mark, "stage")) == "START"});
  }
  MemorySnapshot snapshot;
  // The SDK names the devices of other frameworks.
  const std::string_view platform =
      document.Text(document.At(root, "platform")).substr(0, kLongestName);
  for (auto& [number, given] : devices) {
    Replay replay(shared, std::move(given.marks));
    replay.AddHistory(given.entries);
    for (const Ref segment : given.segments) replay.AddSegment(segment);
    snapshot.devices.push_back(std::move(replay).Finish(
        fmt::format("{}:{}", platform.empty() ? "cuda" : platform, number), caveats));
  }
  snapshot.stacks = std::move(shared.stacks.list);
  snapshot.annotations = std::move(shared.annotations);
  return snapshot;
}

}  // namespace stepscope::dumps

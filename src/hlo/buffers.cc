#include "hlo/buffers.h"

#include <algorithm>
#include <cmath>
#include <map>

namespace stepscope::hlo {
namespace {

struct Logical {
  double bytes = 0;
  Message defined_at;
  size_t allocation = SIZE_MAX;
  int64_t root = 0;  // The buffer whose memory it shares; itself if none.
  int64_t references = 0;
};

std::string_view KindOf(Message allocation) {
  if (allocation.Integer(BufferAllocation::kIsParameter) != 0) return "argument";
  if (allocation.Integer(BufferAllocation::kIsConstant) != 0) return "constant";
  if (allocation.Integer(BufferAllocation::kMaybeLiveOut) != 0) return "output";
  return allocation.Integer(BufferAllocation::kIsThreadLocal) != 0 ? "thread-local" : "temporary";
}

class Planner {
 public:
  explicit Planner(const Module& module)
      : module_(module),
        allocations_(module.buffer_assignment().All(BufferAssignment::kAllocations)) {
    for (const Instruction& instruction : module.instructions())
      by_id_[instruction.id] = &instruction;
    for (const Message buffer : module.buffer_assignment().All(BufferAssignment::kLogicalBuffers)) {
      buffers_[buffer.Integer(LogicalBuffer::kId)] = {
          static_cast<double>(buffer.Integer(LogicalBuffer::kSize)),
          buffer.Child(LogicalBuffer::kDefinedAt), SIZE_MAX, buffer.Integer(LogicalBuffer::kId)};
    }
    for (size_t i = 0; i < allocations_.size(); ++i) {
      for (const Message assigned : allocations_[i].All(BufferAllocation::kAssigned))
        buffers_[assigned.Integer(AssignedBuffer::kBufferId)].allocation = i;
    }
  }

  std::vector<MemoryPlan> Plan() {
    // A heap simulator's trace shows when each temporary buffer is alive. An allocation without a
    // trace is alive for the whole program.
    std::map<int64_t, std::vector<Message>> traces;
    std::vector<bool> traced(allocations_.size());
    for (const Message trace : module_.buffer_assignment().All(BufferAssignment::kHeapTraces)) {
      std::vector<Message> events = trace.All(kOnlyField);
      const size_t allocation =
          events.empty() ? SIZE_MAX : buffers_[events[0].Integer(HeapEvent::kBufferId)].allocation;
      if (!IsTemporary(allocation)) continue;
      std::vector<Message>& longest =
          traces[allocations_[allocation].Integer(BufferAllocation::kColor)];
      if (events.size() > longest.size()) longest = std::move(events);
    }
    for (const auto& [space, events] : traces) {
      for (const Message event : events) {
        const size_t allocation = buffers_[event.Integer(HeapEvent::kBufferId)].allocation;
        if (allocation != SIZE_MAX) traced[allocation] = true;
      }
    }
    std::map<int64_t, MemoryPlan> plans;
    for (size_t i = 0; i < allocations_.size(); ++i) {
      const Message allocation = allocations_[i];
      const auto bytes = static_cast<double>(allocation.Integer(BufferAllocation::kSize));
      MemoryPlan& plan = plans[allocation.Integer(BufferAllocation::kColor)];
      plan.space = allocation.Integer(BufferAllocation::kColor);
      plan.allocated += bytes;
      if (traced[i] && IsTemporary(i)) continue;
      plan.peak += bytes;
      plan.at_peak.push_back(Describe(KindOf(allocation), NamingBuffer(allocation), bytes));
    }
    std::vector<MemoryPlan> list;
    for (auto& [space, plan] : plans) {
      Replay(traces[space], plan);
      std::ranges::stable_sort(plan.at_peak, std::greater(), &Buffer::bytes);
      list.push_back(std::move(plan));
    }
    return list;
  }

 private:
  bool IsTemporary(size_t allocation) const {
    return allocation != SIZE_MAX && KindOf(allocations_[allocation]) == "temporary";
  }

  const Instruction* InstructionOf(const Logical& buffer) const {
    const std::string_view name = buffer.defined_at.Text(BufferLocation::kInstructionName);
    return name.empty()
               ? FindOr(by_id_, buffer.defined_at.Integer(BufferLocation::kInstructionId), nullptr)
               : module_.Find(name);
  }

  // The buffer that an allocation is named after. Many buffers may use it in turn, so this is its
  // parameter if it has one, and otherwise the largest.
  Logical NamingBuffer(Message allocation) {
    Logical best;
    for (const Message assigned : allocation.All(BufferAllocation::kAssigned)) {
      const Logical& buffer = buffers_[assigned.Integer(AssignedBuffer::kBufferId)];
      const Instruction* instruction = InstructionOf(buffer);
      if (instruction != nullptr && instruction->opcode == "parameter" &&
          module_.Caller(*instruction) == nullptr)
        return buffer;
      if (buffer.bytes >= best.bytes) best = buffer;
    }
    return best;
  }

  Buffer Describe(std::string_view kind, const Logical& logical, double bytes) const {
    Buffer buffer{kind, InstructionOf(logical), "", bytes};
    if (buffer.instruction == nullptr) return buffer;
    Shape shape = buffer.instruction->shape();
    for (const int64_t index : logical.defined_at.Integers(BufferLocation::kShapeIndex)) {
      if (index < 0 || index >= std::ssize(shape.members)) return buffer;
      shape = Shape(shape.members[index]);
    }
    buffer.shape = shape.is_tuple() ? "tuple" : shape.Text();
    if (!shape.is_tuple() && shape.Bytes() < logical.bytes)
      buffer.padding = logical.bytes - shape.Bytes();
    return buffer;
  }

  void Replay(const std::vector<Message>& events, MemoryPlan& plan) {
    enum : uint8_t { kAllocate, kFree, kShare };
    struct Change {
      int64_t root;
      int64_t user;
      bool takes;
    };
    std::vector<Change> changes;
    size_t changes_to_peak = 0;
    double in_use = plan.peak;
    plan.curve.push_back({in_use, nullptr});
    for (const Message event : events) {
      const int64_t id = event.Integer(HeapEvent::kBufferId);
      const int64_t kind = event.Integer(HeapEvent::kKind);
      if (kind == kShare)
        buffers_[id].root = buffers_[event.Integer(HeapEvent::kSharedWithId)].root;
      const int64_t root_id = buffers_[id].root;
      Logical& root = buffers_[root_id];
      // Outputs take part in the trace, but are counted already.
      if (!IsTemporary(root.allocation)) continue;
      if (kind == kFree ? root.references == 0 || --root.references > 0 : root.references++ > 0)
        continue;
      in_use += kind == kFree ? -root.bytes : root.bytes;
      changes.push_back({root_id, id, kind != kFree});
      const Instruction* running = module_.Find(event.Text(HeapEvent::kInstructionName));
      plan.curve.push_back({in_use, running != nullptr ? running : InstructionOf(buffers_[id])});
      if (in_use > plan.peak)
        std::tie(plan.peak, changes_to_peak) = std::pair(in_use, changes.size());
    }
    std::map<int64_t, int64_t> alive;
    for (size_t i = 0; i < changes_to_peak; ++i) {
      if (changes[i].takes) alive[changes[i].root] = changes[i].user;
      if (!changes[i].takes) alive.erase(changes[i].root);
    }
    for (const auto& [root, user] : alive)
      plan.at_peak.push_back(Describe("temporary", buffers_[user], buffers_[root].bytes));
  }

  const Module& module_;
  std::vector<Message> allocations_;
  std::map<int64_t, Logical> buffers_;
  HashMap<int64_t, const Instruction*> by_id_;
};

}  // namespace

std::vector<MemoryPlan> PlanMemory(const Module& module) { return Planner(module).Plan(); }

}  // namespace stepscope::hlo

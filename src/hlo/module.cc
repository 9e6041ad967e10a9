#include "hlo/module.h"

#include <fmt/core.h>

#include <algorithm>

#include "base/parallel.h"
#include "base/text.h"
#include "hlo/framework_name.h"

namespace stepscope::hlo {
namespace {

// Real programs nest a few levels deep; this ends the walk of a cyclic one.
constexpr int kDeepestCall = 256;
constexpr size_t kMostOperands = size_t{1} << 22;
constexpr size_t kDeepestStack = 1024;

// How many operands and called computations an instruction has.
struct IdCounts {
  size_t operands;
  size_t called;
};

// Appends the ids of its operands, and then those of the computations that it calls.
IdCounts ReadInstruction(Instruction& instruction, std::vector<int64_t>& ids) {
  const size_t first = ids.size();
  bool calls = false;
  const auto add_ids = [&](const WireReader& in) {
    if (ids.size() - first + (in.field_end() - in.field_start()) > kMostOperands)
      throw MalformedWire{in.field_start()};
    in.ForEachInteger([&](int64_t id) { ids.push_back(id); });
  };
  for (WireReader in(instruction.message.bytes); in.Next();) {
    if (in.field() == InstructionProto::kName) instruction.name = in.Bytes();
    if (in.field() == InstructionProto::kOpcode) instruction.opcode = in.Bytes();
    if (in.field() == InstructionProto::kShape) instruction.shape_proto = in.Bytes();
    if (in.field() == InstructionProto::kMetadata) instruction.metadata = {in.Bytes()};
    if (in.field() == InstructionProto::kId) instruction.id = in.Signed();
    if (in.field() == InstructionProto::kOperandIds) add_ids(in);
    calls = calls || in.field() == InstructionProto::kCalledComputationIds;
  }
  const size_t operands = ids.size() - first;
  for (WireReader in(instruction.message.bytes); calls && in.Next();) {
    if (in.field() == InstructionProto::kCalledComputationIds) add_ids(in);
  }
  instruction.is_collective =
      StartsWithAny(instruction.opcode, {"all-", "reduce-scatter", "collective-", "ragged-all-",
                                         "send", "recv", "cross-replica-sum"});
  return {operands, ids.size() - first - operands};
}

uint32_t HashOfName(std::string_view name) { return static_cast<uint32_t>(Hash()(name)); }

// The stack frame tables count from 1.
Message Entry(const std::vector<Message>& table, int64_t id) {
  return id >= 1 && id <= std::ssize(table) ? table[id - 1] : Message();
}

// In newer XLA, the upper half of an instruction's id is its computation's id, which references may
// leave out.
uint32_t LocalId(int64_t id) { return static_cast<uint32_t>(id); }

// Counts the length-delimited fields of a message, and those inside the fields `nested` and
// `other`. It stops counting past `most`.
size_t CountParts(std::string_view message, size_t most, uint32_t nested = 0, uint32_t other = 0) {
  size_t parts = 0;
  for (WireReader in(message); parts <= most && in.Next();) {
    if (in.type() != WireReader::Type::kBytes) continue;
    parts += 1 + (in.field() == nested || in.field() == other ? CountParts(in.Bytes(), most) : 0);
  }
  return parts;
}

// Guards memory against a hostile file. An empty submessage takes two bytes in the file and up to
// 200 in memory, while a real one is longer because it has a name or some numbers.
bool HasTooManyParts(Message message, size_t least_bytes, uint32_t nested, uint32_t other) {
  constexpr size_t kAlwaysAllowed = 1 << 18;
  const size_t most =
      std::clamp<size_t>(message.bytes.size() / least_bytes, kAlwaysAllowed, 1 << 22);
  return message.bytes.size() > 2 * most && CountParts(message.bytes, most, nested, other) > most;
}

}  // namespace

std::vector<Message> Instruction::listed_groups() const {
  return message.Has(InstructionProto::kDeviceList)
             ? message.Child(InstructionProto::kDeviceList).All(DeviceList::kGroups)
             : message.All(InstructionProto::kReplicaGroups);
}

Message Instruction::iota_groups() const {
  return message.Has(InstructionProto::kIotaGroups)
             ? message.Child(InstructionProto::kIotaGroups)
             : message.Child(InstructionProto::kDeviceList).Child(DeviceList::kIotaGroups);
}

std::optional<Module> Module::Parse(std::string_view hlo_proto) {
  Module module;
  try {
    for (WireReader in(hlo_proto); in.Next();) {
      if (in.field() == HloProto::kModule) module.message_ = {in.Bytes()};
      if (in.field() == HloProto::kBufferAssignment) module.buffer_assignment_ = {in.Bytes()};
    }
    constexpr size_t kLeastBytesInModulePart = 12;
    constexpr size_t kLeastBytesInBufferPart = 6;
    if (HasTooManyParts(module.message_, kLeastBytesInModulePart, ModuleProto::kComputations,
                        ModuleProto::kStackFrameIndex) ||
        HasTooManyParts(module.buffer_assignment_, kLeastBytesInBufferPart,
                        BufferAssignment::kAllocations, BufferAssignment::kHeapTraces))
      return std::nullopt;
    module.ReadModule();
    module.ReadInstructions();
  } catch (const MalformedWire&) {
    return std::nullopt;
  }
  if (module.instructions_.empty()) return std::nullopt;
  const auto finish = [&](size_t part) {
    part == 0 ? module.Link() : std::sort(module.by_name_.begin(), module.by_name_.end());
  };
  if (module.ids_.size() > 1) {
    ParallelForOnNewThreads(2, finish);
  } else {
    for (const size_t part : {0, 1}) finish(part);
  }
  return module;
}

void Module::ReadModule() {
  for (WireReader in(message_.bytes); in.Next();) {
    if (in.field() == ModuleProto::kComputations) ReadComputation(in.Bytes());
    if (in.field() == ModuleProto::kPayloads) payloads_.push_back({in.Bytes()});
  }
  const Message stacks = message_.Child(ModuleProto::kStackFrameIndex);
  files_ = stacks.All(StackFrameIndex::kFiles);
  functions_ = stacks.All(StackFrameIndex::kFunctions);
  locations_ = stacks.All(StackFrameIndex::kLocations);
  frames_ = stacks.All(StackFrameIndex::kFrames);
}

void Module::ReadComputation(std::string_view message) {
  Computation computation{.first = static_cast<uint32_t>(instructions_.size())};
  for (WireReader in(message); in.Next();) {
    if (in.field() == ComputationProto::kName) computation.name = in.Bytes();
    if (in.field() == ComputationProto::kId) computation.id = in.Signed();
    if (in.field() == ComputationProto::kRootId) computation.root_id = in.Signed();
    if (in.field() != ComputationProto::kInstructions) continue;
    instructions_.Append(
        {.message = {in.Bytes()}, .computation = static_cast<uint32_t>(computations_.size())});
  }
  computation.end = static_cast<uint32_t>(instructions_.size());
  computations_.push_back(computation);
}

// The threads that decode a profile's events wait for this.
void Module::ReadInstructions() {
  constexpr size_t kBatch = 4096;
  by_name_.resize(instructions_.size());
  ids_.resize((instructions_.size() + kBatch - 1) / kBatch);
  ParallelForOnNewThreads(ids_.size(), [&](size_t batch) {
    const size_t first = batch * kBatch;
    std::vector<IdCounts> counts;
    for (size_t i = first; i < std::min(first + kBatch, instructions_.size()); ++i) {
      counts.push_back(ReadInstruction(instructions_[i], ids_[batch]));
      by_name_[i] = {HashOfName(instructions_[i].name), i};
    }
    std::span<int64_t> rest = ids_[batch];
    for (size_t i = 0; i < counts.size(); ++i) {
      instructions_[first + i].operands = rest.first(counts[i].operands);
      instructions_[first + i].called = rest.subspan(counts[i].operands, counts[i].called);
      rest = rest.subspan(counts[i].operands + counts[i].called);
    }
  });
}

void Module::Link() {
  HashMap<int64_t, int64_t> computation_by_id;
  for (int64_t i = 0; i < std::ssize(computations_); ++i)
    computation_by_id[computations_[i].id] = i;
  entry_ = FindOr(computation_by_id, message_.Integer(ModuleProto::kEntryComputationId),
                  std::ssize(computations_) - 1);
  std::vector<std::pair<uint32_t, uint32_t>> by_id;
  for (const Computation& computation : computations_) {
    by_id.clear();
    for (uint32_t i = computation.first; i < computation.end; ++i)
      by_id.emplace_back(LocalId(instructions_[i].id), i);
    std::sort(by_id.begin(), by_id.end());
    for (uint32_t i = computation.first; i < computation.end; ++i) {
      has_collectives_ = has_collectives_ || instructions_[i].is_collective;
      for (int64_t& operand : instructions_[i].operands) {
        const uint32_t id = LocalId(operand);
        const auto found = std::ranges::lower_bound(by_id, std::pair(id, 0U));
        operand = found != by_id.end() && found->first == id ? int64_t{found->second} : -1;
      }
      for (int64_t& called : instructions_[i].called) {
        called = FindOr(computation_by_id, called, -1);
        if (called >= 0 && !computations_[called].caller) computations_[called].caller = i;
      }
    }
  }
}

std::vector<const Instruction*> Module::Parameters() const {
  std::vector<const Instruction*> parameters;
  for (const Instruction& instruction : Body(entry())) {
    if (instruction.opcode == "parameter") parameters.push_back(&instruction);
  }
  std::ranges::sort(parameters, {}, [](const Instruction* parameter) {
    return parameter->message.Integer(InstructionProto::kParameterNumber);
  });
  return parameters;
}

std::vector<const Instruction*> Module::Schedule() const {
  HashMap<int64_t, Message> sequences;
  for (const Message entry : message_.Child(ModuleProto::kSchedule).All(kOnlyField))
    sequences[entry.Integer(MapEntryField::kKey)] = entry.Child(MapEntryField::kValue);
  std::vector<const Instruction*> schedule;
  for (const Computation& computation : computations_) {
    const Message* sequence = stepscope::Find(sequences, computation.id);
    if (sequence == nullptr) continue;
    HashMap<uint32_t, const Instruction*> by_id;
    for (const Instruction& instruction : Body(computation))
      by_id[LocalId(instruction.id)] = &instruction;
    for (const int64_t id : sequence->Integers(kOnlyField))
      schedule.push_back(FindOr(by_id, LocalId(id), nullptr));
    schedule.push_back(nullptr);
    sequences.erase(computation.id);
  }
  return schedule;
}

const Instruction* Module::Operand(const Instruction& instruction, size_t index) const {
  const bool exists = index < instruction.operands.size() && instruction.operands[index] >= 0;
  return exists ? &instructions_[instruction.operands[index]] : nullptr;
}

const Computation* Module::Called(const Instruction& instruction, size_t index) const {
  const bool exists = index < instruction.called.size() && instruction.called[index] >= 0;
  return exists ? &computations_[instruction.called[index]] : nullptr;
}

const Instruction* Module::Root(const Computation& computation) const {
  for (uint32_t i = computation.end; i-- > computation.first;) {
    if (LocalId(instructions_[i].id) == LocalId(computation.root_id)) return &instructions_[i];
  }
  return nullptr;
}

Shape Module::OperandShape(const Instruction& instruction, size_t index) const {
  const Instruction* operand = Operand(instruction, index);
  return operand ? operand->shape() : Shape();
}

const Instruction* Module::Find(std::string_view name) const {
  const uint32_t hash = HashOfName(name);
  for (auto after = std::ranges::upper_bound(by_name_, std::pair(hash, UINT32_MAX));
       after != by_name_.begin() && after[-1].first == hash; --after) {
    if (instructions_[after[-1].second].name == name) return &instructions_[after[-1].second];
  }
  return nullptr;
}

const Instruction* Module::FindByKernel(std::string_view kernel) const {
  ConsumeSuffix(kernel, ".kd");
  std::string name(kernel);
  // Tries "fusion_1_0", "fusion_1.0" and "fusion.1.0" in turn.
  for (size_t end = name.size();;) {
    if (const Instruction* found = Find(name)) return found;
    const size_t mark = end == 0 ? std::string::npos : name.rfind('_', end - 1);
    if (mark == std::string::npos || !ParseNumber<int>(name.substr(mark + 1, end - mark - 1))) {
      return nullptr;
    }
    name[mark] = '.';
    end = mark;
  }
}

const Instruction* Module::Caller(const Instruction& instruction) const {
  const std::optional<uint32_t> caller = computations_[instruction.computation].caller;
  return caller ? &instructions_[*caller] : nullptr;
}

bool Module::InLoop(const Instruction& instruction) const {
  const Instruction* caller = Caller(instruction);
  for (int depth = 0; caller != nullptr && depth < kDeepestCall; ++depth) {
    if (caller->opcode == "while") return true;
    caller = Caller(*caller);
  }
  return false;
}

std::vector<const Instruction*> Module::Wrapped(const Instruction& instruction) const {
  std::vector<const Instruction*> wrapped;
  std::set<const Computation*> visited;
  const auto open = [&](const Instruction& wrapper) {
    if (wrapper.called.empty() ||
        (wrapper.opcode != "fusion" && !wrapper.opcode.starts_with("async-")))
      return;
    const Computation* called = Called(wrapper, 0);
    if (called == nullptr || !visited.insert(called).second) return;
    if (wrapped.empty()) wrapped.reserve(called->end - called->first);
    for (const Instruction& inner : Body(*called)) wrapped.push_back(&inner);
  };
  open(instruction);
  size_t next = 0;
  while (next < wrapped.size()) open(*wrapped[next++]);
  return wrapped;
}

std::string_view Module::BackendConfig(const Instruction& instruction) const {
  const Message payload = instruction.message.Child(InstructionProto::kBackendConfigPayload);
  if (payload.Has(Payload::kId) && payload.Integer(Payload::kId) < INT64_MAX)
    return Entry(payloads_, payload.Integer(Payload::kId) + 1).bytes;
  return payload.Has(Payload::kValue) ? payload.Text(Payload::kValue)
                                      : instruction.message.Text(InstructionProto::kBackendConfig);
}

std::pair<std::string_view, std::string> Module::Place(int64_t frame) const {
  const Message location =
      Entry(locations_, Entry(frames_, frame).Integer(StackFrame::kLocationId));
  const std::string_view file = Entry(files_, location.Integer(FileLocation::kFileId)).bytes;
  return {Entry(functions_, location.Integer(FileLocation::kFunctionId)).bytes,
          file.empty() ? "" : fmt::format("{}:{}", file, location.Integer(FileLocation::kLine))};
}

std::string Module::Source(const Instruction& instruction) const {
  int64_t frame = instruction.metadata.Integer(OpMetadata::kStackFrameId);
  std::string source = Place(frame).second;
  std::string outer = source;
  for (size_t depth = 0; depth < kDeepestStack && IsFrameworkFile(outer); ++depth) {
    frame = Entry(frames_, frame).Integer(StackFrame::kParentId);
    outer = Place(frame).second;
  }
  if (!outer.empty()) return outer;
  const std::string_view file = instruction.metadata.Text(OpMetadata::kSourceFile);
  return !source.empty() || file.empty()
             ? source
             : fmt::format("{}:{}", file, instruction.metadata.Integer(OpMetadata::kSourceLine));
}

std::vector<std::string> Module::Stack(const Instruction& instruction) const {
  std::vector<std::string> stack;
  for (int64_t frame = instruction.metadata.Integer(OpMetadata::kStackFrameId);
       stack.size() < kDeepestStack; frame = Entry(frames_, frame).Integer(StackFrame::kParentId)) {
    const auto [function, place] = Place(frame);
    if (place.empty()) break;
    stack.push_back(fmt::format("{} ({})", function.empty() ? "?" : function, place));
  }
  if (stack.empty() && !Source(instruction).empty()) stack.push_back(Source(instruction));
  std::reverse(stack.begin(), stack.end());
  return stack;
}

std::set<std::string_view> Module::SourceFiles() const {
  std::set<std::string_view> files;
  for (const Message file : files_) files.insert(file.bytes);
  for (const Instruction& instruction : instructions_)
    files.insert(instruction.metadata.Text(OpMetadata::kSourceFile));
  files.erase("");
  return files;
}

}  // namespace stepscope::hlo

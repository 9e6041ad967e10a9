#include "hlo/module.h"

#include <fmt/core.h>

#include <algorithm>

#include "base/text.h"
#include "base/wire.h"
#include "hlo/shape.h"

namespace stepscope::hlo {
namespace {

// Real programs nest a few levels deep; this ends the walk of a cyclic one.
constexpr int kDeepestCall = 256;

void ReadMetadata(std::string_view message, Instruction& instruction) {
  for (WireReader in(message); in.Next();) {
    if (in.field() == 1) instruction.op_type = in.Bytes();
    if (in.field() == 2) instruction.op_name = in.Bytes();
    if (in.field() == 3) instruction.source_file = in.Bytes();
    if (in.field() == 4) instruction.source_line = in.Signed();
    if (in.field() == 15) instruction.stack_frame = in.Signed();
    if (in.field() == 16) instruction.scheduling_name = in.Bytes();
  }
}

uint64_t IntegerField(std::string_view message, uint32_t field) {
  uint64_t value = 0;
  for (WireReader in(message); in.Next();) {
    if (in.field() == field) value = in.Unsigned();
  }
  return value;
}

std::string_view Attribute(std::string_view frontend_attributes, std::string_view key) {
  for (WireReader in(frontend_attributes); in.Next();) {
    WireReader entry(in.Bytes());
    if (entry.Next() && entry.Bytes() == key && entry.Next()) return entry.Bytes();
  }
  return {};
}

uint64_t SizeOfListedGroup(std::string_view group) {
  uint64_t size = 0;
  for (WireReader in(group); in.Next();) in.ForEachInteger([&](int64_t) { ++size; });
  return size;
}

// The product of the chosen axes of a mesh, or of parts of them.
uint64_t SizeOfMeshGroup(std::string_view message) {
  std::vector<uint64_t> axis_sizes;
  std::vector<std::string_view> chosen;
  for (WireReader in(message); in.Next();) {
    if (in.field() == 2) chosen.push_back(in.Bytes());
    if (in.field() != 1) continue;
    for (WireReader mesh(in.Bytes()); mesh.Next();) {
      if (mesh.field() == 1) axis_sizes.push_back(IntegerField(mesh.Bytes(), 2));
    }
  }
  uint64_t product = 1;
  for (const std::string_view axis : chosen) {
    const uint64_t index = IntegerField(axis, 1);
    uint64_t size = index < axis_sizes.size() ? axis_sizes[index] : 0;
    for (WireReader in(axis); in.Next();) {
      if (in.field() == 2) size = IntegerField(in.Bytes(), 2);
    }
    product *= size;
  }
  return product;
}

// XLA has stored a collective's groups in four ways. Zero if this field is none of them.
uint64_t GroupSize(const WireReader& in) {
  if (in.field() == 49) return SizeOfListedGroup(in.Bytes());
  if (in.field() == 92) return IntegerField(in.Bytes(), 2);
  if (in.field() == 93) return SizeOfMeshGroup(in.Bytes());
  if (in.field() != 87) return 0;
  WireReader list(in.Bytes());
  if (!list.Next()) return 0;
  return list.field() == 1 ? SizeOfListedGroup(list.Bytes()) : IntegerField(list.Bytes(), 2);
}

Instruction ReadInstruction(std::string_view message) {
  Instruction instruction;
  for (WireReader in(message); in.Next();) {
    if (in.field() == 1) instruction.name = in.Bytes();
    if (in.field() == 2) instruction.opcode = in.Bytes();
    if (in.field() == 3) instruction.shape = in.Bytes();
    if (in.field() == 35) instruction.id = in.Signed();
    if (in.field() == 36)
      in.ForEachInteger([&](int64_t id) { instruction.operands.push_back(id); });
    if (const uint64_t size = GroupSize(in); size > 0 && size < UINT32_MAX)
      instruction.group_size = size;
    if (in.field() == 7) ReadMetadata(in.Bytes(), instruction);
    if (in.field() == 11) instruction.fusion_kind = in.Bytes();
    if (in.field() == 28) instruction.custom_call_target = in.Bytes();
    if (in.field() == 38) {
      in.ForEachInteger([&](int64_t id) { instruction.called_computations.push_back(id); });
    }
  }
  return instruction;
}

// The stack frame tables count from 1.
template <typename T>
const T* Entry(const std::vector<T>& table, int64_t id) {
  return id >= 1 && static_cast<size_t>(id) <= table.size() ? &table[id - 1] : nullptr;
}

}  // namespace

std::optional<Module> Module::Parse(std::string_view hlo_proto) {
  Module module;
  try {
    for (WireReader in(hlo_proto); in.Next();) {
      if (in.field() == 1) module.ReadModule(in.Bytes());
    }
  } catch (const MalformedWire&) {
    return std::nullopt;
  }
  if (module.instructions_.empty()) return std::nullopt;
  module.Index();
  return module;
}

void Module::ReadModule(std::string_view message) {
  size_t count = 0;
  for (WireReader in(message); in.Next();) {
    for (WireReader part(in.field() == 3 ? in.Bytes() : ""); part.Next();)
      count += part.field() == 2 ? 1 : 0;
  }
  instructions_.reserve(count);
  for (WireReader in(message); in.Next();) {
    if (in.field() == 1) name_ = in.Bytes();
    if (in.field() == 3) ReadComputation(in.Bytes());
    if (in.field() == 17) ReadStackFrames(in.Bytes());
    if (in.field() == 19) fingerprint_ = Attribute(in.Bytes(), "fingerprint_before_lhs");
  }
}

void Module::ReadComputation(std::string_view message) {
  const auto index = static_cast<uint32_t>(computations_.size());
  const auto first = static_cast<uint32_t>(instructions_.size());
  int64_t id = 0;
  for (WireReader in(message); in.Next();) {
    if (in.field() == 5) id = in.Signed();
    if (in.field() == 2) {
      instructions_.push_back(ReadInstruction(in.Bytes()));
      instructions_.back().computation = index;
    }
  }
  computations_.push_back({first, static_cast<uint32_t>(instructions_.size())});
  computation_by_id_[id] = index;
}

void Module::ReadStackFrames(std::string_view message) {
  for (WireReader in(message); in.Next();) {
    if (in.field() == 1) files_.push_back(in.Bytes());
    if (in.field() == 3) {
      Location& location = locations_.emplace_back();
      for (WireReader part(in.Bytes()); part.Next();) {
        if (part.field() == 1) location.file = part.Signed();
        if (part.field() == 2) location.function = part.Signed();
        if (part.field() == 3) location.line = part.Signed();
      }
    }
    if (in.field() == 2) functions_.push_back(in.Bytes());
    if (in.field() == 4) {
      frames_.push_back({static_cast<int64_t>(IntegerField(in.Bytes(), 1)),
                         static_cast<int64_t>(IntegerField(in.Bytes(), 2))});
    }
  }
}

void Module::Index() {
  instruction_by_name_.reserve(instructions_.size());
  instruction_by_id_.reserve(instructions_.size());
  for (uint32_t i = 0; i < instructions_.size(); ++i) {
    instruction_by_name_[instructions_[i].name] = i;
    instruction_by_id_[instructions_[i].id] = i;
    for (const int64_t id : instructions_[i].called_computations) {
      const uint32_t* called = stepscope::Find(computation_by_id_, id);
      if (called && !computations_[*called].caller) computations_[*called].caller = i;
    }
  }
}

const Instruction* Module::Find(std::string_view name) const {
  const uint32_t* index = stepscope::Find(instruction_by_name_, name);
  return index ? &instructions_[*index] : nullptr;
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
  HashSet<uint32_t> visited;
  const auto open = [&](const Instruction& wrapper) {
    if (wrapper.opcode != "fusion" && !wrapper.opcode.starts_with("async-")) return;
    for (const int64_t id : wrapper.called_computations) {
      const uint32_t* called = stepscope::Find(computation_by_id_, id);
      if (called == nullptr || !visited.insert(*called).second) continue;
      for (uint32_t i = computations_[*called].first; i < computations_[*called].end; ++i) {
        wrapped.push_back(&instructions_[i]);
      }
    }
  };
  open(instruction);
  size_t next = 0;
  while (next < wrapped.size()) open(*wrapped[next++]);
  return wrapped;
}

std::optional<double> Module::OperandBytes(const Instruction& instruction) const {
  double total = 0;
  for (const int64_t id : instruction.operands) {
    const uint32_t* operand = stepscope::Find(instruction_by_id_, id);
    const std::optional<double> bytes =
        operand ? ShapeBytes(instructions_[*operand].shape) : std::nullopt;
    if (!bytes) return std::nullopt;
    total += *bytes;
  }
  return instruction.operands.empty() ? std::nullopt : std::optional(total);
}

std::vector<std::string> Module::Stack(const Instruction& instruction) const {
  constexpr size_t kDeepestStack = 1024;
  std::vector<std::string> stack;
  for (const Frame* frame = Entry(frames_, instruction.stack_frame);
       frame != nullptr && stack.size() < kDeepestStack; frame = Entry(frames_, frame->parent)) {
    const Location* location = Entry(locations_, frame->location);
    const std::string_view* file = location ? Entry(files_, location->file) : nullptr;
    if (file == nullptr) break;
    const std::string_view* function = Entry(functions_, location->function);
    stack.push_back(fmt::format("{} ({}:{})", function ? *function : "?", *file, location->line));
  }
  if (stack.empty() && !instruction.source_file.empty()) stack.push_back(Source(instruction));
  std::reverse(stack.begin(), stack.end());
  return stack;
}

std::set<std::string_view> Module::SourceFiles() const {
  std::set<std::string_view> files(files_.begin(), files_.end());
  for (const Instruction& instruction : instructions_) files.insert(instruction.source_file);
  files.erase("");
  return files;
}

std::string Module::Source(const Instruction& instruction) const {
  const Frame* frame = Entry(frames_, instruction.stack_frame);
  const Location* location = frame ? Entry(locations_, frame->location) : nullptr;
  const std::string_view* file = location ? Entry(files_, location->file) : nullptr;
  if (file) return fmt::format("{}:{}", *file, location->line);
  if (instruction.source_file.empty()) return {};
  return fmt::format("{}:{}", instruction.source_file, instruction.source_line);
}

}  // namespace stepscope::hlo

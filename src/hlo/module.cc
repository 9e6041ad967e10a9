#include "hlo/module.h"

#include <fmt/core.h>

#include "base/text.h"
#include "base/wire.h"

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
  }
}

Instruction ReadInstruction(std::string_view message) {
  Instruction instruction;
  for (WireReader in(message); in.Next();) {
    if (in.field() == 1) instruction.name = in.Bytes();
    if (in.field() == 2) instruction.opcode = in.Bytes();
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
  for (WireReader in(message); in.Next();) {
    if (in.field() == 1) name_ = in.Bytes();
    if (in.field() == 3) ReadComputation(in.Bytes());
    if (in.field() == 17) ReadStackFrames(in.Bytes());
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
        if (part.field() == 3) location.line = part.Signed();
      }
    }
    if (in.field() == 4) {
      int64_t& location = frame_locations_.emplace_back();
      for (WireReader part(in.Bytes()); part.Next();) {
        if (part.field() == 1) location = part.Signed();
      }
    }
  }
}

void Module::Index() {
  instruction_by_name_.reserve(instructions_.size());
  for (uint32_t i = 0; i < instructions_.size(); ++i) {
    instruction_by_name_[instructions_[i].name] = i;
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

std::string Module::Source(const Instruction& instruction) const {
  const int64_t* location_id = Entry(frame_locations_, instruction.stack_frame);
  const Location* location = location_id ? Entry(locations_, *location_id) : nullptr;
  const std::string_view* file = location ? Entry(files_, location->file) : nullptr;
  if (file) return fmt::format("{}:{}", *file, location->line);
  if (instruction.source_file.empty()) return {};
  return fmt::format("{}:{}", instruction.source_file, instruction.source_line);
}

}  // namespace stepscope::hlo

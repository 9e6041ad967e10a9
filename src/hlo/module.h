#pragma once

#include <optional>
#include <set>
#include <span>
#include <string>
#include <vector>

#include "base/column.h"
#include "base/hash_map.h"
#include "hlo/fields.h"
#include "hlo/message.h"
#include "hlo/shape.h"

namespace stepscope::hlo {

struct Instruction {
  Message message;  // The HloInstructionProto, for all that is not below.
  std::string_view name;
  std::string_view opcode;
  std::string_view shape_proto;
  Message metadata;
  // While parsing these are ids. Afterwards they are indexes of instructions, or -1 if unresolved.
  std::span<int64_t> operands;
  std::span<int64_t> called;  // The same, for computations.
  int64_t id = 0;
  uint32_t computation = 0;
  bool is_collective = false;  // By its own opcode.

  Shape shape() const { return Shape::Parse(shape_proto); }
  // The framework's name, with scopes.
  std::string_view op_name() const { return metadata.Text(OpMetadata::kOpName); }
  std::string_view op_type() const { return metadata.Text(OpMetadata::kOpType); }
  std::string_view scheduling_name() const { return metadata.Text(OpMetadata::kSchedulingName); }
  std::string_view fusion_kind() const { return message.Text(InstructionProto::kFusionKind); }
  std::string_view custom_call_target() const {
    return message.Text(InstructionProto::kCustomCallTarget);
  }
  int64_t channel_id() const { return message.Integer(InstructionProto::kChannelId); }
  // A collective's groups of devices are either listed, or given by a formula.
  std::vector<Message> listed_groups() const;
  Message iota_groups() const;
  std::string_view Attribute(std::string_view key) const {
    return message.Child(InstructionProto::kFrontendAttributes).Lookup(kOnlyField, key);
  }
};

struct Computation {
  std::string_view name;
  int64_t id = 0;
  int64_t root_id = 0;
  uint32_t first = 0;
  uint32_t end = 0;
  std::optional<uint32_t> caller;
};

// A compiled XLA program. It points into the bytes that it was parsed from.
class Module {
 public:
  // Empty if the bytes are not a well-formed HloProto.
  static std::optional<Module> Parse(std::string_view hlo_proto);

  std::string_view name() const { return message_.Text(ModuleProto::kName); }
  // The fingerprint by which XLA finds a program's latency profile. It may be empty.
  std::string_view fingerprint() const {
    return message_.Child(ModuleProto::kFrontendAttributes)
        .Lookup(kOnlyField, "fingerprint_before_lhs");
  }
  bool has_collectives() const { return has_collectives_; }
  Message buffer_assignment() const { return buffer_assignment_; }
  std::span<const Instruction> instructions() const { return instructions_; }
  const std::vector<Computation>& computations() const { return computations_; }
  const Computation& entry() const { return computations_[entry_]; }
  std::span<const Instruction> Body(const Computation& computation) const {
    return instructions().subspan(computation.first, computation.end - computation.first);
  }
  // The parameters of the entry computation, in order.
  std::vector<const Instruction*> Parameters() const;

  // The instructions of each computation in the order that they run, and then a null.
  std::vector<const Instruction*> Schedule() const;

  // These return null if there is no match.
  const Instruction* Find(std::string_view name) const;
  // XLA names a generated kernel after its instruction, with punctuation made "_".
  const Instruction* FindByKernel(std::string_view kernel) const;
  const Instruction* Operand(const Instruction& instruction, size_t index) const;
  const Computation* Called(const Instruction& instruction, size_t index) const;
  const Instruction* Root(const Computation& computation) const;
  // The instruction that runs this one's computation.
  const Instruction* Caller(const Instruction& instruction) const;

  // The shape has an unknown type if there is no such operand.
  Shape OperandShape(const Instruction& instruction, size_t index) const;
  // Whether the instruction can run more than once in one execution of the program.
  bool InLoop(const Instruction& instruction) const;
  // What a fusion or an asynchronous wrapper holds, at any depth.
  std::vector<const Instruction*> Wrapped(const Instruction& instruction) const;
  std::string_view BackendConfig(const Instruction& instruction) const;

  // "file:line" of the innermost frame in the user's code, or else in any; or empty.
  std::string Source(const Instruction& instruction) const;
  // "function (file:line)" for each frame, outermost first.
  std::vector<std::string> Stack(const Instruction& instruction) const;
  std::set<std::string_view> SourceFiles() const;

 private:
  void ReadModule();
  void ReadComputation(std::string_view message);
  void ReadInstructions();
  void Link();
  // A stack frame's function, and its "file:line".
  std::pair<std::string_view, std::string> Place(int64_t frame) const;

  Message message_;
  Message buffer_assignment_;
  Column<Instruction> instructions_;
  std::vector<std::vector<int64_t>> ids_;  // What their operands and calls point into.
  std::vector<Computation> computations_;
  size_t entry_ = 0;
  bool has_collectives_ = false;
  // The hash of each instruction's name and its index, in order. It is quicker to make than a map.
  std::vector<std::pair<uint32_t, uint32_t>> by_name_;
  std::vector<Message> payloads_;
  std::vector<Message> files_;
  std::vector<Message> functions_;
  std::vector<Message> locations_;
  std::vector<Message> frames_;
};

}  // namespace stepscope::hlo

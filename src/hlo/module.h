#pragma once

#include <cstdint>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "base/hash_map.h"

namespace stepscope::hlo {

struct Instruction {
  std::string_view name;
  std::string_view opcode;
  std::string_view fusion_kind;
  std::string_view custom_call_target;
  std::string_view op_name;  // The framework's name, with scopes.
  std::string_view op_type;
  std::string_view source_file;
  std::string_view scheduling_name;
  int64_t source_line = 0;
  int64_t stack_frame = 0;
  int64_t id = 0;
  std::string_view shape;              // A ShapeProto.
  std::optional<uint32_t> group_size;  // Of a collective.
  std::vector<int64_t> operands;
  uint32_t computation = 0;
  std::vector<int64_t> called_computations;
};

// A compiled XLA program. It points into the bytes that it was parsed from.
class Module {
 public:
  // Empty if the bytes are not a well-formed HloProto.
  static std::optional<Module> Parse(std::string_view hlo_proto);

  std::string_view name() const { return name_; }
  const std::vector<Instruction>& instructions() const { return instructions_; }
  const Instruction* Find(std::string_view name) const;
  // XLA names a generated kernel after its instruction, with punctuation made "_".
  const Instruction* FindByKernel(std::string_view kernel) const;

  // The instruction that runs this one's computation; null in the entry computation.
  const Instruction* Caller(const Instruction& instruction) const;
  // Whether it can run more than once in a run of the program.
  bool InLoop(const Instruction& instruction) const;
  // What a fusion or an asynchronous wrapper holds, at any depth.
  std::vector<const Instruction*> Wrapped(const Instruction& instruction) const;
  // Empty if an operand or its element type is unknown.
  std::optional<double> OperandBytes(const Instruction& instruction) const;
  // "file:line", or empty.
  std::string Source(const Instruction& instruction) const;
  // "function (file:line)" for each frame, outermost first.
  std::vector<std::string> Stack(const Instruction& instruction) const;
  std::set<std::string_view> SourceFiles() const;
  // What XLA names a latency profile after; or empty.
  std::string_view fingerprint() const { return fingerprint_; }

 private:
  struct Computation {
    uint32_t first = 0;
    uint32_t end = 0;
    std::optional<uint32_t> caller;
  };
  struct Location {
    int64_t file = 0;
    int64_t function = 0;
    int64_t line = 0;
  };
  struct Frame {
    int64_t location = 0;
    int64_t parent = 0;
  };

  void ReadModule(std::string_view message);
  void ReadComputation(std::string_view message);
  void ReadStackFrames(std::string_view message);
  void Index();

  std::string_view name_;
  std::string_view fingerprint_;
  std::vector<Instruction> instructions_;
  std::vector<Computation> computations_;
  HashMap<int64_t, uint32_t> computation_by_id_;
  HashMap<std::string_view, uint32_t> instruction_by_name_;
  HashMap<int64_t, uint32_t> instruction_by_id_;
  std::vector<std::string_view> files_;
  std::vector<Location> locations_;
  std::vector<std::string_view> functions_;
  std::vector<Frame> frames_;
};

}  // namespace stepscope::hlo

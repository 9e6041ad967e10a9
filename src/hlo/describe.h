#pragma once

#include <string>
#include <string_view>

#include "hlo/module.h"
#include "trace/trace.h"

namespace stepscope::hlo {

constexpr std::string_view kFusedCollectiveMessage =
    "Some ops fuse a matrix product with a collective. They count as compute, since the profile "
    "does not say how long they waited for the transfer.";

// What the program says about one instruction, for every importer that has HLO.
struct Description {
  std::string category;
  std::string_view op_name;
  std::string_view op_type;
  std::string source;
  std::string_view caller;
  bool in_loop = false;
  Activity activity = Activity::kCompute;
  Collective collective;           // Without its kind, which follows from collective_op.
  std::string_view collective_op;  // The collective's opcode, or else the name of its wrapper.
  // It fuses a collective with a matrix product, and counts as compute.
  bool fuses_collective = false;
  Cost cost;
  std::string operands;  // See Op::operands.
  Reformat reformat = Reformat::kNone;
};

Description Describe(const Module& module, const Instruction& instruction);

// Takes an opcode or a TPU op category. If neither is known, an instruction's name will do.
Activity ActivityOf(std::string_view kind);
// Takes an opcode, or an instruction's name such as "while.3".
bool IsControlFlow(std::string_view name);
// Whether XLA generates the kernels of ops of this category, and so calls no library for them.
bool IsGeneratedFusion(std::string_view category);

}  // namespace stepscope::hlo

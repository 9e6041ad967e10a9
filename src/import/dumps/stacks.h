#pragma once

#include "import/dumps/document.h"
#include "trace/snapshot.h"

namespace stepscope::dumps {

// The part of a training loop that a stack is in.
enum class Pass : uint8_t { kUnknown, kSetUp, kForward, kBackward, kOptimizer };

struct StackTraits {
  Pass pass = Pass::kUnknown;
  bool in_module = false;  // It is inside a module's forward method.
};

// Numbers a dump's distinct stacks.
class Stacks {
 public:
  explicit Stacks(const Document& document) : document_(document) {}

  // Takes a list of frames, innermost first.
  uint32_t Add(Ref frames);
  // A stack with no frames, whose source is this text.
  uint32_t AddNamed(std::string_view source);

  std::vector<CallStack> list;
  std::vector<StackTraits> traits;

 private:
  uint32_t Intern(CallStack stack, StackTraits of_stack);

  const Document& document_;
  HashMap<uint64_t, uint32_t> by_identity_;
  HashMap<std::string, uint32_t> by_text_;
  size_t text_bytes_ = 0;
};

constexpr std::string_view kNoStack = "(no stack)";

}  // namespace stepscope::dumps

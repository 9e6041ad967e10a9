#pragma once

#include <deque>
#include <optional>
#include <string_view>

#include "base/once.h"
#include "hlo/module.h"
#include "import/xplane/space.h"
#include "trace/builder.h"

namespace stepscope::xplane {

struct ProgramName {
  std::string_view name;
  std::optional<uint64_t> id;
};

// Splits "jit_f(42)".
ProgramName ParseProgramName(std::string_view text);

// The programs that a file names, and their embedded HLO, parsed when an op first needs it.
class Programs {
 public:
  Programs(const Space& space, TraceBuilder& builder);

  struct Found {
    ProgramId program = kNone;
    const hlo::Module* module = nullptr;
  };
  // Either part may be missing. Safe from any thread.
  Found Find(ProgramName wanted);
  // The programs that have HLO but were never found, because none of their work was recorded.
  std::vector<Program> Unused() const;

 private:
  struct Entry {
    ProgramName program;
    std::string_view hlo_proto;
    Once parsed;
    bool used = false;
    ProgramId id = kNone;  // Once it is parsed, if it has a name.
    std::optional<hlo::Module> module;
  };

  void Add(ProgramName program, std::string_view hlo_proto);

  TraceBuilder& builder_;
  std::deque<Entry> entries_;
  HashMap<uint64_t, Entry*> by_id_;
  HashMap<std::string_view, Entry*> by_name_;  // Null where a name is ambiguous.
};

}  // namespace stepscope::xplane

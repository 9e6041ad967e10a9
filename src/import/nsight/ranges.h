#pragma once

#include <deque>
#include <functional>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "hlo/module.h"
#include "io/input.h"
#include "trace/builder.h"

// Turns the names of NVTX ranges into labels.
namespace stepscope::nsight {

// "Thunk:#name=a,b,hlo_op=dot.1#". Values can hold commas and equals signs.
struct RangeName {
  explicit RangeName(std::string_view text);
  // The value after the last "key=", up to the next comma.
  std::string_view Last(std::string_view key) const;

  std::string_view head;
  std::string_view arguments;
};

// Empty beyond kTimeLimit, or if the range ends before it starts.
std::optional<TimeRange> FromNanoseconds(std::optional<int64_t> start, std::optional<int64_t> end);

struct Range {
  TimeRange time;
  std::string_view text;
};

struct Meaning {
  LabelId label = kNone;
  Role role = Role::kOther;
  ProgramId program = kNone;  // The program of a module's or a thunk's range.
  std::optional<int64_t> step_number;
};

class RangeLabels {
 public:
  // Gives the HloProto of a program, or null.
  using FindHlo = std::function<std::shared_ptr<const Input>(uint64_t id, std::string_view name)>;

  RangeLabels(TraceBuilder& builder, FindHlo find_hlo)
      : builder_(builder), find_hlo_(std::move(find_hlo)) {}

  // Returns a copy that lives as long as this object, without the call numbers that PyTorch
  // appends.
  std::string_view Intern(std::string_view text);
  // `program` is that of the module around the range. A thunk gets the role kOperator, and a module
  // kEnqueue.
  Meaning Interpret(std::string_view text, ProgramId program);
  // Sorts one thread's ranges, and interprets each in the module that encloses it. Their texts must
  // come from Intern.
  std::vector<Meaning> InterpretThread(std::vector<Range>& ranges);

 private:
  const hlo::Module* ModuleOf(ProgramId program);
  Meaning Make(std::string_view text, ProgramId program);
  Meaning AsModule(std::string_view text, const RangeName& name);
  Label AsThunk(std::string_view text, const RangeName& name, ProgramId program);

  TraceBuilder& builder_;
  FindHlo find_hlo_;
  std::map<ProgramId, std::optional<hlo::Module>> modules_;
  // Modules without an id are the autotuner's trials, except in an XLA so old that none has one.
  bool modules_have_ids_ = false;
  HashMap<std::string, Meaning> known_;
  std::deque<std::string> texts_;
  HashSet<std::string_view> interned_;
};

}  // namespace stepscope::nsight

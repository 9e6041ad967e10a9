#pragma once

#include <deque>
#include <functional>
#include <map>
#include <optional>
#include <span>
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
inline std::optional<TimeRange> FromNanoseconds(std::optional<int64_t> start,
                                                std::optional<int64_t> end) {
  constexpr int64_t kLimit = kTimeLimit / kNanosecond / 2;
  if (!start || !end || *start <= -kLimit || *end >= kLimit || *end < *start) return std::nullopt;
  return TimeRange{*start * kNanosecond, *end * kNanosecond};
}

using TextId = uint32_t;

struct Range {
  TimeRange time;
  TextId text = 0;
  uint32_t meaning = 0;  // Set by InterpretThread.
};

// The order of a track's events.
constexpr auto kInTrackOrder = [](const auto& a, const auto& b) {
  return a.time.start != b.time.start ? a.time.start < b.time.start : a.time.end > b.time.end;
};

// PyTorch's emit_nvtx numbers every call: "aten::mm, seq = 4, op_id = 9".
std::string_view WithoutCallNumbers(std::string_view text);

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

  // Keeps a copy of the text without its call numbers, for as long as this object lives.
  TextId Intern(std::string_view text);
  std::string_view Text(TextId id) const { return texts_[id]; }
  // `program` is that of the module around the range. A thunk gets the role kOperator, and a module
  // kEnqueue.
  Meaning Interpret(std::string_view text, ProgramId program);
  // Interprets each of one thread's ranges in the module that encloses it. They must be sorted.
  void InterpretThread(std::span<Range> ranges);
  const Meaning& MeaningOf(const Range& range) const { return meanings_[range.meaning]; }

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
  HashMap<std::string_view, TextId> interned_;
  std::vector<Meaning> meanings_;
  // For each text, its last meaning and the program in which it had that.
  std::vector<std::pair<uint32_t, ProgramId>> last_meaning_;
};

}  // namespace stepscope::nsight

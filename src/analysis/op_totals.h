#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "analysis/program_names.h"
#include "analysis/selection.h"
#include "table/schema.h"

namespace stepscope {

struct OpKey {
  ProgramKey program;
  std::string name;
  std::string category;
  std::string scope;
  std::string source;
  std::string framework_op;
  std::string framework_type;
  std::string input_shapes;
  std::string input_types;
  auto operator<=>(const OpKey&) const = default;
};

struct OpTotal {
  int64_t count = 0;
  int64_t kernels = 0;
  PicoSum self = 0;
  PicoSum total = 0;
  PicoSum in_typical_steps = 0;
  std::optional<double> flops;
  std::optional<double> bytes;
  std::string expression;

  void Add(const OpTotal& more);
};

struct OpRow {
  OpKey key;
  OpTotal total;
  std::optional<double> per_step;
  double share = 0;
};

// The columns of every table of ops.
Schema<OpRow>::Fields OpFields();

enum class Side : uint8_t { kDevice, kHost };

// Time by op for one host or, once merged, for many.
class OpTotals {
 public:
  OpTotals() = default;
  // With by_shape, an operator has a row for each shape and type of its inputs.
  OpTotals(const Trace& trace, Side side, const StepFilter& filter, bool by_shape = false);

  void Merge(const OpTotals& host);

  // In no set order.
  std::vector<OpRow> Rows() const;
  // Device work that no op claims, by event name.
  const std::map<std::string, OpTotal>& unclaimed() const { return unclaimed_; }
  size_t steps_kept() const { return steps_kept_; }
  // Whether ops of one device ran at the same time on a pool of threads.
  bool concurrent() const { return concurrent_; }

 private:
  std::map<OpKey, OpTotal> ops_;
  std::map<std::string, OpTotal> unclaimed_;
  std::vector<ProgramKey> programs_;
  ProgramPairing pairing_;
  int64_t typical_device_steps_ = 0;
  size_t steps_kept_ = 0;
  bool concurrent_ = false;
};

// Most self time first.
void SortBySelfTime(std::vector<OpRow>& rows);
void WarnIfConcurrent(const OpTotals& totals, Caveats& caveats);

}  // namespace stepscope

#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "analysis/common/program_names.h"
#include "analysis/common/rows.h"
#include "analysis/common/selection.h"
#include "analysis/ops/op_cost.h"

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

// An instruction in a fusion.
struct FusedPart {
  std::string name;
  std::string opcode;
  std::string scope;
  double share = 0;  // Its share of the fusion's FLOPs.
};

// Compute time in typical steps, or in the whole capture if it has none.
using TimeByWorkKind = std::array<PicoSum, static_cast<size_t>(WorkKind::kOptimizer) + 1>;

struct OpTotal {
  int64_t count = 0;
  int64_t kernels = 0;
  PicoSum self = 0;
  PicoSum total = 0;
  PicoSum in_typical_steps = 0;
  CostTotal cost;
  CostTotal typical_cost;
  // Self time whose cost is unknown.
  PicoSum uncosted = 0;
  PicoSum typical_uncosted = 0;
  PicoSum typical_unfused = 0;  // What fusing it with its neighbours would save.
  Precision precision = Precision::kNoProduct;
  Basis basis = Basis::kCounted;
  Activity activity = Activity::kNone;
  Reformat reformat = Reformat::kNone;
  TimeByWorkKind by_kind{};
  std::string expression;
  std::string result_shape;  // This and the parts are set only with open_fusions.
  std::vector<FusedPart> parts;

  void Add(const OpTotal& more);
};

struct OpRow {
  OpKey key;
  OpTotal total;
  std::optional<double> per_step;
  double share = 0;
  std::string short_name;  // Only the top ops have it.

  // Adds all but the key.
  void Add(const OpRow& more);
};

// Reads a column of text from an op's key.
inline auto KeyText(std::string OpKey::*member) {
  return [member](const OpRow& row) { return std::string_view(row.key.*member); };
}
// The columns of every table of ops.
Schema<OpRow>::Fields OpFields();

enum class Side : uint8_t { kDevice, kHost };

struct OpOptions {
  Side side = Side::kDevice;
  bool by_shape = false;  // An operator has a row for each shape and type of its inputs.
  bool open_fusions = false;
  PeakFinder peaks;
};

// Time by op for one host or, once merged, for many.
class OpTotals {
 public:
  OpTotals() = default;
  OpTotals(const Trace& trace, const StepFilter& filter, const OpOptions& options);

  void Add(OpTotals host);

  // The rows come in no particular order.
  std::vector<OpRow> Rows() const;
  // Device work that belongs to no op, by event name.
  const std::map<std::string, OpTotal>& unclaimed() const { return unclaimed_; }
  // The peaks of the first host for which they are known.
  const Peaks& peaks() const { return peaks_; }
  // What one device does in a typical step. Empty without steps.
  CostTotal StepCost() const;
  // The share of op time, in typical steps if there are any, whose cost is unknown.
  std::optional<double> UncostedShare() const;
  // Indexed by the OpIds of the one host that these totals were made from. Add ignores them.
  const std::vector<CostDoubt>& doubts() const { return doubts_; }
  TimeByWorkKind TimeByKind() const;
  // The cost of all ops, in all phases.
  CostTotal AllCost() const;
  int64_t typical_device_steps() const { return typical_device_steps_; }
  // Whether ops of one device ran at the same time on a pool of threads.
  bool concurrent() const { return concurrent_; }

  auto Tie() {
    return std::tie(ops_, unclaimed_, programs_, pairing_, peaks_, typical_device_steps_,
                    concurrent_);
  }

 private:
  std::map<OpKey, OpTotal> ops_;
  std::map<std::string, OpTotal> unclaimed_;
  std::vector<ProgramKey> programs_;
  ProgramPairing pairing_;
  Peaks peaks_;
  int64_t typical_device_steps_ = 0;
  bool concurrent_ = false;
  std::vector<CostDoubt> doubts_;
};

// Moves each fusion's cost to the scopes of its instructions, by adding rows that have no time.
std::vector<OpRow> WithCostsInTheirScopes(std::vector<OpRow> rows);

void WarnIfUncosted(const OpTotals& totals, Caveats& caveats);
// `report` and `diagnose` leave out doubts about less than this share of the time.
constexpr double kNotableDoubtShare = 0.05;
// These two add no caveat for ops that take less than the given share of the time.
void WarnIfRefuted(const OpTotals& totals, Caveats& caveats, double least_share = 0);
void WarnIfRatesWithheld(const OpTotals& totals, Caveats& caveats, double least_share = 0);
void WarnIfNoPeaks(const OpTotals& totals, Caveats& caveats);
void WarnIfConcurrent(const OpTotals& totals, Caveats& caveats);

}  // namespace stepscope

#include <algorithm>

#include "analysis/analysis.h"
#include "analysis/ops/op_totals.h"
#include "base/error.h"

namespace stepscope {
namespace {

const Schema<OpRow> kOps{
    "ops",
    "One row for each op, most self time first, over the whole capture unless steps are chosen. "
    "With --by, one row for each group, and columns that do not define the group are null. By "
    "scope, a fusion's time stays with its own scope and its cost goes to those of its "
    "instructions.",
    OpFields()};

using Unclaimed = Keyed<std::string, OpTotal>;
const Schema<Unclaimed> kUnclaimed{
    "unclaimed",
    "Device work that belongs to no op: the runtime's own copies, and events with no name.",
    {{"event", Unit::kText, &Unclaimed::key, "The event's name."},
     {"count", Unit::kInteger, &OpTotal::count, "The number of such events."},
     {"total_ms", Unit::kMs, &OpTotal::self, "Their time, summed over devices."}}};

std::string FirstParts(const std::string& scope, size_t depth) {
  size_t end = 0;
  for (size_t i = 0; i < depth && end != std::string::npos; ++i) end = scope.find('/', end + 1);
  return scope.substr(0, end);
}

const auto kBy =
    TextOption("by", "KEY",
               "Group ops by this. `name` joins ops of one name across programs and scopes, and "
               "`shape` splits those groups by the shapes of their inputs.",
               {"op", "scope", "category", "framework-op", "source", "name", "shape"});
const auto kDepth =
    IntegerOption("depth", "With --by scope, keep the first N levels of each scope.");
const auto kSide = TextOption(
    "side", "SIDE",
    "Work on the devices (the default), or the framework's ops and annotations on host threads.",
    {"device", "host"});

class Ops : public SummingAnalysis<OpTotals> {
 public:
  explicit Ops(const Request& request) : SummingAnalysis(request) {
    if (depth_ && by_ != "scope") throw UsageError("--depth goes with --by scope");
  }

  OpTotals Summarize(const Trace& trace) const {
    return {trace, steps_, {side_, by_ == "shape", by_ == "scope"}};
  }

  void Finish(Result& result) {
    std::vector<OpRow> rows = WithCostsInTheirScopes(merged_.Rows());
    std::erase_if(rows, [&](const OpRow& row) {
      const OpKey& key = row.key;
      return !text_.KeepsAny(
          {key.name, key.program.name, key.category, key.scope, key.source, key.framework_op});
    });
    if (by_ != "op") rows = Group(rows);
    SortLargestFirst(rows, [](const OpRow& row) { return row.total.self; });
    std::vector<Unclaimed> unclaimed = KeyedRows(merged_.unclaimed());
    std::erase_if(unclaimed, [&](const Unclaimed& row) { return !text_.KeepsAny({row.key}); });
    SortLargestFirst(unclaimed, &OpTotal::self);
    result.tables.push_back(kOps.Fill(rows));
    result.tables.push_back(kUnclaimed.Fill(unclaimed));
    WarnIfRefuted(merged_, result.caveats);
    WarnIfConcurrent(merged_, result.caveats);
  }

 private:
  OpKey GroupOf(const OpKey& op) const {
    if (by_ == "scope") return {.scope = depth_ ? FirstParts(op.scope, *depth_) : op.scope};
    if (by_ == "category") return {.category = op.category};
    if (by_ == "source") return {.source = op.source};
    if (by_ == "name" || by_ == "shape") {
      return {.name = op.name, .input_shapes = op.input_shapes, .input_types = op.input_types};
    }
    // What the compiler added by itself has no framework name.
    const std::string& name = op.framework_op.empty() ? op.name : op.framework_op;
    return {.name = name, .framework_op = op.framework_op, .framework_type = op.framework_type};
  }

  std::vector<OpRow> Group(const std::vector<OpRow>& rows) const {
    std::map<OpKey, OpRow> groups;
    // The instructions compiled from one framework op run together, as one execution of it.
    std::map<std::pair<OpKey, ProgramKey>, int64_t> most_in_program;
    for (const OpRow& row : rows) {
      const OpKey key = GroupOf(row.key);
      OpRow& group = groups[key];
      group.key = key;
      group.Add(row);
      group.total.expression.clear();
      if (by_ != "framework-op" || row.key.program.name.empty()) continue;
      int64_t& most = most_in_program[{key, row.key.program}];
      group.total.count -= std::min(most, row.total.count);
      most = std::max(most, row.total.count);
    }
    return ValuesOf(groups);
  }

  std::string by_{request_.options.Text(kBy, "op")};
  std::optional<size_t> depth_ = request_.options.Get(kDepth);
  Side side_ = request_.options.Text(kSide) == "host" ? Side::kHost : Side::kDevice;
};

}  // namespace

Command DeclareOps() {
  return {"ops",
          "Time by op, or by scope, category, framework op or source line.",
          {kBy, kDepth,
           FilterOption(
               "Only ops with this text, in any case, in their name, program, category, scope, "
               "source or framework op."),
           kSide},
          {kOps.spec(), kUnclaimed.spec()},
          Start<Ops>};
}

}  // namespace stepscope

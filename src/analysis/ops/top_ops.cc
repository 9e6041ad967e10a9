#include "analysis/ops/top_ops.h"

#include <algorithm>
#include <deque>
#include <span>

#include "analysis/common/names.h"
#include "analysis/common/rows.h"

namespace stepscope {
namespace {

const Schema<OpRow> kTopOps{
    "top_ops",
    "The ten ops with the most time in a step, or in the capture if it has no steps. --top "
    "changes the number. `share` is of the op time in that step or capture. An op's copies in "
    "repeated layers are one row, with * for the layer's number; an XLA op then has the name of "
    "the costliest. `ops` lists each.",
    OpFields(),
    {{"short_name", Unit::kText, &OpRow::short_name,
      "The op's name, without a C++ kernel's types and parameters.", kDetail}}};

// TensorFlow names an op by its whole path.
bool NameHoldsScope(const OpKey& key) {
  return !key.scope.empty() && key.name.starts_with(key.scope);
}

// A key that the copies of an op in repeated layers share. XLA gives those copies different
// numbers, such as fusion.12 and fusion.37, or names them after their layers, such as block1.3.
OpKey KeyAcrossLayers(OpKey key) {
  if (NameHoldsScope(key)) {
    key.name = StarNumbers(key.name);
  } else if (!key.program.name.empty() || !key.program.id.empty()) {
    key.name.erase(key.name.find_last_not_of("0123456789._") + 1);
  }
  if (Contains(key.framework_op, "/")) key.framework_op = StarNumbers(key.framework_op);
  key.scope = StarNumbers(key.scope);
  return key;
}

// The rows must come costliest first.
OpRow Joined(const std::vector<const OpRow*>& rows) {
  OpRow joined = *rows[0];
  OpKey& key = joined.key;
  for (const OpRow* row : std::span(rows).subspan(1)) {
    joined.Add(*row);
    if (NameHoldsScope(row->key)) key.name = StarNumbers(key.name, row->key.name);
    key.scope = StarNumbers(key.scope, row->key.scope);
    key.framework_op = StarNumbers(key.framework_op, row->key.framework_op);
  }
  joined.total.expression = rows[0]->total.expression;
  return joined;
}

// Rows are large, so this and what follows handle their addresses.
using Rows = std::vector<const OpRow*>;

Rows CostliestFirst(Rows rows) {
  SortLargestFirst(rows,
                   [](const OpRow* row) { return std::pair(row->per_step, row->total.self); });
  return rows;
}

// The rows that it makes are kept in `joined`.
Rows FoldLayers(const std::vector<OpRow>& rows, std::deque<OpRow>& joined) {
  std::map<OpKey, Rows> groups;
  for (const OpRow* row : CostliestFirst(Collect(rows, [](const OpRow& each) { return &each; })))
    groups[KeyAcrossLayers(row->key)].push_back(row);
  Rows folded;
  for (const auto& [key, group] : groups) {
    const auto scopes_differ = [](auto* a, auto* b) { return a->key.scope != b->key.scope; };
    if (std::ranges::adjacent_find(group, scopes_differ) != group.end()) {
      folded.push_back(&joined.emplace_back(Joined(group)));
    } else {
      folded.insert(folded.end(), group.begin(), group.end());
    }
  }
  return CostliestFirst(std::move(folded));
}

}  // namespace

const TableSpec* TopOpsSpec() { return kTopOps.spec(); }

Table TopOps(const OpTotals& totals, size_t count) {
  const std::vector<OpRow> all = totals.Rows();
  std::deque<OpRow> joined;
  const Rows folded = FoldLayers(all, joined);
  double in_step = 0;
  for (const OpRow* row : folded) in_step += row->per_step.value_or(0);
  std::vector<OpRow> rows;
  for (const OpRow* row : folded) {
    if (rows.size() == count || (in_step > 0 && row->per_step == 0.0)) break;
    rows.push_back(*row);
    if (in_step > 0) rows.back().share = row->per_step.value_or(0) / in_step;
    rows.back().short_name = ShortName(row->key.name);
  }
  return kTopOps.Fill(rows);
}

}  // namespace stepscope

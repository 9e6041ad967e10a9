#pragma once

#include "analysis/diff/diff_side.h"

// A server's steps are compared only with steps of the same kind and about the same size.
namespace stepscope {

struct SizedSide {
  DiffSide side;
  // These are sums over its steps.
  double tokens = 0;
  double kv_tokens = 0;
};

using SizeKey = std::pair<std::string, int>;  // A kind of step, and its SizeClassOf.
using SidesBySize = std::map<SizeKey, SizedSide>;

// The sizes with the most time. The result is empty unless the trace is a server's.
SidesBySize SplitBySize(const Trace& trace, const StepFilter& filter);

struct LikeBatches {
  SizeKey key;
  SizedSide* before;
  SizedSide* after;

  std::string Text() const;
  // Whether the requests are much longer on one side, which makes attention slower there.
  bool ContextsDiffer() const;
};

// The sizes that both captures have, the most time first.
std::vector<LikeBatches> PairBySize(SidesBySize& before, SidesBySize& after);

const TableSpec* LikeBatchesSpec();
Table LikeBatchesTable(const std::vector<LikeBatches>& pairs);

}  // namespace stepscope

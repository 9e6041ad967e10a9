#include <algorithm>

#include "analysis/analysis.h"
#include "analysis/ops/op_totals.h"

namespace stepscope {
namespace {

// Ops of one name are told apart as in `ops`. Any other node has only a name.
struct NodeKey {
  std::string name;
  ProgramKey program;
  std::string scope;
  std::string source;
  auto operator<=>(const NodeKey&) const = default;
};

struct Node {
  std::string_view level;
  std::string detail;
  std::optional<double> time;
  std::optional<double> wasted;
  CostTotal cost;
  std::map<NodeKey, Node> children;

  void Add(const OpRow& row) {
    if (row.total.count > 0) time = time.value_or(0) + ToMs(row.total.self);
    if (const std::optional<double> saving = row.total.cost.Saving())
      wasted = wasted.value_or(0) + *saving;
    cost.Add(row.total.cost);
  }
};

struct NodeRow {
  const NodeKey* key;
  int64_t depth;
  std::optional<int64_t> parent;
  const Node* node;
  double share;
  const Peaks* peaks;

  const Node& operator*() const { return *node; }
};

using Row = const NodeRow&;

const Schema<NodeRow> kTree{
    "tree",
    "Each node is followed by its children, the most wasted time first, or without peaks the most "
    "time.",
    {{"node", Unit::kText, [](Row r) { return std::string_view(r.key->name); },
      "The name of the program, category, scope, op or fused instruction."},
     {"level", Unit::kText, &Node::level, "program, category, scope, op or fused."},
     {"depth", Unit::kInteger, &NodeRow::depth, "How many levels are above the node.", kDetail},
     {"parent", Unit::kInteger, &NodeRow::parent, "The row of the node's parent, counted from 0.",
      kDetail},
     {"time_ms", Unit::kMs, &Node::time,
      "The self time of the ops in it, summed over devices. A fused instruction has none."},
     {"share", Unit::kFraction, &NodeRow::share, "The node's share of all ops' time."},
     {"wasted_ms", Unit::kMs, &Node::wasted,
      "The time that its ops would save if they ran at the device's peak rates."},
     {"flops", Unit::kFlops, [](Row r) { return r.node->cost.flops; },
      "The FLOPs of its ops whose cost is known."},
     {"bytes", Unit::kBytes, [](Row r) { return r.node->cost.bytes; },
      "The memory traffic of its ops whose cost is known.", kDetail},
     {"flop_utilization", Unit::kFraction,
      [](Row r) { return r.node->cost.FlopUtilization(r.node->time.value_or(0), *r.peaks); },
      "Its FLOP rate as a share of the 16-bit peak."},
     {"bandwidth_utilization", Unit::kFraction,
      [](Row r) { return r.node->cost.BandwidthUtilization(r.node->time.value_or(0), *r.peaks); },
      "Its main memory traffic as a share of the peak bandwidth."},
     {"source", Unit::kText, &Node::detail,
      "An op's file and line, or a fused instruction's opcode and scope.", kDetail},
     {"scope", Unit::kText, [](Row r) { return std::string_view(r.key->scope); },
      "An op's path in the model."},
     {"program", Unit::kText, [](Row r) { return std::string_view(r.key->program.name); },
      "The compiled program that holds an op.", kDetail},
     {"program_id", Unit::kText, [](Row r) { return std::string_view(r.key->program.id); },
      "Tells programs of one name apart.", kDetail}}};

const auto kBy =
    TextOption("by", "KEY", "The upper levels; the default is program.", {"program", "scope"});
const auto kDepth = IntegerOption("depth", "Keep N levels. A terminal's default is 3.");
const auto kChildren =
    IntegerOption("children", "Keep the first N children of each node. A terminal's default is 4.");

class Tree : public SummingAnalysis<OpTotals> {
 public:
  using SummingAnalysis::SummingAnalysis;

  OpTotals Summarize(const Trace& trace) const {
    return {trace, steps_, {.open_fusions = true, .peaks = peaks_}};
  }

  void Finish(Result& result) {
    for (const OpRow& row : by_scope_ ? WithCostsInTheirScopes(merged_.Rows()) : merged_.Rows())
      Insert(row);
    Table table(*kTree.spec());
    Write(root_, 0, std::nullopt, table);
    result.tables.push_back(std::move(table));
    WarnIfUncosted(merged_, result.caveats);
    WarnIfRatesWithheld(merged_, result.caveats);
    WarnIfNoPeaks(merged_, result.caveats);
    WarnIfConcurrent(merged_, result.caveats);
  }

 private:
  void Insert(const OpRow& row) {
    constexpr size_t kDeepestScope = 256;
    Node* node = &root_;
    node->Add(row);
    const auto descend = [&](std::string_view level, const NodeKey& name) {
      node = &node->children[name];
      node->level = level;
      node->Add(row);
    };
    const OpKey& key = row.key;
    if (by_scope_) {
      const std::vector<std::string_view> parts =
          Split(key.scope.empty() ? std::string_view("(no scope)") : key.scope, '/');
      for (size_t i = 0; i < std::min(parts.size(), kDeepestScope); ++i)
        descend("scope", {std::string(parts[i])});
    } else {
      if (!key.program.name.empty())
        descend("program",
                {key.program.id.empty() ? key.program.name
                                        : key.program.name + '(' + key.program.id + ')'});
      descend("category", {key.category.empty() ? "(unknown)" : key.category});
    }
    descend("op", {key.name, key.program, key.scope, key.source});
    node->detail = key.source;
    // By scope, the parts that belong elsewhere have been moved there.
    double here = 0;
    const auto stays = [&](const FusedPart& part) { return !by_scope_ || part.scope == key.scope; };
    for (const FusedPart& part : row.total.parts) here += stays(part) ? part.share : 0;
    for (const FusedPart& part : row.total.parts) {
      if (!stays(part)) continue;
      Node& fused = node->children[{part.name}];
      fused.level = "fused";
      fused.detail = part.opcode + (part.scope.empty() ? "" : " in " + part.scope);
      fused.cost.Add({row.total.cost.flops}, part.share / here);
    }
  }

  void Write(const Node& parent, size_t depth, std::optional<int64_t> parent_row,
             Table& table) const {
    auto children = Collect(parent.children, [](const auto& entry) { return &entry; });
    SortLargestFirst(children, [](const auto* child) {
      return std::tie(child->second.wasted, child->second.time, child->second.cost.flops);
    });
    for (size_t i = 0; depth < depth_ && i < std::min(children.size(), most_children_); ++i) {
      const auto& [name, node] = *children[i];
      kTree.Append(table, {&name, static_cast<int64_t>(depth), parent_row, &node,
                           node.time.value_or(NAN) / root_.time.value_or(0), &merged_.peaks()});
      Write(node, depth + 1, static_cast<int64_t>(table.rows()) - 1, table);
    }
  }

  PeakFinder peaks_{request_};
  bool by_scope_ = request_.options.Text(kBy) == "scope";
  size_t depth_ = request_.options.Get(kDepth).value_or(INT64_MAX);
  size_t most_children_ = request_.options.Get(kChildren).value_or(INT64_MAX);
  Node root_;
};

}  // namespace

Command DeclareTree() {
  return {.name = "tree",
          .summary = "Ops as a tree, by program and category or by scope, ranked by wasted time.",
          .options = {kBy, kDepth, kChildren, kPeakFlopsOption, kPeakBandwidthOption},
          .tables = {kTree.spec()},
          .work = Start<Tree>,
          .screen = {.defaults = {{"depth", "3"}, {"children", "4"}, {"top", "100"}}}};
}

}  // namespace stepscope

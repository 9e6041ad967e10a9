#include "analysis/steps/edges.h"

#include "table/schema.h"

namespace stepscope {
namespace {

struct EdgeRow : graph::JobGraph::EdgeCount {
  std::string_view type;
};

const Schema<EdgeRow> kEdges =
    Schema<EdgeRow>(
        "edges", "What the graph is made of, for the kind of step with the most time.",
        {{"type", Unit::kText, &EdgeRow::type,
          "launch, order (on a stream), event wait (of one stream for another), host sync, read (a "
          "host sync for a value), operand, thread (waits for another) or collective."},
         {"recorded", Unit::kInteger, &EdgeRow::recorded, "How many the profile records."},
         {"inferred", Unit::kInteger, &EdgeRow::inferred,
          "How many were inferred from timing or order."}})
        .Indivisible();

}  // namespace

const TableSpec* EdgesSpec() { return kEdges.spec(); }

Table EdgesTable(const graph::JobGraph& job, Caveats& caveats) {
  const auto counts = job.CountEdges();
  std::vector<EdgeRow> rows;
  uint64_t inferred = 0;
  for (size_t type = 0; type < counts.size(); ++type) {
    rows.push_back({counts[type], NameOf(static_cast<graph::EdgeType>(type))});
    inferred += counts[type].inferred;
  }
  caveats.Add(
      "dependencies-inferred",
      "The profile does not record some waits, so they were inferred from timing. The table "
      "`edges` counts them.",
      inferred);
  return kEdges.Fill(rows);
}

}  // namespace stepscope

#pragma once

#include <deque>
#include <map>
#include <mutex>

#include "import/nsight/database.h"
#include "import/nsight/gpus.h"
#include "import/nsight/ranges.h"
#include "import/nsight/waits.h"

namespace stepscope::nsight {

// A call into CUDA, or work on a GPU.
struct Correlated {
  TimeRange time;
  LabelId label;
  uint32_t correlation;  // Or kNone.
};

struct ThreadRows {
  Column<Range> ranges;  // These and the calls are sorted.
  Column<Correlated> calls;
  Column<Range> crossing;  // Ranges that need not nest, or end on another thread.
};

// Reads the events in an export's tables, on all cores, and groups them by thread and by stream.
class ExportRows {
 public:
  ExportRows(const Database& database, TraceBuilder& builder, const RangeLabels::FindHlo& find_hlo);

  void ReadThreads();
  // A graph's kernels take their ops from the ranges, so this comes second.
  void ReadWork();
  std::string_view String(std::optional<int64_t> id) const {
    return id ? FindOr(strings_, *id, "") : "";
  }

  std::map<int64_t, ThreadRows> threads;
  std::map<Ordinal, std::map<int64_t, Column<Correlated>>> streams;
  RangeLabels labels;
  WaitReader waits;

 private:
  struct GraphNode {
    std::optional<int64_t> original;
    int64_t thread = 0;
    Picos created = 0;
  };
  struct CallPiece;
  struct RangePiece;
  struct WorkPiece;

  void ReadGraphNodes();
  void ReadTransfers();
  LabelId KernelLabel(const DatabaseRow& row);
  const Label* ThunkOfNode(int64_t process, int64_t node_id);

  const Database& database_;
  TraceBuilder& builder_;
  std::deque<std::string> text_;
  HashMap<int64_t, std::string_view> strings_;
  HashMap<uint64_t, GraphNode> graph_nodes_;
  std::vector<std::pair<int64_t, Range>> unclosed_;
  Picos last_end_ = 0;
  std::mutex mutex_;  // Guards `labels`, and the builder's labels while they are read.
};

}  // namespace stepscope::nsight

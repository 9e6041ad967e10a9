#pragma once

#include "analysis/memory/holdings.h"
#include "trace/trace.h"

// The tables that `memory` has for a snapshot. `report` shows the first too.
namespace stepscope {

class SnapshotTables {
 public:
  SnapshotTables();
  static std::vector<const TableSpec*> Specs();

  // Adds the row of each source line at this moment.
  static void AddHolders(const Trace& trace, const DeviceMemory& memory, const Holdings& holdings,
                         Table& table);
  // The tables of what is alive are for this moment.
  void AddDevice(const Trace& trace, const DeviceMemory& memory, size_t change);
  void Add(SnapshotTables more);
  auto Tie() { return std::tie(holders, stacks, kinds, annotations, pins, history); }

  Table holders, stacks, kinds, annotations, pins, history;
};

// The largest point of each of up to 300 stretches of the history.
std::vector<Moment> SampleHistory(const DeviceMemory& memory);

// A table of source lines that can be a part of a host's summary.
struct HoldersTable : Table {
  HoldersTable() : Table(*SnapshotTables::Specs()[0]) {}
};

}  // namespace stepscope

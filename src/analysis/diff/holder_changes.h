#pragma once

#include <map>
#include <string>

#include "table/table.h"
#include "trace/trace.h"

// What each source line holds at the peaks of two memory snapshots.
namespace stepscope {

struct PeakHolders {
  static PeakHolders Of(const Trace& trace);
  // Keeps the device with the larger peak.
  void Add(PeakHolders more);

  double peak = 0;
  // By the file's name and the function, and then by line. Two checkouts may be in other folders.
  std::map<std::pair<std::string, std::string>, std::map<int64_t, double>> bytes;
};

const TableSpec* HolderChangesSpec();
// The lines that grew most come first.
Table HolderChanges(const PeakHolders& before, const PeakHolders& after);
// A sentence that names the lines in that table that grew, or nothing.
std::string NameGrownLines(const Table& changes);

}  // namespace stepscope

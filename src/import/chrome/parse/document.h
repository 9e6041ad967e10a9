#pragma once

#include <vector>

#include "import/chrome/parse/batch.h"
#include "import/chrome/parse/header.h"
#include "import/common/source.h"
#include "io/content.h"

namespace stepscope::chrome {

// Everything in a file, in the order that it was written.
struct Document {
  Header header;
  // By batch. The items' ids index the two dictionaries below.
  std::vector<std::vector<Item>> items;
  std::vector<std::string> args;                     // By batch, if kept, and padded for json.h.
  std::vector<std::vector<Allocation>> allocations;  // By batch.
  size_t item_count = 0;
  Dictionary descriptions;
  Dictionary lanes;
  std::vector<LaneName> lane_names;
  Repairs repairs;
  uint64_t skipped = 0;
  uint64_t event_lists = 0;  // How many times the key traceEvents occurs.
  bool has_times_up_to_zero = false;
  bool has_begins_or_ends = false;
  bool has_event_list = false;
  bool events_cut = false;
  bool trailer_cut = false;
  ContentStream::Ending ending = ContentStream::Ending::kWhole;
};

// How parsing is divided into parallel tasks. The result does not depend on it.
struct Chunking {
  size_t task_bytes = size_t{1} << 20;
  size_t tasks_per_window = 0;  // Zero chooses a number from the machine's cores.
};

Document ReadDocument(const Source& source, Chunking chunking);

}  // namespace stepscope::chrome

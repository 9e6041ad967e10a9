#pragma once

#include <string>
#include <vector>

#include "io/storage.h"
#include "runs/json.h"

namespace stepscope::runs {

// The newest stored format that this release reads. docs/run-format.md describes it.
constexpr int64_t kFormat = 1;

struct Document {
  JsonValue json;       // Null if the file has gone or cannot be read.
  std::string failure;  // Names the file and the cause.
  bool too_new = false;
};

// Reads a run's small JSON files.
std::vector<Document> ReadDocuments(const storage::Entries& files);

// Whether the file is named INDEX.json, as heartbeats and receipts are.
bool IsProcessFile(const storage::Entry& file);

double UnixNow();

}  // namespace stepscope::runs

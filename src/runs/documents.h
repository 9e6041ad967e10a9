#pragma once

#include <string>
#include <vector>

#include "runs/json.h"
#include "runs/store.h"

namespace stepscope::runs {

// The newest stored format that this release reads. docs/run-format.md describes it.
constexpr int64_t kFormat = 1;

struct Document {
  Json json;            // Null if the file has gone or cannot be read.
  std::string failure;  // Names the file and the cause.
  bool too_new = false;
};

// Reads a run's small JSON files.
std::vector<Document> ReadDocuments(const store::Entries& files);

// Whether it is named INDEX.json, like what each process writes.
bool IsProcessFile(const store::Entry& file);

double UnixNow();

}  // namespace stepscope::runs

#pragma once

#include <memory>
#include <string_view>
#include <vector>

#include "import/common/source.h"
#include "trace/trace.h"

namespace stepscope {

// An ending of a format's file names. Suffixes are used to search folders and to name hosts; which
// importer reads a file depends only on its content. A new format usually needs kOwn or kShared.
struct Suffix {
  enum Trait : uint16_t {
    kOwn = 1 << 0,     // Only profiles have it, so such a file counts even if it is damaged.
    kShared = 1 << 1,  // Other files have it too, so the first bytes decide.
    kRaw = 1 << 2,     // Like kOwn, but only uncompressed, and a kExport beside it is preferred.
    kExport = 1 << 3,
    kOriginal = 1 << 4,  // The profiler's own output, which is preferred to a kCopy beside it.
    kCopy = 1 << 5,
    kTimestamped = 1 << 6,      // Each profiling window is a file named WORKER.TIMESTAMP.SUFFIX.
    kCreatedEmpty = 1 << 7,     // A rank that never wrote its profile leaves an empty file.
    kArgumentsInFile = 1 << 8,  // Events' arguments are read from the file, and take no memory.
  };

  std::string_view text;
  int traits;
};

struct Format {
  // Takes the first bytes of the content, after decompression.
  bool (*recognizes)(std::string_view head);
  // Takes a whole uncompressed file, and is quick.
  bool (*looks_whole)(std::string_view content);
  Trace (*import)(const Source&);
  std::vector<Suffix> suffixes;  // One that ends with another must come before it.
  bool is_dump = false;          // It holds a process's state, and no timed work.
};

// The suffixes of all formats that have any of these traits, in the order of the table.
std::vector<Suffix> SuffixesWith(int traits);
bool HasSuffix(std::string_view name, Suffix::Trait trait);

// Uses only the content. Returns null if no importer recognizes it.
const Format* DetectFormat(const std::shared_ptr<const Input>& input);

// Throws Error with a message to put after the file's name.
Trace ImportHost(const Source& source);

}  // namespace stepscope

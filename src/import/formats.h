#pragma once

#include <memory>
#include <string>
#include <string_view>

#include "import/common/source.h"
#include "trace/trace.h"

namespace stepscope {

struct Format {
  // Takes the first bytes of the content, after decompression.
  bool (*recognizes)(std::string_view head);
  // Takes a whole uncompressed file, and is quick.
  bool (*looks_whole)(std::string_view content);
  Trace (*import)(const Source&);
};

// Goes by content alone. Null if no importer knows it.
const Format* DetectFormat(const std::shared_ptr<const Input>& input);

// Throws Error with a message that reads on from the file's name.
Trace ImportHost(const Source& source);

}  // namespace stepscope

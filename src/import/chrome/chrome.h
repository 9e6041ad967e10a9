#pragma once

#include <string_view>

#include "import/chrome/parse/document.h"
#include "import/common/source.h"
#include "trace/trace.h"

// The Chrome trace format, as written by PyTorch's Kineto, by JAX, and by anything else.
namespace stepscope::chrome {

// Takes the first bytes of the content, after decompression.
bool Recognizes(std::string_view head);
// Like Recognizes, but true for any JSON.
bool LooksLikeJson(std::string_view head);
// Whether an uncompressed file seems complete, judged by its last bytes.
bool LooksWhole(std::string_view content);

// JAX's export is handed to import_xspace, as the XSpace that it was made from.
Trace Import(const Source& source, Trace (*import_xspace)(const Source&), Chunking chunking = {});

}  // namespace stepscope::chrome

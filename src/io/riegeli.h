#pragma once

#include "io/content.h"

namespace stepscope {

bool IsRiegeli(std::string_view stored);

// Streams a Riegeli file's records back to back, which merges protobuf messages. The stream ends
// at the first damaged chunk. Reading throws Error for a kind of chunk that no profiler writes.
std::unique_ptr<ContentStream> OpenRiegeli(std::shared_ptr<const Input> input);

}  // namespace stepscope

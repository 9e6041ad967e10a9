#pragma once

#include "io/content.h"

namespace stepscope {

bool IsRiegeli(std::string_view stored);

// A Riegeli file's records, one after another, which for protobuf messages is their merge. It ends
// at the first damaged chunk. Reading throws Error for a kind of chunk that no profiler writes.
std::unique_ptr<ContentStream> OpenRiegeli(std::shared_ptr<const Input> input);

}  // namespace stepscope

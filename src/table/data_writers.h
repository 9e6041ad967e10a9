#pragma once

#include <string>
#include <string_view>

#include "table/table.h"

namespace stepscope {

std::string ToJson(const Result& result);
// RFC 4180 with a header row. Unknown is an empty cell.
std::string ToCsv(const Table& table);

// Quoted and escaped; invalid UTF-8 becomes U+FFFD.
void AppendJsonString(std::string& out, std::string_view text);

}  // namespace stepscope

#pragma once

#include <string>
#include <string_view>

#include "table/table.h"

namespace stepscope {

// With `describe`, the member `specs` gives each table's columns and units.
void WriteJson(const Result& result, const TextSink& write, bool describe = false);
std::string ToJson(const Result& result, bool describe = false);
// RFC 4180 with a header row. An unknown value is an empty cell.
void WriteCsv(const LongTable& table, const TextSink& write);

// Quoted and escaped; invalid UTF-8 becomes U+FFFD.
void AppendJsonString(std::string& out, std::string_view text);

}  // namespace stepscope

#pragma once

#include <string>
#include <vector>

#include "table/table.h"

namespace stepscope {

// With everything escaped that could be read as markup, a link or a mention.
std::string MarkdownText(std::string_view text);
// The columns that a terminal shows, line by line.
std::vector<std::string> ToMarkdown(const Table& table, size_t most_rows);

}  // namespace stepscope

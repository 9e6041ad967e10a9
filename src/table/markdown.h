#pragma once

#include <string>
#include <vector>

#include "table/table.h"

namespace stepscope {

// Escapes everything that could be read as markup, a link or a mention.
std::string MarkdownText(std::string_view text);
// The lines of a Markdown table that has the same columns as the terminal's.
std::vector<std::string> ToMarkdown(const Table& table, size_t most_rows);

}  // namespace stepscope

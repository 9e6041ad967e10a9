#pragma once

#include <optional>
#include <string>
#include <vector>

#include "base/text.h"

namespace stepscope {

// Reads RFC 4180 text that has a header row. The text must outlive it.
class CsvReader {
 public:
  explicit CsvReader(std::string_view text);

  // The index of the first of these names in the header. A missing column reads as empty cells.
  size_t Column(Words names) const;
  bool Next();
  // Valid until the next row.
  std::string_view Text(size_t column) const {
    return column < used_ ? std::string_view(cells_[column]) : "";
  }
  // Accepts "12", "12.0" and "1.2e+01".
  std::optional<int64_t> Integer(size_t column) const;

 private:
  std::string_view rest_;
  std::vector<std::string> header_;
  std::vector<std::string> cells_;
  size_t used_ = 0;
};

}  // namespace stepscope

#pragma once

#include <optional>
#include <string_view>
#include <vector>

#include "base/text.h"

namespace stepscope::nsight {

// Reads the columns of a Parquet table in place, as the companion's job `parquet.read` returns
// them: Arrow's buffers, with no text to parse. It has CsvReader's methods, because older archives
// hold one of their tables as CSV.
class ParquetTable {
 public:
  // The bytes must outlive it. Throws Error if they are malformed.
  explicit ParquetTable(std::string_view bytes);

  // The first of these columns that the table has. An absent column is null in every row.
  size_t Column(Words names) const;
  bool Has(std::string_view name) const { return Column({name}) < columns_.size(); }
  bool Next() { return ++row_ < rows_; }
  // Empty if the cell is null or is not text.
  std::string_view Text(size_t column) const;
  // A floating-point number is rounded, since pandas stores integers that way if any is null.
  std::optional<int64_t> Integer(size_t column) const;

 private:
  struct Buffers {
    std::string_view name;
    std::string_view type;      // "int64", "double", "string" or "large_string".
    std::string_view validity;  // A bit for each row, or empty if no row is null.
    std::string_view values;    // Each row's number, or the offset of its text.
    std::string_view text;
  };

  // Null if the current row has no value of that type in the column.
  const Buffers* Holding(size_t column, std::string_view type) const;

  std::vector<Buffers> columns_;
  size_t rows_ = 0;
  size_t row_ = SIZE_MAX;
};

}  // namespace stepscope::nsight

#include "import/nsight/parquet_table.h"

#include <algorithm>
#include <cmath>
#include <cstring>

#include "base/error.h"

namespace stepscope::nsight {
namespace {

void Require(bool holds) {
  if (!holds) throw Error("holds a Parquet table that the companion misread; reinstall stepscope");
}

template <typename T>
T NumberAt(std::string_view buffer, size_t index) {
  Require(index < buffer.size() / sizeof(T));
  T value{};
  std::memcpy(&value, buffer.data() + index * sizeof(T), sizeof(T));
  return value;
}

// Each buffer follows its size.
std::string_view TakeBuffer(std::string_view& bytes) {
  const auto size = NumberAt<uint64_t>(bytes, 0);
  const std::string_view buffer = bytes.substr(sizeof size, size);
  bytes.remove_prefix(sizeof size + buffer.size());
  return buffer;
}

}  // namespace

ParquetTable::ParquetTable(std::string_view bytes) {
  if (bytes.empty()) return;
  const auto rows = NumberAt<uint64_t>(TakeBuffer(bytes), 0);
  while (!bytes.empty()) {
    const Buffers column{TakeBuffer(bytes), TakeBuffer(bytes), TakeBuffer(bytes), TakeBuffer(bytes),
                         TakeBuffer(bytes)};
    Require(rows <= column.values.size() &&
            (column.validity.empty() || rows <= column.validity.size() * 8));
    columns_.push_back(column);
    rows_ = rows;
  }
}

size_t ParquetTable::Column(Words names) const {
  for (const std::string_view name : names) {
    const auto found = std::ranges::find(columns_, name, &Buffers::name);
    if (found != columns_.end()) return found - columns_.begin();
  }
  return SIZE_MAX;
}

const ParquetTable::Buffers* ParquetTable::Holding(size_t column, std::string_view type) const {
  if (column >= columns_.size() || row_ >= rows_ || columns_[column].type != type) return nullptr;
  const std::string_view validity = columns_[column].validity;
  return validity.empty() || (validity[row_ / 8] >> row_ % 8 & 1) != 0 ? &columns_[column]
                                                                       : nullptr;
}

std::string_view ParquetTable::Text(size_t column) const {
  const auto between = [&](const Buffers& buffers, auto offset) {
    const auto start = NumberAt<decltype(offset)>(buffers.values, row_);
    Require(start <= buffers.text.size());
    return buffers.text.substr(start, NumberAt<decltype(offset)>(buffers.values, row_ + 1) - start);
  };
  if (const Buffers* small = Holding(column, "string")) return between(*small, uint32_t{});
  const Buffers* large = Holding(column, "large_string");
  return large ? between(*large, uint64_t{}) : "";
}

std::optional<int64_t> ParquetTable::Integer(size_t column) const {
  if (const Buffers* exact = Holding(column, "int64"))
    return NumberAt<int64_t>(exact->values, row_);
  const Buffers* buffers = Holding(column, "double");
  const double number = buffers ? NumberAt<double>(buffers->values, row_) : NAN;
  return std::abs(number) < 0x1p62 ? std::optional<int64_t>(std::llround(number)) : std::nullopt;
}

}  // namespace stepscope::nsight

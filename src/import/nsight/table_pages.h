#pragma once

#include <cstdint>
#include <cstring>
#include <functional>
#include <optional>
#include <string_view>
#include <vector>

#include "io/input.h"

// Reads the rows of an SQLite table straight from the file's pages, whose format is described at
// sqlite.org/fileformat2.html. SQLite's own engine takes several times as long for each row.
namespace stepscope::nsight {

[[noreturn]] void FailAsDamaged(std::string_view cause);

// The columns that were asked for, in that order. It is valid until the next row.
class DatabaseRow {
 public:
  // Empty for null. A real number is truncated, and text that is not an integer is zero.
  [[gnu::always_inline]] std::optional<int64_t> Integer(int column) const {
    const Value& value = values_[places_[column]];
    if (value.type - 1 >= kInteger64)
      return value.type == kNull ? std::nullopt : std::optional(OtherInteger(value));
    // This loads the eight bytes that end with the value. A record never starts within eight bytes
    // of the start of its buffer.
    uint64_t word = 0;
    std::memcpy(&word, value.bytes + value.size - sizeof word, sizeof word);
    const size_t unused = 64 - 8 * value.size;
    return static_cast<int64_t>(__builtin_bswap64(word) << unused) >> unused;
  }
  // Empty for null and for a number.
  std::string_view Text(int column) const {
    const Value& value = values_[places_[column]];
    return {value.bytes, value.type >= kFirstBytes ? value.size : 0};
  }

 private:
  friend class TablePages;

  // SQLite's "serial types". Those from 1 to kInteger64 are integers of different sizes.
  static constexpr uint64_t kNull = 0, kInteger64 = 6, kReal = 7, kZero = 8, kOne = 9,
                            kFirstBytes = 12;
  struct Value {
    uint64_t type = kNull;
    const char* bytes = nullptr;
    size_t size = 0;
  };

  static int64_t OtherInteger(const Value& value) {
    return value.type == kZero || value.type == kOne ? static_cast<int64_t>(value.type - kZero)
                                                     : Converted(value);
  }
  static int64_t Converted(const Value& value);

  const Value* values_ = nullptr;
  const int* places_ = nullptr;
};

// Throws Error.
class TablePages {
 public:
  using Visit = std::function<void(const DatabaseRow&)>;
  static constexpr int kAbsent = -2;
  static constexpr int kRowId = -1;

  TablePages() = default;
  // For each wanted column, `places` has its position in a stored row, kAbsent or kRowId.
  TablePages(const Input& input, uint32_t root_page, std::vector<int> places);

  // The rows come in consecutive pieces, which threads may read at once.
  size_t pieces() const { return (leaves_.size() + kLeavesInPiece - 1) / kLeavesInPiece; }
  void ForEachRow(size_t piece, const Visit& visit) const;

 private:
  static constexpr size_t kLeavesInPiece = 512;
  class RowReader;

  // The part of a page that the table may use.
  std::string_view Page(uint32_t number) const;
  void FindLeaves(uint32_t root_page);

  const Input* input_ = nullptr;
  size_t page_bytes_ = 0;
  size_t usable_bytes_ = 0;
  std::vector<int> places_;
  std::vector<uint32_t> leaves_;
  // Rows never share a page, so more than the file holds means that it is damaged.
  mutable size_t overflow_bytes_ = 0;
};

// Whether the file is as long as its header says.
bool HasAllPages(std::string_view file);

}  // namespace stepscope::nsight

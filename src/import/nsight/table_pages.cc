#include "import/nsight/table_pages.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <bit>

#include "base/cancellation.h"
#include "base/error.h"
#include "base/text.h"

namespace stepscope::nsight {
namespace {

// Offsets in the file's header.
constexpr size_t kPageSize = 16, kReservedBytes = 20, kPageCount = 28, kFileHeaderBytes = 100;
// The first byte of a page, and offsets in its header.
constexpr char kInterior = 5, kLeaf = 13;
constexpr size_t kCellCount = 3, kLastChild = 8, kLeafCells = 8, kInteriorCells = 12;

constexpr size_t kCacheLine = 64;

void Require(bool condition) {
  if (!condition) [[unlikely]]
    FailAsDamaged("database disk image is malformed");
}

uint64_t BigEndian(std::string_view bytes, size_t at, size_t size) {
  Require(at + size <= bytes.size());
  uint64_t value = 0;
  for (size_t i = 0; i < size; ++i) value = value << 8 | static_cast<uint8_t>(bytes[at + i]);
  return value;
}

size_t PageBytes(std::string_view file) {
  const size_t stated = BigEndian(file, kPageSize, 2);
  return stated == 1 ? 65536 : stated;
}

[[gnu::always_inline]] inline uint64_t Varint(const char*& at, const char* end) {
  uint64_t value = 0;
  for (int i = 0;; ++i) {
    Require(at < end);
    const auto byte = static_cast<uint8_t>(*at++);
    if (i == 8) return value << 8 | byte;
    value = value << 7 | (byte & 0x7f);
    if (byte < 0x80) [[likely]]
      return value;
  }
}

}  // namespace

void FailAsDamaged(std::string_view cause) {
  throw Error(fmt::format("is a damaged or cut SQLite file ({}); copy or export it again", cause));
}

bool HasAllPages(std::string_view file) {
  return file.size() >= kFileHeaderBytes &&
         file.size() >= PageBytes(file) * BigEndian(file, kPageCount, 4);
}

int64_t DatabaseRow::Converted(const Value& value) {
  const std::string_view bytes(value.bytes, value.size);
  if (value.type != kReal) return ParseNumber<int64_t>(bytes).value_or(0);
  const auto real = std::bit_cast<double>(BigEndian(bytes, 0, 8));
  constexpr double kBeyond = 0x1p63;
  if (real >= kBeyond) return INT64_MAX;
  return real > -kBeyond ? static_cast<int64_t>(real) : INT64_MIN;
}

TablePages::TablePages(const Input& input, uint32_t root_page, std::vector<int> places)
    : input_(&input), page_bytes_(PageBytes(input.bytes())), places_(std::move(places)) {
  constexpr size_t kSmallestPage = 512;
  Require(page_bytes_ >= kSmallestPage);
  usable_bytes_ = page_bytes_ - BigEndian(input.bytes(), kReservedBytes, 1);
  FindLeaves(root_page);
}

std::string_view TablePages::Page(uint32_t number) const {
  // The first page holds the schema.
  Require(number > 1 && number * page_bytes_ <= input_->bytes().size());
  return input_->bytes().substr((number - 1) * page_bytes_, usable_bytes_);
}

// All leaves of the tree are at one depth, so they can be listed without being touched.
void TablePages::FindLeaves(uint32_t root_page) {
  std::vector<bool> seen(input_->bytes().size() / page_bytes_ + 1);
  for (leaves_ = {root_page}; Page(leaves_[0])[0] != kLeaf;) {
    for (const uint32_t number : std::exchange(leaves_, {})) {
      const std::string_view page = Page(number);
      if (page[0] != kInterior) FailAsDamaged("a table is not stored as nsys stores it");
      for (size_t cell = 0, cells = BigEndian(page, kCellCount, 2); cell <= cells; ++cell) {
        const size_t at =
            cell == cells ? kLastChild : BigEndian(page, kInteriorCells + 2 * cell, 2);
        const auto child = static_cast<uint32_t>(BigEndian(page, at, 4));
        Require(child < seen.size() && !seen[child]);
        seen[child] = true;
        leaves_.push_back(child);
      }
    }
  }
}

class TablePages::RowReader {
 public:
  explicit RowReader(const TablePages& table)
      : table_(table),
        wanted_(std::max(0, std::ranges::max(table.places_) + 1)),
        values_(wanted_ - kAbsent),
        columns_(values_.data() - kAbsent) {
    row_.values_ = columns_;
    row_.places_ = table.places_.data();
    columns_[kRowId] = {DatabaseRow::kInteger64, reinterpret_cast<const char*>(&row_id_),
                        sizeof row_id_};
  }

  // Takes the page from the start of a cell on.
  const DatabaseRow& Read(const char* at, const char* page_end) {
    const uint64_t size = Varint(at, page_end);
    row_id_ = __builtin_bswap64(Varint(at, page_end));
    constexpr size_t kLeastLeftFree = 35;
    if (size > table_.usable_bytes_ - kLeastLeftFree) [[unlikely]] {
      Decode(Gather({at, page_end}, size));
    } else {
      Require(size <= static_cast<size_t>(page_end - at));
      Decode({at, size});
    }
    return row_;
  }

 private:
  // A record is the size of its header, a type for each column, and then the values.
  void Decode(std::string_view record) {
    static constexpr std::array<uint8_t, DatabaseRow::kFirstBytes> kSizes{0, 1, 2, 3, 4, 6, 8, 8};
    const char* type_at = record.data();
    size_t used = Varint(type_at, record.end());
    Require(used <= record.size());
    const char* const header_end = record.data() + used;
    DatabaseRow::Value* value = columns_;
    DatabaseRow::Value* const last = columns_ + wanted_;
    for (; value != last && type_at < header_end; ++value) {
      const uint64_t type = static_cast<uint8_t>(*type_at) < 0x80 ? static_cast<uint8_t>(*type_at++)
                                                                  : Varint(type_at, header_end);
      const size_t size = type < kSizes.size() ? kSizes[type] : (type - kSizes.size()) / 2;
      Require(size <= record.size() - used);
      *value = {type, record.data() + used, size};
      used += size;
    }
    // A row that was written before a column was added lacks that column.
    for (; value != last; ++value) *value = {};
  }

  // A long record starts in its cell, and goes on in a chain of overflow pages.
  std::string_view Gather(std::string_view cell, uint64_t size) {
    const size_t usable = table_.usable_bytes_;
    const size_t file_bytes = table_.input_->bytes().size();
    Require(size <= file_bytes && (std::atomic_ref(table_.overflow_bytes_) += size) <= file_bytes);
    const size_t least = (usable - 12) * 32 / 255 - 23;
    size_t local = least + (size - least) % (usable - 4);
    if (local > usable - 35) local = least;
    constexpr size_t kLead = 8;  // See DatabaseRow::Integer.
    gathered_.assign(kLead, '\0');
    gathered_ += cell.substr(0, local);
    for (uint64_t next = BigEndian(cell, local, 4); gathered_.size() < kLead + size;) {
      const std::string_view page = table_.Page(static_cast<uint32_t>(next));
      next = BigEndian(page, 0, 4);
      gathered_ += page.substr(4);
    }
    return std::string_view(gathered_).substr(kLead, size);
  }

  const TablePages& table_;
  const int wanted_;  // The stored columns up to the last one that was asked for.
  std::vector<DatabaseRow::Value> values_;
  DatabaseRow::Value* const columns_;  // Indexed by place, which may be negative.
  uint64_t row_id_ = 0;                // Big-endian, like the others.
  std::string gathered_;
  DatabaseRow row_;
};

void TablePages::ForEachRow(size_t piece, const Visit& visit) const {
  ThrowIfCancelled();
  const auto first = leaves_.begin() + piece * kLeavesInPiece;
  const auto end = leaves_.begin() + std::min(leaves_.size(), (piece + 1) * kLeavesInPiece);
  RowReader reader(*this);
  for (auto leaf = first; leaf != end; ++leaf) {
    const std::string_view page = Page(*leaf);
    Require(page[0] == kLeaf);
    // Cells run backwards through a page, and the processor does not foresee the jump to the next.
    const std::string_view next = leaf + 1 == end ? "" : Page(leaf[1]);
    for (size_t at = 0; at < next.size(); at += kCacheLine) __builtin_prefetch(&next[at]);
    for (size_t cell = 0, cells = BigEndian(page, kCellCount, 2); cell < cells; ++cell) {
      const size_t at = BigEndian(page, kLeafCells + 2 * cell, 2);
      Require(at < page.size());
      visit(reader.Read(page.data() + at, page.end()));
    }
  }
  const auto [lowest, highest] = std::minmax_element(first, end);
  input_->Release({Page(*lowest).data(), Page(*highest).data() + page_bytes_});
}

}  // namespace stepscope::nsight

#include "base/csv.h"

#include <algorithm>
#include <cmath>

namespace stepscope {

CsvReader::CsvReader(std::string_view text) : rest_(text) {
  ConsumePrefix(rest_, "\xef\xbb\xbf");
  if (Next()) header_ = cells_;
}

size_t CsvReader::Column(Words names) const {
  for (const std::string_view name : names) {
    const auto found = std::find(header_.begin(), header_.end(), name);
    if (found != header_.end()) return found - header_.begin();
  }
  return SIZE_MAX;
}

bool CsvReader::Next() {
  used_ = 0;
  if (rest_.empty()) return false;
  do {
    if (used_ == cells_.size()) cells_.emplace_back();
    std::string& cell = cells_[used_++];
    cell.clear();
    while (ConsumePrefix(rest_, "\"")) {
      const std::string_view quoted = rest_.substr(0, rest_.find('"'));
      cell += quoted;
      rest_.remove_prefix(std::min(rest_.size(), quoted.size() + 1));
      if (rest_.starts_with('"')) cell += '"';
    }
    size_t end = 0;
    while (end < rest_.size() && rest_[end] != ',' && rest_[end] != '\n' && rest_[end] != '\r')
      ++end;
    cell += rest_.substr(0, end);
    rest_.remove_prefix(end);
  } while (ConsumePrefix(rest_, ","));
  ConsumePrefix(rest_, "\r");
  ConsumePrefix(rest_, "\n");
  return true;
}

std::optional<int64_t> CsvReader::Integer(size_t column) const {
  if (const std::optional<int64_t> exact = ParseNumber<int64_t>(Text(column))) return exact;
  const double number = ParseNumber<double>(Text(column)).value_or(NAN);
  return std::abs(number) < 0x1p62 ? std::optional<int64_t>(std::llround(number)) : std::nullopt;
}

}  // namespace stepscope

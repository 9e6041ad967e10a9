#pragma once

#include <boost/pfr/core.hpp>
#include <concepts>
#include <utility>

#include "table/table.h"

namespace stepscope {

// Adds `more` to `sum`. A type with an Add method decides how. Otherwise numbers are summed, lists
// and tables are appended, maps add up by key, and plain structs add up member by member.
template <typename T>
void AddUp(T& sum, T more) {  // NOLINT(performance-unnecessary-value-param): most types move it.
  if constexpr (requires { sum.Add(std::move(more)); }) {
    sum.Add(std::move(more));
  } else if constexpr (std::is_arithmetic_v<T> && !std::same_as<T, bool>) {
    sum += more;
  } else if constexpr (std::derived_from<T, Table>) {
    if (sum.rows() + sum.rows_left_out() == 0) return std::swap(sum, more);
    for (size_t row = 0; row < more.rows(); ++row)
      sum.AddRow([&](size_t column) { return more.At(row, column); });
    sum.NoteLeftOut(more.rows_left_out());
  } else if constexpr (requires { typename T::mapped_type; }) {
    for (auto& [key, value] : more) AddUp(sum[key], std::move(value));
  } else if constexpr (requires { sum.emplace_back(std::move(more[0])); }) {
    for (auto& item : more) sum.push_back(std::move(item));
  } else {
    static_assert(std::is_aggregate_v<T>, "A struct that holds text or flags needs an Add method.");
    [&]<size_t... kIndex>(std::index_sequence<kIndex...>) {
      (AddUp(boost::pfr::get<kIndex>(sum), std::move(boost::pfr::get<kIndex>(more))), ...);
    }(std::make_index_sequence<boost::pfr::tuple_size_v<T>>());
  }
}

}  // namespace stepscope

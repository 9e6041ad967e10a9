#pragma once

#include <algorithm>
#include <functional>
#include <map>
#include <string_view>

#include "table/schema.h"

// What analyses share to make their rows and tables.
namespace stepscope {

constexpr std::string_view kHostMeaning =
    "The host: its rank if the profile records one, or else its file's name without the suffix.";

// A table whose rows are the lines of a text.
inline Schema<std::string> DocumentSchema(std::string_view name, std::string_view meaning) {
  const auto text = [](const std::string& line) { return std::string_view(line); };
  return Schema<std::string>(name, meaning, {{"line", Unit::kText, text, "One line."}}).Document();
}

// The result of a function or member pointer for each item, in order.
template <typename Items, typename Function>
auto Collect(const Items& items, Function function) {
  std::vector<std::decay_t<decltype(std::invoke(function, *items.begin()))>> results;
  results.reserve(items.size());
  for (const auto& item : items) results.push_back(std::invoke(function, item));
  return results;
}

template <typename Map>
auto ValuesOf(const Map& map) {
  return Collect(map, &Map::value_type::second);
}

// A map's entry as a row, whose columns can be pointers to the members of its value.
template <typename Key, typename Total>
struct Keyed : Total {
  Key key;
};

template <typename Key, typename Total>
std::vector<Keyed<Key, Total>> KeyedRows(const std::map<Key, Total>& totals) {
  std::vector<Keyed<Key, Total>> rows;
  rows.reserve(totals.size());
  for (const auto& [key, total] : totals) rows.push_back({total, key});
  return rows;
}

// Rows with equal keys keep their order. The key is a function or a member pointer.
template <typename Rows, typename Key>
void SortLargestFirst(Rows& rows, Key key) {
  std::stable_sort(rows.begin(), rows.end(), [&](const auto& a, const auto& b) {
    return std::invoke(key, a) > std::invoke(key, b);
  });
}

// The first key with the largest value, or an empty key if the map is empty.
template <typename Map>
typename Map::key_type KeyOfLargest(const Map& map) {
  const auto largest = std::ranges::max_element(map, {}, &Map::value_type::second);
  return largest == map.end() ? typename Map::key_type() : largest->first;
}

}  // namespace stepscope

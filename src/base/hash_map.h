#pragma once

#include <tsl/robin_map.h>
#include <tsl/robin_set.h>

#include <cstdint>
#include <string>
#include <string_view>

namespace stepscope {

// Ids in profiles often differ only in their high bits, which a plain hash would not spread.
constexpr uint64_t Mix(uint64_t value) {
  value = (value ^ (value >> 32)) * 0xd6e8feb86659fd93;
  value = (value ^ (value >> 32)) * 0xd6e8feb86659fd93;
  return value ^ (value >> 32);
}

struct Hash {
  using is_transparent = void;
  size_t operator()(uint64_t value) const { return Mix(value); }
  size_t operator()(std::string_view text) const { return std::hash<std::string_view>()(text); }
};

template <typename... Parts>
uint64_t HashOf(const Parts&... parts) {
  uint64_t hash = 0;
  ((hash = Mix(hash * 31 + Hash()(parts))), ...);
  return hash;
}

// Inserting invalidates references. String keys can be looked up by string_view.
template <typename Key, typename Value, typename Hasher = Hash>
using HashMap = tsl::robin_map<Key, Value, Hasher, std::equal_to<>>;
template <typename Key>
using HashSet = tsl::robin_set<Key, Hash, std::equal_to<>>;

template <typename Map, typename Key>
const typename Map::mapped_type* Find(const Map& map, const Key& key) {
  const auto found = map.find(key);
  return found == map.end() ? nullptr : &found->second;
}

template <typename Map, typename Key>
typename Map::mapped_type FindOr(const Map& map, const Key& key,
                                 const typename Map::mapped_type& fallback) {
  const auto* found = Find(map, key);
  return found ? *found : fallback;
}

}  // namespace stepscope

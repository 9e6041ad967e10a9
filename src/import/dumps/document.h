#pragma once

#include <deque>
#include <functional>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "base/column.h"
#include "base/hash_map.h"

namespace stepscope::dumps {

// A reference to a value of a Document. Equal strings have equal references.
struct Ref {
  enum Type : uint8_t { kNull, kSmall, kInteger, kString, kList, kDict };
  static constexpr uint32_t kMostOfAType = 1 << 29;

  uint32_t bits;

  static Ref Of(Type type, size_t index) { return {static_cast<uint32_t>(index << 3 | type)}; }
  Type type() const { return static_cast<Type>(bits & 7); }
  uint32_t index() const { return bits >> 3; }
  bool operator==(const Ref&) const = default;
};

// Plain data from a pickle or from JSON: null, numbers, text, lists and dictionaries. A tuple is a
// list, a flag is 0 or 1, and a fraction is rounded. Values may be shared, and may form cycles.
class Document {
 public:
  Ref root{};

  Ref AddInteger(int64_t value);
  Ref AddString(std::string_view text);
  Ref AddContainer(Ref::Type type);
  // A dictionary takes keys and values in turn.
  void Extend(Ref container, std::span<const Ref> items);
  // Allows reading in proportion to this many bytes of input. Reading throws Error beyond that,
  // because a small file can share its values so as to describe a huge tree.
  void AllowReading(size_t bytes) { budget_ = 4 * bytes + 1024; }

  // These give nothing for a value of another type. Text that spells an integer is one.
  std::optional<int64_t> Integer(Ref value) const;
  std::string_view Text(Ref value) const;
  std::span<const Ref> Items(Ref list) const;
  std::vector<std::pair<Ref, Ref>> Members(Ref dict) const;
  // Equal for lists that hold the same references, unless they are long.
  uint64_t IdentityOf(Ref list) const;

  // Null if no string has this text.
  Ref Key(std::string_view text) const;
  // For a dictionary with a few dozen keys at most.
  Ref At(Ref dict, Ref key) const;
  Ref At(Ref dict, std::string_view key) const { return At(dict, Key(key)); }

 private:
  // A list's items, or a dictionary's values, are `size` references in the pool from `first`.
  // A container that was extended twice has its items in grown_[first] instead.
  struct Container {
    uint32_t first;
    uint32_t size;
    uint32_t keys;
  };
  static constexpr uint32_t kGrown = UINT32_MAX;

  uint32_t Store(std::span<const Ref> items);
  // Most lists are stacks, and most dictionaries have the same keys, so equal runs are stored once.
  uint32_t StoreOnce(std::span<const Ref> items);
  void Charge(size_t items) const;

  Column<Ref> pool_;
  Column<int64_t> integers_;
  Column<Container> containers_;
  std::vector<std::vector<Ref>> grown_;  // For a dictionary, keys and values in turn.
  std::deque<std::string> strings_;
  HashMap<std::string_view, uint32_t> string_ids_;
  HashMap<uint64_t, std::pair<uint32_t, uint32_t>> runs_;
  std::vector<Ref> scratch_;
  mutable size_t budget_ = 0;
};

// Both throw Error. `passed` is called now and then with the bytes that are no longer needed.
Document ReadPickle(std::string_view bytes, const std::function<void(std::string_view)>& passed);
Document ReadJson(std::string_view text);

}  // namespace stepscope::dumps

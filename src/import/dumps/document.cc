#include "import/dumps/document.h"

#include <algorithm>

#include "base/error.h"
#include "base/text.h"

namespace stepscope::dumps {
namespace {

constexpr size_t kMostKeysSearched = 64;
constexpr size_t kLongestText = 1 << 20;
constexpr size_t kMostRunsRemembered = 1 << 20;

Ref Checked(Ref::Type type, size_t index) {
  if (index >= Ref::kMostOfAType)
    throw Error("holds over 536 million objects; record fewer entries");
  return Ref::Of(type, index);
}

}  // namespace

Ref Document::AddInteger(int64_t value) {
  if (value >= 0 && value < Ref::kMostOfAType) return Ref::Of(Ref::kSmall, value);
  integers_.Append(value);
  return Checked(Ref::kInteger, integers_.size() - 1);
}

Ref Document::AddString(std::string_view text) {
  text = text.substr(0, kLongestText);
  if (const uint32_t* known = Find(string_ids_, text)) return Ref::Of(Ref::kString, *known);
  const Ref added = Checked(Ref::kString, strings_.size());
  string_ids_[strings_.emplace_back(text)] = added.index();
  return added;
}

Ref Document::AddContainer(Ref::Type type) {
  containers_.Append({0, 0, 0});
  return Checked(type, containers_.size() - 1);
}

uint32_t Document::Store(std::span<const Ref> items) {
  if (pool_.size() + items.size() >= kGrown)
    throw Error("holds over 4 billion values; record fewer entries");
  pool_.Append(items);
  return static_cast<uint32_t>(pool_.size() - items.size());
}

uint32_t Document::StoreOnce(std::span<const Ref> items) {
  const uint64_t hash = Hash()({reinterpret_cast<const char*>(items.data()), items.size_bytes()});
  if (const auto* run = Find(runs_, hash)) {
    if (std::ranges::equal(items, std::span(&pool_[run->first], run->second))) return run->first;
  }
  const uint32_t first = Store(items);
  if (runs_.size() < kMostRunsRemembered) runs_[hash] = {first, items.size()};
  return first;
}

void Document::Extend(Ref container, std::span<const Ref> items) {
  if (items.empty()) return;
  Container& held = containers_[container.index()];
  const bool is_dict = container.type() == Ref::kDict;
  if (held.size == 0 && !is_dict) {
    held = {StoreOnce(items), static_cast<uint32_t>(items.size())};
  } else if (held.size == 0) {
    const size_t count = items.size() / 2;
    scratch_.resize(2 * count);
    for (size_t i = 0; i < count; ++i) {
      scratch_[i] = items[2 * i];
      scratch_[count + i] = items[2 * i + 1];
    }
    const std::span<const Ref> both = scratch_;
    held = {Store(both.last(count)), static_cast<uint32_t>(count), StoreOnce(both.first(count))};
  } else {
    if (held.size != kGrown) {
      std::vector<Ref>& moved = grown_.emplace_back();
      for (uint32_t i = 0; i < held.size; ++i) {
        if (is_dict) moved.push_back(pool_[held.keys + i]);
        moved.push_back(pool_[held.first + i]);
      }
      held = {static_cast<uint32_t>(grown_.size() - 1), kGrown};
    }
    grown_[held.first].insert(grown_[held.first].end(), items.begin(), items.end());
  }
}

void Document::Charge(size_t items) const {
  if (items > budget_)
    throw Error("refers to the same objects over and over, as no dump of PyTorch's does");
  budget_ -= items;
}

std::optional<int64_t> Document::Integer(Ref value) const {
  if (value.type() == Ref::kSmall) return value.index();
  if (value.type() == Ref::kInteger) return integers_[value.index()];
  return ParseNumber<int64_t>(Text(value).substr(0, 24));
}

std::string_view Document::Text(Ref value) const {
  return value.type() == Ref::kString ? strings_[value.index()] : std::string_view();
}

std::span<const Ref> Document::Items(Ref list) const {
  if (list.type() != Ref::kList) return {};
  const Container& held = containers_[list.index()];
  const std::span<const Ref> items = held.size == kGrown
                                         ? std::span<const Ref>(grown_[held.first])
                                         : std::span(pool_.begin() + held.first, held.size);
  Charge(items.size());
  return items;
}

uint64_t Document::IdentityOf(Ref list) const {
  if (list.type() != Ref::kList) return 0;
  const Container& held = containers_[list.index()];
  return uint64_t{held.first} << 32 | held.size;
}

std::vector<std::pair<Ref, Ref>> Document::Members(Ref dict) const {
  std::vector<std::pair<Ref, Ref>> members;
  if (dict.type() != Ref::kDict) return members;
  const Container& held = containers_[dict.index()];
  const bool is_grown = held.size == kGrown;
  const size_t count = is_grown ? grown_[held.first].size() / 2 : held.size;
  Charge(count);
  for (size_t i = 0; i < count; ++i) {
    members.emplace_back(is_grown ? grown_[held.first][2 * i] : pool_[held.keys + i],
                         is_grown ? grown_[held.first][2 * i + 1] : pool_[held.first + i]);
  }
  return members;
}

Ref Document::Key(std::string_view text) const {
  const uint32_t* id = Find(string_ids_, text);
  return id == nullptr ? Ref{} : Ref::Of(Ref::kString, *id);
}

Ref Document::At(Ref dict, Ref key) const {
  if (dict.type() != Ref::kDict || key == Ref{}) return {};
  const Container& held = containers_[dict.index()];
  if (held.size == kGrown) {
    const std::vector<Ref>& items = grown_[held.first];
    for (size_t i = 0; i + 1 < std::min(items.size(), 2 * kMostKeysSearched); i += 2) {
      if (items[i] == key) return items[i + 1];
    }
    return {};
  }
  for (size_t i = 0; i < std::min<size_t>(held.size, kMostKeysSearched); ++i) {
    if (pool_[held.keys + i] == key) return pool_[held.first + i];
  }
  return {};
}

}  // namespace stepscope::dumps

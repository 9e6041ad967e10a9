// Each quick way, against the plain one.

#include <gtest/gtest.h>

#include <map>
#include <random>
#include <set>

#include "base/codec.h"
#include "base/error.h"
#include "base/search.h"
#include "base/sort.h"
#include "import/xplane/event_fields.h"

namespace stepscope {
namespace {

TEST(SortNearlySorted, IsAStableSort) {
  std::mt19937 random(1);
  for (int round = 0; round < 300; ++round) {
    const uint32_t disorder = 1 + (1U << random() % 12);
    const uint32_t run = 1 + random() % 400;
    std::vector<std::pair<uint32_t, uint32_t>> items(random() % 600);
    for (uint32_t i = 0; i < items.size(); ++i) items[i] = {i % run + random() % disorder, i};
    auto expected = items;
    std::sort(expected.begin(), expected.end());
    SortNearlySorted(items.begin(), items.end(), [](auto a, auto b) { return a.first < b.first; });
    ASSERT_EQ(items, expected);
  }
}

TEST(PartitionPointNear, FindsThePointFromAnyGuess) {
  const std::vector<int> items(70);
  for (auto point = items.begin(); point != items.end(); ++point) {
    const auto is_before = [&](const int& item) { return &item < &*point; };
    for (ptrdiff_t guess = 0; guess <= 70; ++guess)
      ASSERT_EQ(PartitionPointNear(items.begin(), items.end(), items.begin() + guess, is_before),
                point);
  }
}

std::string Varint(uint64_t value) {
  std::string bytes;
  for (; value >= 0x80; value >>= 7) bytes += static_cast<char>(value | 0x80);
  return bytes + static_cast<char>(value);
}

TEST(EventFields, TheUsualLayoutReadsTheSameOrIsLeftToTheReader) {
  using namespace xplane;
  std::mt19937_64 random(2);
  StatNames names;
  names.Add(1, "run_id");
  const auto number = [&] { return Varint(random() >> random() % 64); };
  for (int round = 0; round < 50'000; ++round) {
    const std::array<std::string, 3> values{' ' + number(), "*\3abc",
                                            "\x11"
                                            "12345678"};
    const std::string stat = "\x08\x01" + values[random() % 3];
    std::string bytes = '\x08' + number() + '\x10' + number() + '\x18' + number();
    bytes += '"' + Varint(stat.size()) + stat;
    const bool whole = round % 2 == 0;
    if (!whole) bytes[random() % bytes.size()] = static_cast<char>(random());
    const size_t size = whole || round % 3 > 0 ? bytes.size() : random() % bytes.size();
    bytes.resize(size + EventFields::kSlack, static_cast<char>(random()));
    Stats quick_stats(names);
    EventFields quick;
    const bool read = quick.ReadUsual({bytes.data(), size}, quick_stats);
    ASSERT_TRUE(read || !whole);
    if (!read) continue;
    Stats stats(names);
    const EventFields plain = EventFields::Read({bytes.data(), size}, stats);
    ASSERT_EQ(std::tie(quick.metadata_id, quick.offset, quick.duration),
              std::tie(plain.metadata_id, plain.offset, plain.duration));
    ASSERT_EQ(quick_stats.Integer(Key::kRunId), stats.Integer(Key::kRunId));
    ASSERT_EQ(quick_stats.Text(Key::kRunId), stats.Text(Key::kRunId));
  }
}

struct Mixed {
  std::string_view first;
  std::string_view again;
  std::map<std::pair<std::string, int>, std::optional<double>> map;
  std::vector<bool> flags;
  std::vector<std::set<int>> sets;
  std::array<int, 2> pair;
  bool operator==(const Mixed&) const = default;
};

TEST(Codec, KeepsValuesAndSharedTextAndNoticesAnEarlyEnd) {
  const std::string_view text = "shared";
  const Mixed given{text,          text,         {{{"a", 1}, 2.5}, {{"", 0}, {}}},
                    {true, false}, {{1, 2}, {}}, {3, 4}};
  const std::string bytes = Encode(given);
  Mixed taken;
  Decoder whole(bytes);
  whole(taken);
  EXPECT_EQ(taken, given);
  EXPECT_EQ(taken.first.data(), taken.again.data());
  for (size_t size = 0; size < bytes.size(); ++size) {
    Decoder cut(std::string_view(bytes).substr(0, size));
    EXPECT_THROW(cut(taken), Error);
  }
}

}  // namespace
}  // namespace stepscope

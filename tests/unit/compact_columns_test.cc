// Each compact form, against a plain vector.

#include "trace/compact_columns.h"

#include <gtest/gtest.h>

#include <random>

#include "base/codec.h"
#include "base/parallel.h"
#include "import/xplane/device_times.h"

namespace stepscope {
namespace {

// Of any size up to the limit, with many at the edges of powers of two.
Picos AnyTime(std::mt19937_64& random) {
  const Picos power = Picos{1} << random() % 60;
  return random() % 2 == 0 ? static_cast<Picos>(random() % power)
                           : power - static_cast<Picos>(random() % 2);
}

template <typename Compact, typename T>
void ExpectSame(const Compact& compact, const std::vector<T>& plain) {
  const std::string bytes = Encode(compact);
  Compact decoded;
  Decoder in(bytes);
  in(decoded);
  for (size_t i = 0; i < plain.size(); ++i) {
    ASSERT_EQ(compact[i], plain[i]) << i;
    ASSERT_EQ(decoded[i], plain[i]) << i;
  }
}

TEST(Durations, HoldAnyValueThroughGrowthAndChanges) {
  std::mt19937_64 random(1);
  Durations durations;
  std::vector<Picos> plain;
  for (const size_t size : {10, 1000, 600'000}) {
    const size_t first = plain.size();
    while (plain.size() < size) plain.push_back(AnyTime(random));
    durations.Grow(size);
    ParallelFor(4, [&](size_t part) {
      Durations::Writer writer(durations);
      for (size_t i = first + part; i < size; i += 4)
        part % 2 == 0 ? writer.Set(i, plain[i]) : durations.Set(i, plain[i]);
      writer.Flush();
    });
  }
  for (size_t i = 0; i < plain.size(); i += 7) durations.Set(i, plain[i] = AnyTime(random));
  ExpectSame(durations, plain);
}

TEST(Links, StartAsNoneAndKeepTheLowest) {
  Links links;
  std::vector<uint32_t> plain;
  for (const size_t size : {10, 1000, 600'000}) {
    links.Grow(size);
    plain.resize(size, kNone);
    for (const uint32_t id : {7, 0, 3}) links.SetIfLower(size - 1, id);
    for (const uint32_t id : {7, 9, 3, 5}) links.SetIfLower(size - 2, id);
    std::tie(plain[size - 1], plain[size - 2]) = std::pair(0, 3);
  }
  ExpectSame(links, plain);
}

TEST(CodedIds, HoldAnyIdThroughGrowthAndChanges) {
  std::mt19937_64 random(2);
  SmallIds ids;
  BackLinks links;
  std::vector<uint32_t> plain_ids;
  std::vector<uint32_t> plain_links;
  // The first size has no large number, so the second column comes into use after a growth.
  for (const uint32_t size : {10, 1000, 600'000, 1'500'000}) {
    const size_t first = plain_ids.size();
    ids.Grow(size);
    links.Grow(size);
    for (uint32_t i = first; i < size; ++i) {
      const uint32_t number = size == 10 ? i / 2 : AnyTime(random) % (size * 100);
      plain_ids.push_back(number - 1);
      plain_links.push_back(number == 0 || number > i ? kNone : i - number);
    }
    ParallelFor(4, [&](size_t part) {
      for (size_t i = first + part; i < size; i += 4) {
        ids.Set(i, plain_ids[i]);
        if (plain_links[i] != kNone) links.Set(i, plain_links[i]);
      }
    });
    ExpectSame(ids, plain_ids);
    ExpectSame(links, plain_links);
  }
  for (size_t i = 0; i < plain_ids.size(); i += 3) ids.Set(i, plain_ids[i] = plain_ids[i / 2]);
  ExpectSame(ids, plain_ids);
}

TEST(SparseLinks, KeepTheLowestLinkOfEachExpectedElement) {
  std::mt19937_64 random(3);
  for (const size_t one_in : {1, 2, 50, 100'000}) {
    std::vector<uint32_t> plain(10'001, kNone);
    std::vector<size_t> expected;
    for (size_t i = 0; i < plain.size(); ++i) {
      if (random() % one_in == 0) expected.push_back(i);
    }
    SparseLinks links;
    links.Grow(plain.size());
    ParallelForEach(2 * expected.size(), [&](size_t i) { links.Expect(expected[i / 2]); });
    links.MakeRoom();
    for (const size_t index : expected) {
      for (size_t left = random() % 3; left > 0; --left) {
        const uint32_t id = random() % 1000;
        links.SetIfLower(index, id);
        plain[index] = std::min(plain[index], id);
      }
    }
    ExpectSame(links, plain);
  }
}

TEST(SparseLinks, RefuseALinkThatWouldTakeTheRoomOfAnother) {
  SparseLinks links;
  links.Grow(10);
  links.Expect(5);
  links.MakeRoom();
  EXPECT_THROW(links.SetIfLower(4, 1), std::logic_error);
  EXPECT_EQ(links[5], kNone);
}

TEST(IdList, HoldsIdsWhetherOrNotTheyAreConsecutive) {
  for (const uint32_t gap_at : {0, 1, 50, 99, 100}) {
    IdList list;
    std::vector<uint32_t> plain;
    for (uint32_t i = 0; i < 100; ++i)
      list.Append(plain.emplace_back(5 + i + (i >= gap_at ? 3 : 0)));
    ExpectSame(list, plain);
    for (uint32_t bound = 0; bound < 110; ++bound) {
      const auto below = [&](uint32_t id) { return id < bound; };
      ASSERT_EQ(list.PartitionPoint(0, 100, below),
                static_cast<size_t>(std::ranges::count_if(plain, below)));
    }
  }
}

TEST(IdRuns, HoldIdsThatAreSetInAnyOrder) {
  std::mt19937 random(2);
  for (int round = 0; round < 200; ++round) {
    std::vector<uint32_t> plain(1 + random() % 500, kNone);
    IdRuns runs(plain.size());
    for (int pass = 0; pass < 4; ++pass) {
      const size_t length = 1 + random() % 200;
      for (size_t i = random() % plain.size(); i < plain.size(); i += random() % 50 == 0 ? 9 : 1)
        runs.Set(i, plain[i] = i / length * (pass == 2 ? 50'000 : 1));
    }
    // An id that was overwritten may no longer be valid, so it must not be passed on.
    runs.ChangeAll([&](uint32_t id) {
      EXPECT_GT(std::ranges::count(plain, id), 0);
      return id + 2;
    });
    for (uint32_t& id : plain) id += 2;
    ExpectSame(runs, plain);
  }
}

TEST(IdRuns, TakeLittleRoomForLongRuns) {
  constexpr size_t kSize = 100'000;
  IdRuns runs(kSize);
  for (size_t i = 0; i < kSize; ++i) runs.Set(i, i / 1000);
  EXPECT_LT(Encode(runs).size(), kSize / 2);
}

TEST(DeviceTimes, GiveBackEveryTimeExactly) {
  using xplane::DeviceTimes;
  std::mt19937_64 random(3);
  constexpr size_t kStretch = 40 * DeviceTimes::kBlock;
  std::vector<TimeRange> ordinary;
  std::vector<TimeRange> device;
  for (Picos offset = 0; ordinary.size() < 3 * kStretch - 5;) {
    if (random() % 100 == 0) offset = AnyTime(random) / 4 - kTimeLimit / 16;
    const auto jitter = [&] {
      return (Picos{1} << random() % 17) * (static_cast<Picos>(random() % 3) - 1);
    };
    const Picos start = AnyTime(random) / 4;
    ordinary.push_back({start, start + AnyTime(random)});
    const Picos moved = start + offset + jitter();
    device.push_back({moved, moved + std::max<Picos>(0, ordinary.back().duration() + jitter())});
    if (random() % 10 == 0) device.back() = TimeRange::Nothing();
  }
  DeviceTimes times(ordinary.size());
  ParallelFor(3, [&](size_t part) {
    const size_t end = std::min(ordinary.size(), (part + 1) * kStretch);
    DeviceTimes::Writer writer(times, end);
    for (size_t i = part * kStretch; i < end; ++i) {
      if (device[i].exists()) writer.Set(i, ordinary[i], device[i]);
    }
  });
  for (size_t i = 0; i < ordinary.size(); ++i) ASSERT_EQ(times.Of(i, ordinary[i]), device[i]) << i;
}

}  // namespace
}  // namespace stepscope

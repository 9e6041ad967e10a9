#include <sys/wait.h>
#include <unistd.h>

#include <numeric>
#include <random>
#include <semaphore>
#include <thread>

#include "base/caveats.h"
#include "base/column.h"
#include "base/error.h"
#include "base/intervals.h"
#include "base/memo.h"
#include "base/parallel.h"
#include "base/statistics.h"
#include "base/text.h"
#include "base/wire.h"
#include "property.h"

namespace stepscope {
namespace {

TEST(IntervalSet, CoversWhatCountingInstantsCovers) {
  ExpectProperty([] {
    constexpr int kLength = 60;
    std::vector<bool> covered(kLength * 2);
    const auto random_set = [&] {
      std::vector<TimeRange> ranges(*rc::gen::inRange(0, 12));
      for (TimeRange& range : ranges) {
        range.start = *rc::gen::resize(100, rc::gen::inRange(0, kLength));
        range.end = range.start + *rc::gen::inRange(0, 10);
        std::fill(covered.begin() + range.start, covered.begin() + range.end, true);
      }
      return IntervalSet(ranges);
    };
    const IntervalSet both = random_set().Union(random_set());
    IntervalSet::Cursor cursor(both);
    for (int window = 0; window < 5; ++window) {
      const int start = *rc::gen::inRange(0, kLength);
      const int end = start + *rc::gen::inRange(0, kLength);
      const auto counted = std::count(covered.begin() + start, covered.begin() + end, true);
      RC_ASSERT(both.Covered({start, end}) == counted);
      RC_ASSERT(cursor.Covered({start, end}) == counted);
    }
    RC_ASSERT(both.total() == std::count(covered.begin(), covered.end(), true));
  });
}

TEST(IntervalSet, SetsThatAreMadeDisjointKeepTheirUnionAndItsGaps) {
  std::mt19937 random(1);
  constexpr int kLength = 400;
  for (int round = 0; round < 300; ++round) {
    std::vector<int> owner(kLength + 10, -1);
    std::vector<IntervalSet> sets;
    for (int index = 0; index < 4; ++index) {
      std::vector<TimeRange> ranges(random() % 40);
      for (TimeRange& range : ranges) {
        range.start = static_cast<Picos>(random() % kLength);
        range.end = range.start + static_cast<Picos>(random() % 6);
        std::replace(owner.begin() + range.start, owner.begin() + range.end, -1, index);
      }
      IntervalSet set(ranges);
      for (const IntervalSet& earlier : sets) set.Remove(earlier);
      sets.push_back(set);
    }
    const auto start = static_cast<Picos>(random() % kLength);
    const TimeRange window{start, start + static_cast<Picos>(random() % (kLength - start))};
    const auto count = [&](int index) {
      return std::count(owner.begin() + window.start, owner.begin() + window.end, index);
    };
    for (int index = 0; index < 4; ++index) ASSERT_EQ(sets[index].Covered(window), count(index));
    const DisjointSets all(sets);
    ASSERT_EQ(all.Covered(window), window.duration() - count(-1));
    const IntervalSet gaps = all.Gaps(window);
    IntervalSet::Cursor cursor(gaps);
    for (Picos time = 0; time < kLength; ++time)
      ASSERT_EQ(cursor.Covered({time, time + 1}) == 1, window.Contains(time) && owner[time] < 0);
  }
}

TEST(Memo, MakesEachValueOnceAndTriesAgainAfterAnError) {
  const Memo memo;
  std::atomic<int> tries = 0;
  const auto make = [&] { return ++tries == 1 ? throw std::bad_alloc() : tries.load(); };
  EXPECT_THROW(memo.Get(make), std::bad_alloc);
  ParallelFor(64, [&](size_t) { EXPECT_EQ(memo.Get(make), 2); });
  EXPECT_EQ(memo.Get([] { return 7; }), 7);
}

TEST(Memo, InAForkedChildKeepsFinishedValuesAndRedoesUnfinishedOnes) {
  const Memo memo;
  const pid_t parent = getpid();
  std::binary_semaphore begun(0);
  std::binary_semaphore forked(0);
  const auto finished = [] { return getpid(); };
  const auto unfinished = [&] {
    if (getpid() != parent) return getpid();
    begun.release();
    forked.acquire();
    return parent;
  };
  memo.Get(finished);
  const std::jthread worker([&] { memo.Get(unfinished); });
  begun.acquire();
  const pid_t child = fork();
  if (child == 0) {
    alarm(60);
    _exit(memo.Get(finished) == parent && memo.Get(unfinished) == getpid() ? 0 : 1);
  }
  forked.release();
  int status = -1;
  waitpid(child, &status, 0);
  EXPECT_EQ(status, 0);
  EXPECT_EQ(memo.Get(unfinished), parent);
}

TEST(WireReader, ReadsEveryVarintAndRefusesEveryCut) {
  ExpectProperty([](uint64_t value) {
    std::string message = "\x08";
    for (uint64_t rest = value; message.size() == 1 || rest != 0; rest >>= 7) {
      message += static_cast<char>((rest & 0x7f) | (rest >= 0x80 ? 0x80 : 0));
    }
    WireReader whole(message);
    RC_ASSERT(whole.Next() && whole.Unsigned() == value && !whole.Next());
    message.pop_back();
    RC_ASSERT_THROWS_AS(WireReader(message).Next(), MalformedWire);
    WireReader cut(message, /*may_be_cut=*/true);
    RC_ASSERT(!cut.Next() && cut.cut());
  });
}

TEST(Utf8, RepairGivesValidTextAndLeavesValidTextAlone) {
  ExpectProperty(
      [](const std::string& bytes) { RC_ASSERT(ValidUtf8(ValidUtf8(bytes)) == ValidUtf8(bytes)); });
  EXPECT_EQ(ValidUtf8("aé€😀"), "aé€😀");
  for (const char* invalid : {"\xc0\x80", "\xed\xa0\x80", "\xf4\x90\x80\x80", "\xe2\x82"}) {
    EXPECT_EQ(Utf8Length(invalid), 0U);
  }
}

TEST(Column, KeepsItsValuesAsItGrowsPastHugePages) {
  constexpr int64_t kCount = 1'000'000;
  Column<int64_t> column;
  for (int64_t i = 0; i < kCount; ++i) column.Append(i);
  EXPECT_EQ(std::accumulate(column.begin(), column.end(), int64_t{0}), kCount * (kCount - 1) / 2);
}

TEST(ParallelFor, RethrowsTheFirstFailure) {
  try {
    ParallelFor(100, [](size_t i) {
      if (i >= 7) throw Error(std::to_string(i));
    });
    FAIL();
  } catch (const Error& error) {
    EXPECT_STREQ(error.what(), "7");
  }
}

TEST(Caveats, KeepTheirCountWhenMessagesOverflow) {
  Caveats caveats;
  for (int i = 0; i < 1000; ++i) caveats.Add("code", std::to_string(i), 2);
  int64_t total = 0;
  for (const Caveat& caveat : caveats.list()) total += caveat.count;
  EXPECT_EQ(total, 2000);
  EXPECT_EQ(caveats.list().size(), 21U);
}

TEST(Statistics, MatchArithmetic) {
  const Statistics statistics = Describe({9, 1, 3, 7});
  EXPECT_EQ(statistics.median, 5);
  EXPECT_EQ(statistics.min, 1);
  EXPECT_DOUBLE_EQ(statistics.deviation.value_or(0), std::sqrt(40.0 / 3));
  EXPECT_EQ(Describe({4}).deviation, std::nullopt);
  EXPECT_EQ(Median({}), std::nullopt);
}

}  // namespace
}  // namespace stepscope

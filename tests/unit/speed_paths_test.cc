// Each quick way, against the plain one.

#include <gtest/gtest.h>

#include <map>
#include <random>
#include <set>

#include "base/codec.h"
#include "base/error.h"
#include "base/search.h"
#include "base/sort.h"
#include "graph/sweep.h"
#include "import/xplane/event_fields.h"
#include "traces.h"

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

// Enough flows for many buckets, with ids that are consecutive, spread out and used twice.
TEST(LinkCauses, GivesEachOfManyKernelsItsLaunch) {
  constexpr EventId kCount = 150'000;
  TraceBuilder builder(/*keep_records=*/false);
  const EventId calls = builder.AddTrack("thread", TrackKind::kThread, kNone, kCount);
  const EventId kernels = builder.AddTrack(
      "stream", TrackKind::kStream, builder.AddDevice("GPU:0", DeviceKind::kGpu, ""), kCount);
  const LabelId call = builder.AddLabel({"launch", Role::kLaunch});
  const LabelId kernel = builder.AddLabel({"kernel", Role::kKernel, Activity::kCompute});
  Hints hints;
  for (EventId i = 0; i < kCount; ++i) {
    const Picos time = i * kMicrosecond;
    builder.trace().events.Set(calls + i, {time, time + 10}, call);
    builder.trace().events.Set(kernels + i, {time + 20, time + 30}, kernel);
    const uint64_t id = i % 3 == 0 ? uint64_t{i} << 40 : i % 100'000;
    hints.producers.push_back({id, calls + i});
    hints.consumers.push_back({id, kernels + i});
  }
  builder.AddHints(std::move(hints));
  builder.conventions().infer_steps = false;
  const Trace trace = std::move(builder).Finish();
  for (EventId i = 0; i < kCount; ++i) ASSERT_EQ(trace.events.cause[kernels + i], calls + i);
}

TEST(SweepThread, LetsNoNeighbourCutAnEventShortWhereverItStarts) {
  TestTrace built;
  const TrackId thread = built.Thread();
  built.Range(thread, 0, 11, "overlaps");
  built.Range(thread, 10, 20, "outer");
  built.Range(thread, 15, 5, "inner");
  const Trace trace = built.Finish();
  for (const double split : {0.0, 5.0, 10.5, 12.0, 17.0}) {
    std::map<std::string_view, Picos> times;
    for (const TimeRange window : {TimeRange{0, Ms(split)}, TimeRange{Ms(split), Ms(30)}}) {
      graph::SweepThread(
          trace, thread, window, std::string_view(),
          [&](EventId event, std::string_view) { return trace.label(event).name; },
          [&](TimeRange time, std::string_view name) { times[name] += time.duration(); });
    }
    EXPECT_EQ(times,
              (decltype(times){{"", 0}, {"overlaps", Ms(10)}, {"outer", Ms(15)}, {"inner", Ms(5)}}))
        << split;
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
  names.Add(300, "run_id");
  const auto number = [&] { return Varint(random() >> random() % 64); };
  for (int round = 0; round < 50'000; ++round) {
    const std::array<std::string, 3> values{' ' + number(), "*\3abc",
                                            "\x11"
                                            "12345678"};
    const std::string stat = '\x08' + Varint(round % 5 == 0 ? 300 : 1) + values[random() % 3];
    std::string bytes = '\x08' + number() + '\x10' + number() + '\x18' + number();
    bytes += '"' + Varint(stat.size()) + stat;
    const bool whole = round % 2 == 0;
    if (!whole) bytes[random() % bytes.size()] = static_cast<char>(random());
    const size_t size = whole || round % 3 > 0 ? bytes.size() : random() % bytes.size();
    bytes.resize(size + EventFields::kSlack, static_cast<char>(random()));
    Stats quick_stats(names);
    EventFields quick;
    const bool read = HasQuickPext() && random() % 2 == 0
                          ? quick.ReadUsual<true>({bytes.data(), size}, quick_stats)
                          : quick.ReadUsual<false>({bytes.data(), size}, quick_stats);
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

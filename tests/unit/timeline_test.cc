#include <random>

#include "property.h"
#include "timeline/lane.h"
#include "timeline/series.h"

namespace stepscope::timeline {
namespace {

using Random = std::mt19937_64;

// Zero, or of any order of magnitude, so that bursts, ties and long pauses all occur.
Picos AnyLength(Random& random, int most_bits) {
  return static_cast<Picos>(random() % (uint64_t{1} << random() % most_bits));
}

Events RandomEvents(Random& random, bool overlapping) {
  const int bits = 1 + static_cast<int>(random() % 24);
  Events events;
  Picos time = -AnyLength(random, 24);
  for (size_t count = random() % 1500; count > 0; --count) {
    time += AnyLength(random, random() % 50 == 0 ? 30 : bits);
    const Picos duration = AnyLength(random, bits + (overlapping ? 6 : 0));
    const bool nested = overlapping && !events.start.empty() && random() % 3 == 0;
    events.parent.Append(nested ? random() % events.start.size() : kNone);
    events.start.Append(time);
    events.duration.Append(duration);
    events.label.Append(random() % 7);
    if (!overlapping) time += duration;
  }
  return events;
}

Spans AllOf(const Events& events, Picos shift = 0) {
  return {&events, 0, static_cast<EventId>(events.start.size()), shift};
}

Picos BucketOf(Picos time, Picos width) { return time / width - (time % width < 0 ? 1 : 0); }

TimeRange RandomWindow(Random& random, Picos near) {
  const Picos start = near - AnyLength(random, 32);
  return {start, start + 1 + AnyLength(random, 36)};
}

std::vector<Piece> ByScanning(const Spans& spans, const Lane& lane, TimeRange window, Picos width) {
  const Picos from = BucketOf(window.start, width) * width;
  const Picos until = (BucketOf(window.end - 1, width) + 1) * width;
  std::vector<Piece> pieces;
  for (const EventId event : lane.events()) {
    const TimeRange time = spans.time(event);
    if (time.start >= until || (time.start < from && time.end <= from)) continue;
    const bool joins = !pieces.empty() && time.duration() < width &&
                       pieces.back().longest_duration < width &&
                       BucketOf(pieces.back().time.start, width) == BucketOf(time.start, width);
    if (!joins) pieces.push_back({.time = time, .longest_duration = -1});
    Piece& piece = pieces.back();
    piece.time.end = time.end;
    piece.busy += time.duration();
    ++piece.count;
    if (time.duration() <= piece.longest_duration) continue;
    piece.longest_duration = time.duration();
    piece.longest = event;
    piece.label = spans.events->label[event];
  }
  return pieces;
}

TEST(Lane, AgreesWithAPlainScan) {
  ExpectProperty([](uint64_t seed) {
    Random random(seed);
    const Events events = RandomEvents(random, random() % 4 == 0);
    const Spans spans = AllOf(events, AnyLength(random, 40));
    for (const Lane& lane : StackInLanes(spans)) {
      for (size_t view = 0; view < 1 + lane.events().size() / 60; ++view) {
        const TimeRange window = RandomWindow(random, spans.start(random() % spans.end));
        const int level = static_cast<int>(random() % 34);
        std::vector<Piece> pieces;
        lane.Summarize(window, level, pieces);
        RC_ASSERT(pieces == ByScanning(spans, lane, window, Picos{1} << level));
      }
    }
  });
}

TEST(Lane, EachEventGetsTheFirstFreeLaneBelowItsParent) {
  ExpectProperty([](uint64_t seed) {
    Random random(seed);
    const Events events = RandomEvents(random, /*overlapping=*/true);
    std::vector<std::vector<EventId>> expected;
    std::vector<size_t> lane_of;
    for (EventId event = 0; event < events.start.size(); ++event) {
      size_t lane = events.parent[event] == kNone ? 0 : lane_of[events.parent[event]] + 1;
      while (lane < expected.size() && events.time(expected[lane].back()).end > events.start[event])
        ++lane;
      if (lane == expected.size()) expected.emplace_back();
      expected[lane].push_back(event);
      lane_of.push_back(lane);
    }
    std::vector<std::vector<EventId>> found;
    for (const Lane& lane : StackInLanes(AllOf(events))) found.push_back(lane.events());
    RC_ASSERT(found == expected);
  });
}

TEST(Series, AgreesWithAPlainScan) {
  ExpectProperty([](uint64_t seed) {
    Random random(seed);
    std::vector<Sample> samples;
    const Events events = RandomEvents(random, /*overlapping=*/false);
    for (const Picos time : events.start)
      samples.push_back({time, static_cast<double>(random() % 10'000) - 5000});
    const Series series(samples);
    for (int view = 0; view < 10 && !samples.empty(); ++view) {
      const TimeRange window = RandomWindow(random, samples[random() % samples.size()].time);
      const int level = static_cast<int>(random() % 34);
      const auto bucket = [&](Picos time) { return BucketOf(time, Picos{1} << level); };
      std::vector<Swing> expected;
      for (const auto [time, value] : samples) {
        if (bucket(time) > bucket(window.end - 1)) break;
        if (bucket(time) < bucket(window.start)) expected.clear();
        if (expected.empty() || bucket(expected.back().time) != bucket(time))
          expected.push_back({time, value, value, value});
        Swing& swing = expected.back();
        swing = {swing.time, std::min(swing.least, value), std::max(swing.most, value), value};
      }
      RC_ASSERT(series.Summarize(window, level) == expected);
    }
  });
}

}  // namespace
}  // namespace stepscope::timeline

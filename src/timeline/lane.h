#pragma once

#include <vector>

#include "trace/trace.h"

namespace stepscope::timeline {

// Events [first, end) of some columns, in order of start, as seen on the shared clock.
struct Spans {
  const Events* events = nullptr;
  EventId first = 0;
  EventId end = 0;
  Picos shift = 0;

  Picos start(EventId event) const { return events->start[event] + shift; }
  TimeRange time(EventId event) const {
    return {start(event), start(event) + events->duration[event]};
  }
  // The first event that starts at or after the time.
  EventId FirstFrom(Picos time) const;
};

// One event, or all the narrow ones that start in one bucket of time.
struct Piece {
  TimeRange time;
  Picos busy = 0;  // Less than the time if there are pauses inside.
  Picos longest_duration = 0;
  EventId longest = kNone;  // The first of equals.
  LabelId label = kNone;    // The longest's.
  uint32_t count = 0;

  void Absorb(const Piece& later);
  bool operator==(const Piece&) const = default;
};

// Events that do not overlap, indexed so that a view costs its buckets and not its events.
//
// The index is a binary trie over start times. Buckets are aligned powers of two, like its nodes,
// so no bucket's edge cuts through a node that is as narrow as the bucket.
class Lane {
 public:
  Lane(const Spans& spans, std::vector<EventId> events);

  // Appends, in order, what starts in or reaches into the buckets of 2^level picoseconds that the
  // window touches. An event as long as a bucket is always a piece of its own.
  void Summarize(TimeRange window, int level, std::vector<Piece>& pieces) const;

  const std::vector<EventId>& events() const { return events_; }
  size_t bytes() const;

 private:
  struct Node {
    Piece all;
    uint32_t first = 0;     // Into events_.
    uint32_t children = 0;  // The first of two; zero in a leaf.
    int level = 0;          // Its events start in one bucket of this level and above.
  };
  class Walk;

  Piece PieceAt(size_t index) const;

  Spans spans_;
  std::vector<EventId> events_;
  std::vector<Node> nodes_;  // Breadth first, so that one level of detail lies together.
};

// Puts each event in the first lane that is free and below its parent's.
std::vector<Lane> StackInLanes(const Spans& spans);

}  // namespace stepscope::timeline

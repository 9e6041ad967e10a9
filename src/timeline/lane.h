#pragma once

#include <vector>

#include "trace/trace.h"

namespace stepscope::timeline {

// The events [first, end), in order of start. `shift` puts their times on the shared clock.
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

// What is drawn as one rectangle: a single event, or all the short events that start in one bucket
// of time.
struct Piece {
  TimeRange time;
  Picos busy = 0;  // Less than the time if there are pauses inside.
  Picos longest_duration = 0;
  EventId longest = kNone;  // The longest event, or the first of several that tie.
  LabelId label = kNone;    // The label of the longest event.
  uint32_t count = 0;

  void Absorb(const Piece& later);
  bool operator==(const Piece&) const = default;
};

// A line of events that do not overlap. It is indexed so that the cost of a view depends on its
// number of buckets, and not on its number of events.
//
// The index is a binary trie over start times. Buckets and trie nodes are both aligned powers of
// two, so a node that is no wider than a bucket lies wholly inside one.
class Lane {
 public:
  Lane(const Spans& spans, std::vector<EventId> events);

  // Appends the pieces for the buckets of 2^level picoseconds that the window touches, in order. An
  // event at least as long as a bucket is always a piece of its own.
  void Summarize(TimeRange window, int level, std::vector<Piece>& pieces) const;

  const std::vector<EventId>& events() const { return events_; }
  size_t bytes() const;

 private:
  struct Node {
    Piece all;
    uint32_t first = 0;     // Into events_.
    uint32_t children = 0;  // The index of the first of its two children, or zero in a leaf.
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

#include "timeline/lane.h"

#include <algorithm>
#include <bit>

namespace stepscope::timeline {
namespace {

constexpr uint32_t kLeafEvents = 32;

// The time at which each lane becomes free. It is a tree of minima because a damaged trace can need
// a million lanes, which would be too many to scan.
class FreeTimes {
 public:
  size_t FirstFree(size_t from, Picos time) {
    while (from >= capacity_ || tree_.back() != kUnused) Grow();
    size_t node = capacity_ + from;
    while (tree_[node] > time) {
      while (node % 2 == 1) node /= 2;
      ++node;
    }
    while (node < capacity_) node = 2 * node + (tree_[2 * node] > time ? 1 : 0);
    return node - capacity_;
  }

  void Set(size_t lane, Picos time) {
    size_t node = capacity_ + lane;
    tree_[node] = time;
    for (node /= 2; node > 0; node /= 2) Refresh(node);
  }

 private:
  static constexpr Picos kUnused = INT64_MIN;

  void Refresh(size_t node) { tree_[node] = std::min(tree_[2 * node], tree_[2 * node + 1]); }

  // The last lane is kept unused, so a search always ends.
  void Grow() {
    std::vector<Picos> larger(4 * capacity_, kUnused);
    std::copy(tree_.begin() + capacity_, tree_.end(), larger.begin() + 2 * capacity_);
    tree_ = std::move(larger);
    capacity_ *= 2;
    for (size_t node = capacity_ - 1; node > 0; --node) Refresh(node);
  }

  size_t capacity_ = 2;
  std::vector<Picos> tree_ = std::vector<Picos>(4, kUnused);
};

}  // namespace

EventId Spans::FirstFrom(Picos time) const {
  const Picos* starts = events->start.begin();
  return static_cast<EventId>(std::lower_bound(starts + first, starts + end, time - shift) -
                              starts);
}

void Piece::Absorb(const Piece& later) {
  time.end = later.time.end;
  busy += later.busy;
  count += later.count;
  if (later.longest_duration <= longest_duration) return;
  longest_duration = later.longest_duration;
  longest = later.longest;
  label = later.label;
}

class Lane::Walk {
 public:
  Walk(const Lane& lane, TimeRange window, int level, std::vector<Piece>& pieces)
      : lane_(lane),
        level_(level),
        width_(Picos{1} << level),
        window_{window.start & -width_, (window.end + width_ - 1) & -width_},
        pieces_(pieces) {}

  void Visit(const Node& node) {
    const TimeRange time = node.all.time;
    if (time.start >= window_.end || time.end < window_.start) return;
    if (node.level <= level_ && node.all.longest_duration < width_ && time.start >= window_.start) {
      Add(node.all);
    } else if (node.children != 0) {
      Visit(lane_.nodes_[node.children]);
      Visit(lane_.nodes_[node.children + 1]);
    } else {
      for (size_t i = node.first; i < node.first + node.all.count; ++i) {
        const Piece piece = lane_.PieceAt(i);
        if (piece.time.start >= window_.end) break;
        if (piece.time.start >= window_.start || piece.time.end > window_.start) Add(piece);
      }
    }
  }

 private:
  void Add(const Piece& piece) {
    const bool narrow = piece.longest_duration < width_;
    const Picos bucket = piece.time.start >> level_;
    if (narrow && bucket == open_bucket_) {
      pieces_.back().Absorb(piece);
    } else {
      pieces_.push_back(piece);
      open_bucket_ = narrow ? bucket : kNoBucket;
    }
  }

  static constexpr Picos kNoBucket = INT64_MIN;
  const Lane& lane_;
  const int level_;
  const Picos width_;
  const TimeRange window_;
  std::vector<Piece>& pieces_;
  Picos open_bucket_ = kNoBucket;
};

Lane::Lane(const Spans& spans, std::vector<EventId> events)
    : spans_(spans), events_(std::move(events)) {
  if (events_.empty()) return;
  nodes_.reserve(events_.size() / 10 + 1);
  nodes_.push_back({.all = {.count = static_cast<uint32_t>(events_.size())}});
  for (size_t i = 0; i < nodes_.size(); ++i) {
    const uint32_t first = nodes_[i].first;
    const uint32_t count = nodes_[i].all.count;
    const EventId* members = events_.data() + first;
    const Picos last = spans_.start(members[count - 1]);
    const int level = std::bit_width(static_cast<uint64_t>(spans_.start(members[0]) ^ last));
    nodes_[i].level = level;
    if (count <= kLeafEvents) continue;
    uint32_t left = count / 2;
    if (level > 0) {
      const Picos pivot = last >> (level - 1) << (level - 1);
      const auto is_left = [&](EventId event) { return spans_.start(event) < pivot; };
      left = std::partition_point(members, members + count, is_left) - members;
    }
    nodes_[i].children = nodes_.size();
    nodes_.push_back({{.count = left}, first});
    nodes_.push_back({{.count = count - left}, first + left});
  }
  for (auto node = nodes_.rbegin(); node != nodes_.rend(); ++node) {
    if (node->children != 0) {
      node->all = nodes_[node->children].all;
      node->all.Absorb(nodes_[node->children + 1].all);
      continue;
    }
    const size_t end = node->first + node->all.count;
    node->all = PieceAt(node->first);
    for (size_t i = node->first + 1; i < end; ++i) node->all.Absorb(PieceAt(i));
  }
}

Piece Lane::PieceAt(size_t index) const {
  const EventId event = events_[index];
  const Picos duration = spans_.events->duration[event];
  return {spans_.time(event), duration, duration, event, spans_.events->label[event], 1};
}

void Lane::Summarize(TimeRange window, int level, std::vector<Piece>& pieces) const {
  if (!nodes_.empty()) Walk(*this, window, level, pieces).Visit(nodes_[0]);
}

size_t Lane::bytes() const {
  return sizeof(Lane) + events_.capacity() * sizeof(EventId) + nodes_.capacity() * sizeof(Node);
}

std::vector<Lane> StackInLanes(const Spans& spans) {
  Column<uint32_t> lane_of(spans.end - spans.first);
  std::vector<size_t> sizes;
  FreeTimes free_times;
  for (EventId event = spans.first; event < spans.end; ++event) {
    const EventId parent = spans.events->parent[event];
    const bool nested = parent >= spans.first && parent < event;
    const TimeRange time = spans.time(event);
    const size_t lane =
        free_times.FirstFree(nested ? lane_of[parent - spans.first] + 1 : 0, time.start);
    free_times.Set(lane, time.end);
    lane_of[event - spans.first] = lane;
    if (lane >= sizes.size()) sizes.resize(lane + 1);
    ++sizes[lane];
  }
  std::vector<std::vector<EventId>> members(sizes.size());
  for (size_t lane = 0; lane < sizes.size(); ++lane) members[lane].reserve(sizes[lane]);
  for (EventId event = spans.first; event < spans.end; ++event)
    members[lane_of[event - spans.first]].push_back(event);
  std::vector<Lane> lanes;
  lanes.reserve(members.size());
  for (std::vector<EventId>& events : members) lanes.emplace_back(spans, std::move(events));
  return lanes;
}

}  // namespace stepscope::timeline

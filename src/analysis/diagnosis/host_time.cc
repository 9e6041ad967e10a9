#include "analysis/diagnosis/host_time.h"

#include <fmt/core.h>

#include <algorithm>
#include <map>

#include "analysis/common/rows.h"
#include "base/parallel.h"
#include "base/search.h"
#include "graph/sweep.h"
#include "table/text_writer.h"

namespace stepscope::diagnosis {
namespace {

constexpr double kMajority = 0.6;       // This share of the time is enough to blame a range.
constexpr double kSubjectShare = 0.25;  // With less, no range is the finding's subject.
constexpr double kListedShare = 0.1;
constexpr size_t kMostListed = 3;

struct Context {
  std::array<LabelId, kLevels> labels{kNone, kNone, kNone, kNone};
  bool in_runtime = false;  // It is in an operator or in a call into a runtime.
  // The share that its time last went to. A sweep returns to a context after each event inside it.
  mutable uint32_t share = kNone;
};

// Time in one window and one context.
struct Share {
  size_t window;
  std::array<LabelId, kLevels> labels;
  Picos time = 0;
};

// Goes through one stretch of a thread's time. Several may run at once.
class ShareSweep {
 public:
  // With `calls_only`, the thread's time outside its operators and calls is not counted.
  ShareSweep(const Trace& trace, const std::vector<TimeRange>& windows, Picos shortest,
             bool calls_only)
      : trace_(trace), windows_(windows), shortest_(shortest), calls_only_(calls_only) {}

  // Only the times in which the devices are idle are swept.
  void Run(TrackId thread, const IntervalSet& idle, TimeRange stretch) {
    const auto enter = [&](EventId event, const Context& outer) { return Enter(event, outer); };
    for (std::span<const TimeRange> rest = idle.Touching(stretch); !rest.empty();) {
      size_t count = 1;
      while (count < rest.size() && rest[count].start - rest[count - 1].end < shortest_) ++count;
      const std::span<const TimeRange> ranges = rest.first(count);
      auto range = ranges.begin();
      const auto visit = [&](TimeRange time, const Context& context) {
        if (time.duration() == 0 || (calls_only_ && !context.in_runtime)) return;
        while (range != ranges.end() && range->end <= time.start) ++range;
        for (auto at = range; at != ranges.end() && at->start < time.end; ++at) {
          Add(at->ClippedTo(time), context);
          if (calls_only_) counted.push_back(at->ClippedTo(time));
        }
      };
      graph::SweepThread(trace_, thread,
                         stretch.ClippedTo({ranges.front().start, ranges.back().end}), Context(),
                         enter, visit);
      rest = rest.subspan(count);
    }
    places_ = {};
  }

  std::vector<Share> shares;       // In the order that they first occur.
  std::vector<TimeRange> counted;  // Only with `calls_only`.

 private:
  size_t WindowFrom(Picos time) {
    return window_ =
               PartitionPointNear(windows_.begin(), windows_.end(), windows_.begin() + window_,
                                  [&](TimeRange w) { return w.end <= time; }) -
               windows_.begin();
  }

  // Such a range is the training loop itself, and says nothing of where its time goes.
  bool HoldsCycle(TimeRange time) {
    if (time.duration() < shortest_) return false;
    size_t next = WindowFrom(time.start);
    if (next < windows_.size() && windows_[next].start < time.start) ++next;
    return next < windows_.size() && windows_[next].end <= time.end;
  }

  Context Enter(EventId event, Context context) {
    const Label& label = trace_.label(event);
    const LabelId id = trace_.events.label[event];
    const Role role = label.role;
    if (role == Role::kStep || role == Role::kImplicitStep || label.traits.profiler_step) return {};
    if (HoldsCycle(trace_.events.time(event))) return context;
    const bool is_frame = role == Role::kPythonFrame;
    const bool is_range = role == Role::kScope || role == Role::kOptimizerStep ||
                          (is_frame && !label.subject.empty()) ||
                          (role == Role::kOther && label.op == kNone && !context.in_runtime);
    auto& [outer, inner, call, inner_call] = context.labels;
    if (is_range) {
      // An annotation says more than the function around it.
      const bool replaces =
          outer == kNone || (!is_frame && trace_.labels[outer].role == Role::kPythonFrame);
      return {{replaces ? id : outer, id, kNone, kNone}, context.in_runtime};
    }
    if (call == kNone || (!is_frame && label.op != kNone)) {
      (call == kNone ? call : inner_call) = id;
      context.share = kNone;
    }
    context.in_runtime = context.in_runtime || !is_frame;
    return context;
  }

  void Add(TimeRange time, const Context& context) {
    if (context.share != kNone) {
      Share& share = shares[context.share];
      if (const TimeRange window = windows_[share.window];
          window.start <= time.start && time.end <= window.end) {
        share.time += time.duration();
        return;
      }
    }
    const auto [outer, inner, call, inner_call] = context.labels;
    const uint64_t labels = Mix(uint64_t{outer} << 32 | inner) +
                            (uint64_t{call} << 32 | inner_call) * 0x9e3779b97f4a7c15;
    for (size_t i = WindowFrom(time.start); i < windows_.size() && windows_[i].start < time.end;
         ++i) {
      const auto [place, added] = places_.try_emplace(labels + i, shares.size());
      if (added) shares.push_back({i, context.labels});
      context.share = place->second;
      shares[context.share].time += time.ClippedTo(windows_[i]).duration();
    }
  }

  const Trace& trace_;
  const std::vector<TimeRange>& windows_;
  Picos shortest_;
  bool calls_only_;
  HashMap<uint64_t, uint32_t> places_;  // In `shares`, by a hash of the window and the labels.
  size_t window_ = 0;                   // The last one that was found.
};

class ShareFinder {
 public:
  ShareFinder(const Trace& trace, const std::vector<TimeRange>& windows, HostFacts& facts)
      : trace_(trace), windows_(windows), facts_(facts), name_of_(trace.labels.size()) {
    for (const TimeRange window : windows) shortest_ = std::min(shortest_, window.duration());
    for (uint32_t i = 1; i < facts.names.size(); ++i) names_[facts.names[i].text] = i;
  }

  // With `calls_only`, returns the time that was counted.
  std::vector<TimeRange> AddThread(TrackId thread, const IntervalSet& idle, bool calls_only) {
    constexpr size_t kEventsInStretch = size_t{1} << 17;
    const Track& track = trace_.tracks[thread];
    const size_t count = (track.end - track.first) / kEventsInStretch + 1;
    const auto bound = [&](size_t i) {
      if (i == 0 || i == count) return i == 0 ? -3 * kTimeLimit : 3 * kTimeLimit;
      return trace_.events.start[track.first + i * kEventsInStretch - 1];
    };
    std::vector<ShareSweep> sweeps(count, {trace_, windows_, shortest_, calls_only});
    ParallelFor(count, [&](size_t i) { sweeps[i].Run(thread, idle, {bound(i), bound(i + 1)}); });
    std::vector<TimeRange> counted;
    for (const ShareSweep& sweep : sweeps) {
      counted.insert(counted.end(), sweep.counted.begin(), sweep.counted.end());
      for (const Share& share : sweep.shares) {
        std::array<uint32_t, kLevels> names{};
        for (size_t level = 0; level < kLevels; ++level) names[level] = NameOf(share.labels[level]);
        times_[{share.window, names}] += share.time;
      }
    }
    return counted;
  }

  void Finish(Part part) {
    for (const auto& [key, time] : times_) {
      if (time > 0) facts_.cycles[key.first].host_shares.push_back({part, key.second, ToMs(time)});
    }
  }

 private:
  uint32_t NameOf(LabelId id) {
    if (id == kNone) return 0;
    if (name_of_[id] != 0) return name_of_[id];
    const Label& label = trace_.labels[id];
    const auto [known, added] = names_.try_emplace(std::string(label.name), facts_.names.size());
    if (added) {
      facts_.names.push_back({known->first, label.role == Role::kPythonFrame,
                              label.role == Role::kOptimizerStep, label.traits.collects_garbage,
                              label.traits.saves_checkpoint});
    }
    return name_of_[id] = known->second;
  }

  const Trace& trace_;
  const std::vector<TimeRange>& windows_;
  HostFacts& facts_;
  Picos shortest_ = kTimeLimit;
  HashMap<std::string, uint32_t> names_;
  std::vector<uint32_t> name_of_;  // By label, or 0 until it is needed.
  std::map<std::pair<size_t, std::array<uint32_t, kLevels>>, Picos> times_;
};

// The thread on which the autograd engine runs a backward pass, or kNone.
TrackId BackwardThread(const Trace& trace) {
  constexpr EventId kFirstEvents = 256;
  for (TrackId id = 0; id < trace.tracks.size(); ++id) {
    const Track& track = trace.tracks[id];
    if (track.kind != TrackKind::kThread) continue;
    const EventId end = track.first + std::min(kFirstEvents, track.end - track.first);
    for (EventId event = track.first; event < end; ++event) {
      const Label& label = trace.label(event);
      if (label.role != Role::kOperator) continue;
      if (trace.ops[label.op].is_gradient()) return id;
      break;
    }
  }
  return kNone;
}

// Some time, by the name that it has at each level.
struct Shares {
  std::array<std::map<uint32_t, double>, kLevels> by_level;
  double total = 0;

  void Add(const HostShare& share) {
    for (size_t level = 0; level < kLevels; ++level)
      by_level[level][share.names[level]] += share.time;
    total += share.time;
  }

  // The names that have a clear majority of it, from the innermost such annotation inwards.
  std::vector<const HostName*> Covering(const HostFacts& host) const {
    std::vector<const HostName*> names;
    for (size_t level = 0; level < kLevels; ++level) {
      const uint32_t id = KeyOfLargest(by_level[level]);
      const HostName* name = &host.names[id];
      if (id == 0 || by_level[level].at(id) < kMajority * total ||
          std::ranges::count(names, name) > 0)
        continue;
      if (level == kInnerRange && !name->is_frame) names.clear();
      names.push_back(name);
    }
    return names;
  }
};

// "save", or "save (in fsync)".
std::string Path(const std::vector<const HostName*>& names) {
  return names[0]->text + (names.size() > 1 ? " (in " + names.back()->text + ')' : "");
}

}  // namespace

void FindHostShares(const Trace& trace, const std::vector<TimeRange>& windows,
                    const IntervalSet& idle, Part part, HostFacts& facts) {
  if (idle.total() == 0) return;
  const TrackId backward = BackwardThread(trace);
  TrackId driver = kNone;
  for (TrackId id = 0; id < trace.tracks.size(); ++id) {
    if (trace.tracks[id].drives && (driver == kNone || driver == backward)) driver = id;
  }
  if (driver == kNone) return;
  ShareFinder finder(trace, windows, facts);
  std::vector<TimeRange> in_backward;
  if (backward != kNone && backward != driver) in_backward = finder.AddThread(backward, idle, true);
  finder.AddThread(driver, idle.Without(IntervalSet(std::move(in_backward))), false);
  finder.Finish(part);
}

HostTime DescribeHostTime(const HostFacts& host, std::span<const Cycle> cycles, Part part) {
  // By the outermost name, which is 0 for time in no range and no call.
  std::map<uint32_t, Shares> by_outermost{{0, {}}};
  Shares all;
  for (const Cycle& cycle : cycles) {
    for (const HostShare& share : cycle.host_shares) {
      if (part != kParts && share.part != part) continue;
      const auto& names = share.names;
      by_outermost[names[kOuterRange] != 0 ? names[kOuterRange] : names[kCall]].Add(share);
      all.Add(share);
    }
  }
  HostTime found{.where = ", and no range in the profile says why"};
  if (all.total == 0) return found;
  found.unnamed_share = by_outermost.extract(0).mapped().total / all.total;
  const auto blame = [&](const std::vector<const HostName*>& names) {
    const auto named = std::ranges::find(names, false, &HostName::is_frame);
    if (found.subject == nullptr) found.subject = named == names.end() ? names.back() : *named;
    found.updates |= std::ranges::any_of(names, &HostName::updates);
    found.collects_garbage |= std::ranges::any_of(names, &HostName::collects_garbage);
    found.saves |= std::ranges::any_of(names, &HostName::saves);
  };
  if (const std::vector<const HostName*> names = all.Covering(host); !names.empty()) {
    blame(names);
    found.mostly = true;
    found.where = ", mostly in " + Path(names);
    return found;
  }

  std::vector<Shares> listed = ValuesOf(by_outermost);
  std::erase_if(listed, [&](const Shares& each) { return each.total < kListedShare * all.total; });
  SortLargestFirst(listed, &Shares::total);
  listed.resize(std::min(listed.size(), kMostListed));
  if (listed.empty() && found.unnamed_share < kMajority)
    found.where = ", and that is spread over many operators and ranges";
  for (size_t i = 0; i < listed.size(); ++i) {
    const std::vector<const HostName*> names = listed[i].Covering(host);
    if (listed[i].total >= kSubjectShare * all.total) blame(names);
    const double percent = 100 * listed[i].total / all.total;
    if (i == 0) found.where = fmt::format("; {:.0f}% of that is in {}", percent, Path(names));
    if (i > 0) found.where += fmt::format(", {:.0f}% in {}", percent, Path(names));
  }
  if (!listed.empty() && found.unnamed_share >= kListedShare)
    found.where += fmt::format(", and {:.0f}% in no range", 100 * found.unnamed_share);
  return found;
}

}  // namespace stepscope::diagnosis

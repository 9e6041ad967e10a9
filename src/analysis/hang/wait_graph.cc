#include "analysis/hang/wait_graph.h"

#include <fmt/core.h>

#include <algorithm>
#include <numeric>

#include "analysis/common/rows.h"
#include "analysis/hang/waits.h"
#include "base/text.h"

namespace stepscope::hang {
namespace {

using Edges = std::vector<std::vector<size_t>>;

// The order in which a depth-first search from these nodes leaves them.
void AppendFinished(const Edges& edges, size_t start, std::vector<bool>& seen,
                    std::vector<size_t>& order) {
  if (seen[start]) return;
  seen[start] = true;
  for (std::vector<std::pair<size_t, size_t>> path{{start, 0}}; !path.empty();) {
    auto& [node, next] = path.back();
    if (next == edges[node].size()) {
      order.push_back(node);
      path.pop_back();
    } else if (const size_t target = edges[node][next++]; !seen[target]) {
      seen[target] = true;
      path.emplace_back(target, 0);
    }
  }
}

// The cycles from which no edge leads out. This is Kosaraju's search for strong components.
std::vector<std::vector<size_t>> ClosedCycles(const Edges& edges, const Edges& reversed) {
  std::vector<size_t> order;
  std::vector<bool> seen(edges.size());
  for (size_t node = 0; node < edges.size(); ++node) AppendFinished(edges, node, seen, order);
  seen.assign(edges.size(), false);
  std::vector<std::vector<size_t>> cycles;
  for (auto start = order.rbegin(); start != order.rend(); ++start) {
    std::vector<size_t> nodes;
    AppendFinished(reversed, *start, seen, nodes);
    std::ranges::sort(nodes);
    const auto stays = [&](size_t node) {
      return std::ranges::all_of(
          edges[node], [&](size_t target) { return std::ranges::binary_search(nodes, target); });
    };
    if (nodes.size() > 1 && std::ranges::all_of(nodes, stays)) cycles.push_back(std::move(nodes));
  }
  return cycles;
}

std::string FormText(const RecordedCall& call) {
  return call.name + (call.arguments.empty() ? "" : " of " + call.arguments);
}

// Equal for ranks at the same place, even if their files lie in other folders.
std::string PlaceOf(const CallStack& stack) {
  std::string place(AfterLast(stack.source, ":"));
  for (const std::string_view frame : Split(stack.frames, ';'))
    (place += ';') += Before(frame, " (");
  return place;
}

class RootFinder {
 public:
  explicit RootFinder(const Dumps& dumps) : dumps_(dumps), waits_(FindWaits(dumps)) {}

  Hang Run() && {
    for (const int64_t rank : waits_.all_ranks) {
      if (!dumps_.ranks.contains(rank)) hang_.without_dump.push_back(rank);
    }
    for (const auto& [rank, record] : dumps_.ranks) {
      hang_.stalled |= record.stalled_seconds.has_value();
      if (!record.excuse.empty()) hang_.excuse = fmt::format("rank {} is {}", rank, record.excuse);
    }
    Edges edges(waits_.list.size());
    Edges reversed(edges.size());
    // A suspect is shown with the call in which the most ranks wait for it.
    std::vector<size_t> order(edges.size());
    std::iota(order.begin(), order.end(), 0);
    SortLargestFirst(order, [&](size_t i) { return waits_.list[i].waiting.size(); });
    for (const size_t i : order) {
      const Wait& wait = waits_.list[i];
      for (const int64_t rank : wait.deviating) BlameMismatch(rank, wait);
      // A wait in which members disagree is explained, whoever else is missing from it.
      for (const int64_t rank : wait.deviating.empty() ? wait.awaited : std::vector<int64_t>()) {
        if (const auto* stop = Find(waits_.by_rank, rank)) {
          edges[i].push_back(stop->first);
          reversed[stop->first].push_back(i);
          awaited_.insert(rank);
        } else if (dumps_.ranks.contains(rank)) {
          Blame(rank, "never-arrived", wait.call,
                fmt::format("never entered {}, and is in no other call.",
                            CallText(dumps_, *wait.call)));
        } else {
          absent_.try_emplace(rank, wait.call);
        }
      }
    }
    for (const Wait& wait : waits_.list) {
      BlameUnfinished(wait);
      BlameNewSize(wait);
    }
    for (const std::vector<size_t>& cycle : ClosedCycles(edges, reversed)) BlameCycle(cycle);
    // A rank may lack a dump for many reasons, so it is named only if nothing else explains the
    // hang.
    if (suspects_.empty() && waits_.list.empty() && hang_.stalled) {
      for (const int64_t rank : hang_.without_dump) absent_[rank] = nullptr;
      BlameByStacks();
    }
    if (suspects_.empty() && hang_.without_dump.size() <= dumps_.ranks.size()) {
      for (const auto& [rank, call] : absent_)
        Blame(rank, "no-dump", call,
              call == nullptr ? "stored nothing when the others stalled."
                              : fmt::format("left no dump, and the others are at {}.",
                                            CallText(dumps_, *call)));
    }
    if (hang_.excuse.empty()) hang_.suspects = ValuesOf(suspects_);
    SetDepths(edges, reversed);
    hang_.waits = std::move(waits_.list);
    std::ranges::stable_sort(hang_.waits, {}, &Wait::depth);
    return std::move(hang_);
  }

 private:
  void Blame(int64_t rank, std::string_view reason, const RecordedCall* call,
             std::string evidence) {
    const FlightRecord* record = Find(dumps_.ranks, rank);
    const CallStack* stack = nullptr;
    if (const auto* stop = Find(waits_.by_rank, rank)) stack = &dumps_.stacks[stop->second->stack];
    if (record != nullptr && !record->threads.empty())
      stack = &dumps_.stacks[record->threads[0].second];
    if (stack != nullptr && !stack->function.empty())
      evidence += fmt::format(" It is at {} ({}).", AfterLast(stack->source, "/"), stack->function);
    if (record != nullptr && !record->error.empty() && reason == "never-arrived")
      evidence += fmt::format(" It ended with {}.", record->error);
    suspects_.try_emplace(rank, Suspect{rank, reason, call, std::move(evidence), stack});
  }

  void BlameMismatch(int64_t rank, const Wait& wait) {
    const RecordedCall* own = FindCall(dumps_.ranks.at(rank), *wait.call);
    Blame(rank, "mismatch", own,
          fmt::format("called {} as number {} of group {}, {}.", FormText(*own), own->sequence,
                      own->group,
                      wait.deviation_is_unclear
                          ? "and the members disagree, with no majority to say who is right"
                          : "where the others called " + FormText(*wait.call)));
  }

  // A call that has finished on others but not here may only be late in the dump, unless someone
  // waits for this rank.
  void BlameUnfinished(const Wait& wait) {
    if (!wait.finished_elsewhere || !wait.awaited.empty() || !wait.deviating.empty() ||
        wait.call->is_p2p)
      return;
    for (const int64_t rank : wait.waiting) {
      if (awaited_.contains(rank))
        Blame(
            rank, "unfinished", wait.call,
            fmt::format("never finished {}, although other members did. That points at its device.",
                        CallText(dumps_, *wait.call)));
    }
  }

  // Gloo aborts the rank that is sent more than it expects, so the sender's is the only dump.
  void BlameNewSize(const Wait& wait) {
    const RecordedCall& call = *wait.call;
    if (wait.waiting.size() != 1 || wait.awaited.size() != 1 ||
        dumps_.ranks.contains(wait.awaited[0]))
      return;
    std::vector<std::string_view> earlier;
    for (const RecordedCall& each : dumps_.ranks.at(wait.waiting[0]).calls) {
      if (each.group == call.group && each.name == call.name && each.sequence < call.sequence)
        earlier.push_back(each.arguments);
    }
    if (earlier.size() < 3 || earlier[0] == call.arguments ||
        std::ranges::count(earlier, earlier[0]) < std::ssize(earlier))
      return;
    Blame(wait.waiting[0], "mismatch", &call,
          fmt::format("called {} as number {} of group {}, where it had always given {}. Rank {} "
                      "then left no dump.",
                      FormText(call), call.sequence, call.group, earlier[0], wait.awaited[0]));
  }

  // The fault is with those who broke their own habit or, failing that, with the smaller of two
  // parties.
  void BlameCycle(const std::vector<size_t>& cycle) {
    std::vector<int64_t> ranks;
    std::map<size_t, size_t> parties;
    for (const size_t index : cycle) {
      for (const int64_t rank : waits_.list[index].waiting) {
        if (!awaited_.contains(rank)) continue;
        ranks.push_back(rank);
        ++parties[index];
      }
    }
    const std::string members = RanksText(ranks);
    const size_t largest = parties[KeyOfLargest(parties)];
    const auto narrow = [&](auto is_innocent) {
      return !std::ranges::all_of(ranks, is_innocent) && std::erase_if(ranks, is_innocent) > 0;
    };
    const bool is_clear =
        narrow([&](int64_t rank) { return waits_.by_rank[rank].second->is_habit; }) ||
        (parties.size() == 2 &&
         narrow([&](int64_t rank) { return parties[waits_.by_rank[rank].first] == largest; }));
    for (const int64_t rank : ranks) {
      const RecordedCall* call = waits_.by_rank[rank].second;
      Blame(rank, "cycle", call,
            fmt::format("is in {}, and ranks {} wait for each other in a cycle{}.",
                        CallText(dumps_, *call), members,
                        is_clear ? ", in which it is the odd one"
                                 : ", with nothing to say which of them is wrong"));
    }
  }

  // Without collectives to go by, the rank that is elsewhere than most, or is behind, holds them
  // up.
  void BlameByStacks() {
    std::map<std::string, std::vector<const FlightRecord*>> by_stack;
    for (const auto& [rank, record] : dumps_.ranks) {
      if (!record.threads.empty())
        by_stack[PlaceOf(dumps_.stacks[record.threads[0].second])].push_back(&record);
    }
    if (by_stack.empty() || !hang_.without_dump.empty()) return;
    const auto weight = [](const auto& party) {
      return std::pair(party.second.size(), party.second[0]->step);
    };
    const auto usual = std::ranges::max_element(by_stack, {}, weight);
    if (std::ranges::count(by_stack, weight(*usual), weight) > 1) return;
    for (const auto& [stack, records] : by_stack) {
      for (const FlightRecord* record : records) {
        const bool stands_out = stack != usual->first && record->step <= usual->second[0]->step;
        if (!stands_out && dumps_.ranks.size() > 1) continue;
        Blame(record->rank, "stalled", nullptr,
              fmt::format("has begun no step since step {}, for {:.0f} s{}.",
                          record->step.value_or(0), record->stalled_seconds.value_or(0),
                          stands_out ? ", and is elsewhere than the others" : ""));
      }
    }
  }

  void SetDepths(const Edges& edges, const Edges& reversed) {
    std::vector<size_t> queue;
    std::vector<bool> seen(edges.size());
    for (size_t i = 0; i < edges.size(); ++i) {
      const Wait& wait = waits_.list[i];
      const auto is_root = [&](int64_t rank) { return suspects_.contains(rank); };
      const auto is_idle_root = [&](int64_t rank) {
        return is_root(rank) && !waits_.by_rank.contains(rank);
      };
      seen[i] = edges[i].empty() || std::ranges::any_of(wait.waiting, is_root) ||
                std::ranges::any_of(wait.awaited, is_idle_root);
      if (seen[i]) queue.push_back(i);
    }
    for (size_t next = 0; next < queue.size(); ++next) {
      for (const size_t behind : reversed[queue[next]]) {
        if (seen[behind]) continue;
        seen[behind] = true;
        waits_.list[behind].depth = waits_.list[queue[next]].depth + 1;
        queue.push_back(behind);
      }
    }
  }

  const Dumps& dumps_;
  Waits waits_;
  Hang hang_;
  std::map<int64_t, Suspect> suspects_;
  std::map<int64_t, const RecordedCall*> absent_;
  std::set<int64_t> awaited_;  // Ranks that wait, and that others wait for.
};

}  // namespace

Hang FindHang(const Dumps& dumps) { return RootFinder(dumps).Run(); }

}  // namespace stepscope::hang

#include "analysis/hang/waits.h"

#include <algorithm>

#include "analysis/common/rows.h"
#include "base/text.h"

namespace stepscope::hang {
namespace {

using State = RecordedCall::State;

constexpr int64_t kLargestJob = 1 << 20;
// Each wait looks at all members of its group, so later ones are counted with the group's first.
constexpr size_t kMostWaitsInGroup = 16;

std::vector<int64_t> ParseRanks(std::string_view text) {
  std::vector<int64_t> ranks;
  for (std::string_view part : Split(text, ',')) {
    part.remove_prefix(std::min(part.size(), part.find_first_of("0123456789")));
    const auto rank = ParseNumber<int64_t>(Before(part, "]"));
    if (rank && *rank < kLargestJob) ranks.push_back(*rank);
  }
  return ranks;
}

struct Group {
  std::vector<int64_t> members;
  bool lacks_a_dump = false;
  // The last collective that all members with a dump have entered.
  int64_t entered_by_all = INT64_MAX;
  // Some member has finished this one, so all have entered it, whatever their dumps say.
  int64_t passed = INT64_MIN;
  // The ways in which each collective was called, if some member's dump ends with it.
  std::map<int64_t, std::set<std::pair<std::string_view, std::string_view>>> forms;
};

class WaitFinder {
 public:
  explicit WaitFinder(const Dumps& dumps) : dumps_(dumps) {
    FindMembers();
    FindProgress();
  }

  Waits Run() && {
    std::map<std::string_view, std::map<int64_t, std::vector<int64_t>>> by_collective;
    for (const auto& [rank, record] : dumps_.ranks) {
      const auto call = std::ranges::find_if(
          record.calls,
          [&, &own = record](const RecordedCall& each) { return IsStoppedAt(own, each); });
      if (call == record.calls.end() || found_.outdated.contains(rank)) continue;
      found_.by_rank[rank] = {0, &*call};
      if (!call->is_p2p) by_collective[call->group][call->sequence].push_back(rank);
    }
    for (auto& [rank, stop] : found_.by_rank) {
      if (stop.second->is_p2p) stop.first = AddTransfer(rank, *stop.second);
    }
    for (const auto& [name, by_sequence] : by_collective) {
      const size_t first = found_.list.size();
      for (const auto& [sequence, ranks] : by_sequence) {
        const size_t index =
            found_.list.size() - first < kMostWaitsInGroup ? AddCollective(ranks) : first;
        for (const int64_t rank : ranks) {
          found_.by_rank[rank].first = index;
          found_.list[index].waiting.push_back(rank);
        }
      }
    }
    return std::move(found_);
  }

 private:
  void FindMembers() {
    int64_t size = 0;
    for (const auto& [name, group] : dumps_.groups) {
      for (const int64_t rank : groups_[name].members = ParseRanks(group.ranks))
        size = std::max(size, rank + 1);
    }
    // Gloo lists no members, so they are the ranks that have used the group.
    for (const auto& [rank, record] : dumps_.ranks) {
      size = std::max({size, rank + 1, record.world_size});
      for (const auto& [name, last] : record.last_entered) {
        if (dumps_.groups.at(name).ranks.empty()) groups_[name].members.push_back(rank);
      }
    }
    AddUnlistedMembers(size);
    for (int64_t rank = 0; rank < size; ++rank)
      found_.all_ranks.insert(found_.all_ranks.end(), rank);
    const auto is_world = [](const auto& entry) {
      return entry.second.description == "default_pg";
    };
    const auto world = std::ranges::find_if(dumps_.groups, is_world);
    if (world != dumps_.groups.end() && world->second.ranks.empty())
      groups_[world->first].members.assign(found_.all_ranks.begin(), found_.all_ranks.end());
  }

  // A rank that left no dump is taken to be in the groups that are smaller than the others. If one
  // of those has a single member and no rank is known to be missing, then the last rank is.
  void AddUnlistedMembers(int64_t& size) {
    constexpr size_t kMostMissing = 64;
    std::vector<Group*> unlisted;
    size_t largest = 0;
    for (const auto& [name, group] : dumps_.groups) {
      if (!group.ranks.empty() || group.description == "default_pg" ||
          groups_[name].members.empty())
        continue;
      largest = std::max(largest, unlisted.emplace_back(&groups_[name])->members.size());
    }
    std::vector<int64_t> missing;
    for (int64_t rank = 0; rank < size && missing.size() < kMostMissing; ++rank) {
      if (!dumps_.ranks.contains(rank)) missing.push_back(rank);
    }
    for (Group* group : unlisted) {
      if (group->members.size() == largest) continue;
      if (missing.empty() && group->members.size() == 1) missing.push_back(size++);
      group->members.insert(group->members.end(), missing.begin(), missing.end());
    }
  }

  void FindProgress() {
    for (const auto& [rank, record] : dumps_.ranks) {
      // A call that is only retired is known to have finished if another followed it.
      std::map<std::string_view, int> later;
      for (auto call = record.calls.rbegin(); call != record.calls.rend(); ++call) {
        if (call->is_p2p) continue;
        Group& group = groups_[call->group];
        const bool is_over = call->state == State::kCompleted ||
                             (call->state == State::kRetired && later[call->group] > 0);
        if (call->synchronizes && is_over) group.passed = std::max(group.passed, call->sequence);
        ++later[call->group];
      }
      if (!record.calls.empty())
        groups_[record.calls.back().group].forms[record.calls.back().sequence];
    }
    for (const auto& [rank, record] : dumps_.ranks) {
      for (const RecordedCall& call : record.calls) {
        auto& forms = groups_[call.group].forms;
        if (const auto form = forms.find(call.sequence); form != forms.end() && !call.is_p2p)
          form->second.emplace(call.name, call.arguments);
      }
    }
    for (auto& [name, group] : groups_) {
      for (const int64_t member : group.members) {
        const FlightRecord* record = Find(dumps_.ranks, member);
        group.lacks_a_dump |= record == nullptr;
        if (record == nullptr) continue;
        const int64_t* last = Find(record->last_entered, std::string(name));
        if (last != nullptr && *last < group.passed && record->threads.empty()) {
          found_.outdated.insert(member);
        } else {
          group.entered_by_all = std::min(group.entered_by_all, last == nullptr ? 0 : *last);
        }
      }
    }
  }

  // A retired call failed if some member never made it, or made another.
  bool IsStoppedAt(const FlightRecord& record, const RecordedCall& call) {
    if (call.state != State::kRetired || call.is_p2p) return call.state == State::kPending;
    // The SDK's record of a stall was taken while any failing call was still pending.
    if (record.stalled_seconds && record.error.empty()) return false;
    Group& group = groups_[call.group];
    if (call.sequence > std::max(group.entered_by_all, group.passed)) return true;
    return &call == &record.calls.back() &&
           (group.lacks_a_dump || group.forms[call.sequence].size() > 1);
  }

  size_t AddTransfer(int64_t rank, const RecordedCall& call) {
    Wait& wait = found_.list.emplace_back(Wait{&call, {rank}});
    const auto peer_of = [&](const RecordedCall& each) {
      const std::vector<int64_t>& members = groups_[each.group].members;
      const int64_t place = each.peer.value_or(-1);
      return place >= 0 && place < std::ssize(members) ? members[place] : -1;
    };
    const int64_t peer = peer_of(call);
    const auto* stop = Find(found_.by_rank, peer);
    const bool is_met = stop != nullptr && stop->second->is_p2p &&
                        stop->second->group == call.group && stop->second->name != call.name &&
                        peer_of(*stop->second) == rank;
    wait.finished_elsewhere = peer < 0 || found_.outdated.contains(peer);
    if (!is_met && !wait.finished_elsewhere) wait.awaited.push_back(peer);
    return found_.list.size() - 1;
  }

  // A dump of only unfinished calls has just a count for each group, under a number of its own.
  // That number is taken to be the waiting rank's, if the count is one that the group can have.
  static bool HasFinished(const FlightRecord& member, const FlightRecord& waiter,
                          const RecordedCall& call) {
    if (FindOr(member.last_entered, call.group, INT64_MIN) >= call.sequence) return true;
    const int64_t count = FindOr(member.last_completed, call.group_id, INT64_MIN);
    return count >= call.sequence && count <= waiter.last_entered.at(call.group);
  }

  size_t AddCollective(const std::vector<int64_t>& ranks) {
    const RecordedCall& call = *found_.by_rank[ranks[0]].second;
    Wait wait{&call};
    std::map<std::pair<std::string_view, std::string_view>,
             std::vector<std::pair<int64_t, const RecordedCall*>>>
        by_form;
    for (const int64_t member : groups_[call.group].members) {
      const FlightRecord* record = Find(dumps_.ranks, member);
      const RecordedCall* own = record == nullptr ? nullptr : FindCall(*record, call);
      const auto* stop = Find(found_.by_rank, member);
      if (own != nullptr) by_form[{own->name, own->arguments}].emplace_back(member, own);
      if (stop != nullptr && stop->second == own) continue;
      // A member that has queued the call behind another has not got to it either.
      const bool is_queued =
          own != nullptr ? own->state != State::kCompleted && stop != nullptr && stop->second < own
                         : stop != nullptr && stop->second->group == call.group &&
                               stop->second->sequence < call.sequence;
      if (found_.outdated.contains(member) ||
          (record != nullptr && !is_queued &&
           HasFinished(*record, dumps_.ranks.at(ranks[0]), call))) {
        wait.finished_elsewhere = true;
      } else {
        wait.awaited.push_back(member);
      }
    }
    // The right call is the one that most members made or, in a tie, the one that they usually
    // make.
    const auto weight = [](const auto& form) {
      return std::pair(form.second.size(), std::ranges::count_if(form.second, [](auto& each) {
                         return each.second->is_habit;
                       }));
    };
    if (by_form.size() > 1) {
      const auto usual = std::ranges::max_element(by_form, {}, weight);
      wait.call = usual->second[0].second;
      wait.deviation_is_unclear = std::ranges::count(by_form, weight(*usual), weight) > 1;
      for (const auto& form : by_form) {
        for (size_t i = 0;
             i < form.second.size() && (&form != &*usual || wait.deviation_is_unclear); ++i)
          wait.deviating.push_back(form.second[i].first);
      }
    }
    found_.list.push_back(std::move(wait));
    return found_.list.size() - 1;
  }

  const Dumps& dumps_;
  std::map<std::string_view, Group> groups_;
  Waits found_;
};

}  // namespace

const RecordedCall* FindCall(const FlightRecord& record, const RecordedCall& like) {
  const auto found = std::ranges::find_if(record.calls, [&](const RecordedCall& call) {
    return call.sequence == like.sequence && !call.is_p2p && call.group == like.group;
  });
  return found == record.calls.end() ? nullptr : &*found;
}

Waits FindWaits(const Dumps& dumps) { return WaitFinder(dumps).Run(); }

}  // namespace stepscope::hang

#include "graph/matching.h"

#include <algorithm>
#include <bit>
#include <map>
#include <set>

#include "graph/clocks.h"
#include "graph/dependencies.h"

namespace stepscope::graph {
namespace {

// Members that are matched by time must end within a tenth of the shorter one's duration.
constexpr Picos kEndsApartDivisor = 10;
// The search for an arrival's other members gives up after this many that do not fit.
constexpr size_t kMostMisfits = 16;

using Place = std::pair<uint32_t, DeviceId>;  // A host and one of its devices.

// A hash that is equal on all members of a channel's collectives.
struct Identity {
  uint64_t key = 0;
  bool ordered = true;  // The members run its collectives in the same order.
};

class Matcher {
 public:
  explicit Matcher(JobArrivals hosts) : hosts_(hosts) {
    for (uint32_t host = 0; host < hosts.size(); ++host) {
      result_.matches.emplace_back(hosts[host].arrivals.size());
      for (const Channel& channel : hosts[host].channels) {
        if (channel.is_pair()) pair_users_[channel.group].emplace(host, channel.device);
      }
    }
    for (uint32_t host = 0; host < hosts.size(); ++host) {
      std::vector<Identity>& identities = identities_.emplace_back();
      for (const Channel& channel : hosts[host].channels)
        identities.push_back(IdentityOf(host, channel));
    }
  }

  Matching Run() && {
    result_.clocks.resize(hosts_.size());
    if (HasReplicas()) return std::move(result_);
    MatchBySequence();
    MatchByStep();
    MatchByOrder();
    result_.clocks = AlignClocks(hosts_, result_.rendezvous);
    SplitIntoGroups();
    MatchByTime();
    MeasureWaits();
    return std::move(result_);
  }

 private:
  struct Keyed {
    uint64_t key;
    Member member;
  };

  const Arrival& ArrivalOf(Member m) const { return hosts_[m.host].arrivals[m.arrival]; }
  const Channel& ChannelOf(Member m) const { return hosts_[m.host].channels[ArrivalOf(m).channel]; }
  Identity IdentityOf(Member m) const { return identities_[m.host][ArrivalOf(m).channel]; }
  Place PlaceOf(Member m) const { return {m.host, ChannelOf(m).device}; }
  Match& MatchOf(Member m) { return result_.matches[m.host][m.arrival]; }

  // Hosts that share a rank are of different jobs, and nothing says which others each one meets.
  bool HasReplicas() const {
    std::set<int64_t> ranks;
    return std::ranges::any_of(hosts_, [&](const HostArrivals& host) {
      return host.rank && !ranks.insert(*host.rank).second;
    });
  }

  Identity IdentityOf(uint32_t host, const Channel& channel) const {
    if (!channel.is_pair()) {
      // Members of a known group may send different amounts.
      const bool by_size =
          channel.group.empty() && channel.op.empty() && channel.kind != "all-to-all";
      return {HashOf(channel.kind, channel.group, channel.op, channel.group_size.value_or(0),
                     std::bit_cast<uint64_t>(by_size ? channel.bytes.value_or(0) : 0))};
    }
    const bool sends = channel.kind == "send";
    const bool both_ways = channel.kind == "send-recv";
    if (const std::optional<int64_t> rank = hosts_[host].rank; rank && channel.peer && !both_ways)
      return {sends ? HashOf("pair", *rank, *channel.peer) : HashOf("pair", *channel.peer, *rank)};
    const std::set<Place>& users = pair_users_.at(channel.group);
    const bool is_first = *users.begin() == Place(host, channel.device);
    return {HashOf("pair", channel.group, both_ways ? 2 : sends == is_first), users.size() == 2};
  }

  std::vector<Member> Unmatched() const {
    std::vector<Member> members;
    for (uint32_t host = 0; host < hosts_.size(); ++host) {
      for (uint32_t arrival = 0; arrival < hosts_[host].arrivals.size(); ++arrival) {
        if (result_.matches[host][arrival].rendezvous == kNone) members.push_back({host, arrival});
      }
    }
    return members;
  }

  void Join(std::vector<Member> members, bool inferred) {
    if (members.size() < 2) return;
    for (const Member member : members)
      MatchOf(member).rendezvous = static_cast<uint32_t>(result_.rendezvous.size());
    result_.rendezvous.push_back({std::move(members), inferred});
  }

  // Each key names a list on each device. Joins the first arrivals of those lists, then the second,
  // and so on. Lists of different lengths cannot be paired by order, and are not.
  void JoinLists(const std::vector<Keyed>& arrivals, const HashMap<uint64_t, uint64_t>* lengths) {
    const auto list_of = [&](const Keyed& keyed) {
      return HashOf(keyed.key, keyed.member.host, ChannelOf(keyed.member).device);
    };
    HashMap<uint64_t, uint64_t> counted;
    if (lengths == nullptr) {
      for (const Keyed& keyed : arrivals) ++counted[list_of(keyed)];
      lengths = &counted;
    }
    HashMap<uint64_t, uint64_t> seen;
    HashMap<uint64_t, size_t> group_of;
    std::vector<std::vector<Member>> groups;
    for (const Keyed& keyed : arrivals) {
      const uint64_t list = list_of(keyed);
      const auto [entry, added] =
          group_of.try_emplace(HashOf(keyed.key, lengths->at(list), seen[list]++), groups.size());
      if (added) groups.emplace_back();
      groups[entry->second].push_back(keyed.member);
    }
    for (std::vector<Member>& members : groups) {
      const Channel& channel = ChannelOf(members[0]);
      Join(std::move(members), channel.group.empty() && channel.op.empty());
    }
  }

  // A rank counts its sends and receives alone, so their numbers do not match the peer's.
  void MatchBySequence() {
    std::vector<Keyed> arrivals;
    for (const Member member : Unmatched()) {
      const Channel& channel = ChannelOf(member);
      const std::optional<uint64_t> number = ArrivalOf(member).sequence;
      if (number && !channel.group.empty() && !channel.is_pair())
        arrivals.push_back({HashOf(IdentityOf(member).key, *number), member});
    }
    JoinLists(arrivals, nullptr);
  }

  bool CanMatchByOrder(Member member) const {
    const Channel& channel = ChannelOf(member);
    const bool numbered = ArrivalOf(member).sequence && !channel.group.empty();
    return IdentityOf(member).ordered && (!numbered || channel.is_pair());
  }

  void MatchByStep() {
    std::vector<Keyed> arrivals;
    for (const Member member : Unmatched()) {
      if (const uint64_t marker = ArrivalOf(member).marker; marker != 0 && CanMatchByOrder(member))
        arrivals.push_back({HashOf(IdentityOf(member).key, marker), member});
    }
    JoinLists(arrivals, nullptr);
  }

  // What steps left over lies in steps that only some hosts captured, and must stay unmatched.
  void MatchByOrder() {
    HashSet<uint64_t> matched;
    for (const Rendezvous& each : result_.rendezvous)
      matched.insert(IdentityOf(each.members[0]).key);
    std::vector<Keyed> arrivals;
    for (const Member member : Unmatched()) {
      const uint64_t key = IdentityOf(member).key;
      if (CanMatchByOrder(member) && !matched.contains(key)) arrivals.push_back({key, member});
    }
    HashMap<uint64_t, uint64_t> lengths;
    for (uint32_t host = 0; host < hosts_.size(); ++host) {
      for (size_t i = 0; i < hosts_[host].channels.size(); ++i) {
        const Channel& channel = hosts_[host].channels[i];
        lengths[HashOf(identities_[host][i].key, host, channel.device)] += channel.count;
      }
    }
    JoinLists(arrivals, &lengths);
  }

  PicoSum SharedEnd(Member member) const {
    const std::optional<ClockOffset>& clock = result_.clocks[member.host];
    return PicoSum{hosts_[member.host].origin_unix_ns.value_or(0)} * kNanosecond +
           ArrivalOf(member).time.end - static_cast<PicoSum>(clock ? clock->ms * kMillisecond : 0);
  }

  // XLA runs one instruction in several groups of devices. Those that end together are a group.
  void SplitIntoGroups() {
    for (Rendezvous& whole : std::exchange(result_.rendezvous, {})) {
      std::vector<Member>& members = whole.members;
      const Channel& channel = ChannelOf(members[0]);
      const size_t size = channel.group_size.value_or(0);
      if (size == 0 || members.size() <= size || channel.kind == "collective-permute") {
        Join(std::move(members), whole.inferred);
        continue;
      }
      std::ranges::stable_sort(members, {}, [&](Member member) { return SharedEnd(member); });
      for (const Member member : members) MatchOf(member).rendezvous = kNone;
      for (std::span rest(members); !rest.empty();
           rest = rest.subspan(std::min(size, rest.size()))) {
        const std::span group = rest.first(std::min(size, rest.size()));
        Join({group.begin(), group.end()}, /*inferred=*/true);
      }
    }
  }

  bool EndTogether(Member first, Member later) const {
    const Picos shorter = std::min(ArrivalOf(first).busy, ArrivalOf(later).busy);
    return SharedEnd(later) - SharedEnd(first) <= std::max(kWakeUp, shorter / kEndsApartDivisor);
  }

  static bool CanPair(const Channel& a, const Channel& b) {
    const bool opposite = a.kind != b.kind || a.kind == "send-recv";
    return opposite && !(a.peer && b.peer) && (!a.bytes || !b.bytes || a.bytes == b.bytes);
  }

  void MatchByTime() {
    std::vector<Keyed> left;
    for (const Member member : Unmatched()) {
      if (ChannelOf(member).is_pair()) {
        left.push_back({0, member});
      } else if (CanMatchByOrder(member) && ChannelOf(member).group_size != 1U) {
        left.push_back({IdentityOf(member).key, member});
      }
    }
    std::ranges::stable_sort(left, {}, [&](const Keyed& keyed) {
      return std::pair(keyed.key, SharedEnd(keyed.member));
    });
    for (size_t i = 0; i < left.size(); ++i) {
      const Member first = left[i].member;
      if (MatchOf(first).rendezvous != kNone) continue;
      const Channel& channel = ChannelOf(first);
      const size_t size = channel.is_pair() ? 2 : channel.group_size.value_or(kNone);
      std::vector<Member> members{first};
      std::set<Place> places{PlaceOf(first)};
      for (size_t next = i + 1; next < left.size() && members.size() < size; ++next) {
        const Member other = left[next].member;
        if (left[next].key != left[i].key || !EndTogether(first, other) ||
            next - i > members.size() + kMostMisfits)
          break;
        const bool fits = !channel.is_pair() || CanPair(channel, ChannelOf(other));
        if (fits && MatchOf(other).rendezvous == kNone && places.insert(PlaceOf(other)).second)
          members.push_back(other);
      }
      Join(std::move(members), /*inferred=*/true);
    }
  }

  void MeasureWaits() {
    std::map<std::pair<Place, double>, Picos> quickest_by_size;
    for (uint32_t host = 0; host < hosts_.size(); ++host) {
      for (const Arrival& arrival : hosts_[host].arrivals) {
        const Channel& channel = hosts_[host].channels[arrival.channel];
        if (!channel.is_pair() || !channel.bytes) continue;
        Picos& quickest =
            quickest_by_size.try_emplace({{host, channel.device}, *channel.bytes}, arrival.busy)
                .first->second;
        quickest = std::min(quickest, arrival.busy);
      }
    }
    for (const Member member : Unmatched()) {
      const Channel& channel = ChannelOf(member);
      if (channel.is_pair() && channel.bytes) {
        MatchOf(member).wait =
            ArrivalOf(member).busy - quickest_by_size.at({PlaceOf(member), *channel.bytes});
      }
    }
    for (const Rendezvous& each : result_.rendezvous) {
      Picos quickest = kTimeLimit;
      for (const Member member : each.members)
        quickest = std::min(quickest, ArrivalOf(member).busy);
      for (const Member member : each.members)
        MatchOf(member).wait = ArrivalOf(member).busy - quickest;
    }
  }

  JobArrivals hosts_;
  std::map<std::string_view, std::set<Place>> pair_users_;  // By group.
  std::vector<std::vector<Identity>> identities_;           // By host and channel.
  Matching result_;
};

}  // namespace

Matching MatchCollectives(JobArrivals hosts) { return Matcher(hosts).Run(); }

}  // namespace stepscope::graph

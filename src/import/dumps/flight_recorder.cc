#include <fmt/core.h>

#include <algorithm>

#include "base/error.h"
#include "base/text.h"
#include "import/dumps/dumps.h"
#include "import/dumps/stacks.h"

namespace stepscope::dumps {
namespace {

using State = RecordedCall::State;

constexpr int64_t kLargestJob = 1 << 20;
// Of the finished calls, only the last ones can bear on a hang. Of the others, only the first do.
constexpr size_t kMostFinished = 48;
constexpr size_t kMostPending = 256;
constexpr size_t kCallsInDoubt = 4;
constexpr size_t kLongestName = 200;

// The last number in "trace_12" or "rank12.host".
std::optional<int64_t> RankIn(std::string_view name) {
  constexpr std::string_view kDigits = "0123456789";
  if (const size_t at = name.rfind("rank"); at != std::string_view::npos && at + 5 <= name.size()) {
    const std::string_view rest = name.substr(at + (IsDigit(name[at + 4]) ? 4 : 5));
    if (const auto rank = ParseNumber<int64_t>(rest.substr(0, rest.find_first_not_of(kDigits))))
      return rank;
  }
  name = name.substr(0, name.find_last_of(kDigits) + 1);
  return ParseNumber<int64_t>(name.substr(name.find_last_not_of(kDigits) + 1));
}

class Reader {
 public:
  explicit Reader(const Document& document) : document_(document), stacks_(document) {}

  FlightRecord Read(std::string_view stem) && {
    const Ref root = document_.root;
    const std::optional<int64_t> rank =
        Integer(root, "rank") ? Integer(root, "rank") : RankIn(stem);
    if (!rank || *rank < 0 || *rank >= kLargestJob)
      throw Error(
          "is a flight-recorder dump, but its name does not give its rank; name it as PyTorch "
          "does, such as trace_3");
    record_.rank = *rank;
    record_.world_size =
        std::clamp<int64_t>(Integer(root, "world_size").value_or(0), 0, kLargestJob);
    size_t budget = size_t{64} << 20;  // Shared text could be copied without end.
    for (const auto& [name, config] : document_.Members(document_.At(root, "pg_config"))) {
      const std::string_view ranks =
          document_.Text(document_.At(config, "ranks")).substr(0, budget);
      budget -= ranks.size();
      record_.groups[NameOf(name)] = {Text(config, "desc"),
                                      std::string(ranks == "[]" ? "" : ranks)};
    }
    ReadCalls(document_.Items(document_.At(root, "entries")));
    if (std::ranges::count(record_.calls, State::kPending, &RecordedCall::state) ==
        std::ssize(record_.calls)) {
      for (const auto& [id, status] : document_.Members(document_.At(root, "pg_status")))
        record_.last_completed[document_.Integer(id).value_or(-1)] =
            Integer(status, "last_completed_collective").value_or(-1);
    }
    if (const auto seconds = Integer(root, "stalled_seconds")) record_.stalled_seconds = *seconds;
    record_.step = Integer(root, "step");
    record_.error = Text(root, "error");
    record_.excuse = Text(root, "excuse");
    for (const Ref thread : document_.Items(document_.At(root, "threads")))
      record_.threads.emplace_back(Text(thread, "name"),
                                   stacks_.Add(document_.At(thread, "frames")));
    record_.stacks = std::move(stacks_.list);
    return std::move(record_);
  }

 private:
  std::optional<int64_t> Integer(Ref dict, std::string_view key) const {
    return document_.Integer(document_.At(dict, key));
  }
  std::string NameOf(Ref value) const {
    if (value.type() == Ref::kSmall) return std::to_string(value.index());
    return std::string(document_.Text(value).substr(0, kLongestName));
  }
  std::string Text(Ref dict, std::string_view key) const { return NameOf(document_.At(dict, key)); }

  // Members may give other shapes, but not another count or type.
  std::string ArgumentsOf(Ref entry) const {
    double count = 0;
    for (const Ref shape : document_.Items(document_.At(entry, "input_sizes"))) {
      double elements = 1;
      for (const Ref size : document_.Items(shape))
        elements *= static_cast<double>(document_.Integer(size).value_or(0));
      count += elements;
    }
    const std::span<const Ref> types = document_.Items(document_.At(entry, "input_dtypes"));
    return fmt::format("{:.0f} {}", count, types.empty() ? "elements" : NameOf(types[0]));
  }

  RecordedCall ReadCall(Ref entry) {
    const std::span<const Ref> group = document_.Items(document_.At(entry, "process_group"));
    const std::string full_name = Text(entry, "profiling_name");
    const std::string_view name = AfterLast(full_name, ":");  // Such as "recv 3<-0".
    RecordedCall call{.group = group.empty() ? Text(entry, "pg_id") : NameOf(group[0]),
                      .group_id = Integer(entry, "pg_id").value_or(-1),
                      .name = std::string(Before(name, " "))};
    ProcessGroup& described = record_.groups[call.group];
    if (group.size() > 1 && described.description.empty()) described.description = NameOf(group[1]);
    call.is_p2p = Integer(entry, "is_p2p") == 1 || IsAnyOf(call.name, {"send", "recv"});
    call.sequence = Integer(entry, call.is_p2p ? "p2p_seq_id" : "collective_seq_id")
                        .value_or(Integer(entry, "seq_id").value_or(0));
    if (Contains(name, "-"))
      call.peer = ParseNumber<int64_t>(AfterLast(name, Contains(name, "->") ? "->" : "<-"));
    const bool all_take_part =
        ContainsAny(name, {"all_reduce", "allreduce", "all_gather", "allgather", "reduce_scatter"});
    call.synchronizes = all_take_part || Contains(name, "barrier");
    if ((all_take_part || IsAnyOf(name, {"broadcast", "reduce"})) &&
        !ContainsAny(name, {"sparse", "barrier"}))
      call.arguments = ArgumentsOf(entry);
    if (Integer(entry, "retired") == 1) call.state = State::kRetired;
    if (Text(entry, "state") == "completed") call.state = State::kCompleted;
    return call;
  }

  void ReadCalls(std::span<const Ref> entries) {
    std::vector<RecordedCall> calls;
    HashSet<uint64_t> successions;
    uint64_t previous = 0;
    size_t doubted_until = 0;
    bool has_looped = false;
    for (size_t i = 0; i < entries.size(); ++i) {
      RecordedCall& call = calls.emplace_back(ReadCall(entries[i]));
      const uint64_t own = HashOf(call.group, call.name, call.arguments);
      const bool is_new_order = successions.insert(HashOf(previous, own)).second;
      const bool is_new_call = successions.insert(own).second;
      // Known calls in a new order put the rank's next few calls in doubt too.
      if (is_new_order && !is_new_call && std::exchange(has_looped, true))
        doubted_until = i + kCallsInDoubt;
      call.is_habit = !is_new_order && i >= doubted_until;
      previous = own;
      if (!call.is_p2p) record_.last_entered[call.group] = call.sequence;
      // If the next call came only after this one's time limit, this one failed.
      const auto created = [&](size_t at) {
        return static_cast<double>(Integer(entries[at], "time_created_ns").value_or(0)) / 1e6;
      };
      const auto limit = static_cast<double>(Integer(entries[i], "timeout_ms").value_or(0));
      if (call.state == State::kRetired && i + 2 == entries.size() && limit > 0 &&
          created(i + 1) - created(i) >= limit)
        call.synchronizes = false;
    }
    // Calls that were batched end with an entry that has the state of them all.
    for (size_t i = calls.size(), batch = i; i-- > 0;) {
      const bool is_inside =
          batch < calls.size() && calls[batch].group == calls[i].group &&
          (calls[batch].sequence == calls[i].sequence ||
           (calls[i].is_p2p && calls[i].name != "coalesced" &&
            Text(entries[i], "p2p_seq_id") == Text(entries[batch], "p2p_seq_id")));
      if (is_inside) calls[i].state = calls[batch].state;
      if (!is_inside) batch = calls[i].name == "coalesced" ? i : calls.size();
    }
    const auto first_pending = static_cast<size_t>(
        std::ranges::find(calls, State::kPending, &RecordedCall::state) - calls.begin());
    size_t pending = 0;
    for (size_t i = first_pending - std::min(first_pending, kMostFinished); i < calls.size(); ++i) {
      const bool is_late = i + kMostFinished >= calls.size() || i < first_pending;
      const bool is_kept = calls[i].state == State::kPending ? ++pending <= kMostPending : is_late;
      if (!is_kept || (calls[i].is_p2p && calls[i].name == "coalesced")) continue;
      calls[i].stack = stacks_.Add(document_.At(entries[i], "frames"));
      // DDP starts many collectives before it waits for any, so one that follows proves nothing.
      if (calls[i].state == State::kRetired &&
          stacks_.traits[calls[i].stack].pass == Pass::kBackward)
        calls[i].synchronizes = false;
      record_.calls.push_back(std::move(calls[i]));
    }
  }

  const Document& document_;
  Stacks stacks_;
  FlightRecord record_;
};

}  // namespace

FlightRecord ReadFlightRecord(const Document& document, std::string_view stem) {
  return Reader(document).Read(stem);
}

}  // namespace stepscope::dumps

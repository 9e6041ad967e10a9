// Joins the ranks' dumps, and puts what was found in them into words.

#include <fmt/format.h>

#include <algorithm>

#include "analysis/common/rows.h"
#include "analysis/hang/wait_graph.h"
#include "base/text.h"

namespace stepscope::hang {

void Dumps::AddRank(FlightRecord record, const std::vector<CallStack>& own_stacks) {
  const auto share = [&](uint32_t& stack) {
    const auto [entry, added] = stack_ids_.try_emplace(own_stacks[stack].frames, stacks.size());
    if (added) stacks.push_back(own_stacks[stack]);
    stack = entry->second;
  };
  for (RecordedCall& call : record.calls) share(call.stack);
  for (auto& [name, stack] : record.threads) share(stack);
  record.groups = {};
  record.stacks = std::vector<CallStack>();
  repeated += ranks.try_emplace(record.rank, std::move(record)).second ? 0 : 1;
}

void Dumps::Add(const FlightRecord& record) {
  groups = record.groups;
  AddRank(record, record.stacks);
}

void Dumps::Add(const Dumps& more) {
  for (const auto& [name, group] : more.groups) {
    ProcessGroup& known = groups[name];
    if (known.ranks.empty()) known.ranks = group.ranks;
    if (known.description.empty()) known.description = group.description;
  }
  for (const auto& [rank, record] : more.ranks) AddRank(record, more.stacks);
  repeated += more.repeated;
}

std::string RanksText(std::vector<int64_t> ranks) {
  constexpr size_t kMostRuns = 32;
  std::ranges::sort(ranks);
  std::vector<std::string> runs;
  for (size_t first = 0, last = 0; first < ranks.size(); first = ++last) {
    if (runs.size() == kMostRuns)
      return fmt::format("{} and {} more", fmt::join(runs, ", "), ranks.size() - first);
    while (last + 1 < ranks.size() && ranks[last + 1] <= ranks[last] + 1) ++last;
    runs.push_back(ranks[last] == ranks[first] ? std::to_string(ranks[first])
                                               : fmt::format("{}-{}", ranks[first], ranks[last]));
  }
  return fmt::format("{}", fmt::join(runs, ", "));
}

std::string CallText(const Dumps& dumps, const RecordedCall& call) {
  const std::string& description = dumps.groups.at(call.group).description;
  return fmt::format("{} {} of group {}{}", call.name, call.sequence, call.group,
                     IsAnyOf(description, {"", "undefined"}) ? "" : " (" + description + ')');
}

namespace {

std::string_view AdviceFor(std::string_view reason) {
  if (reason == "never-arrived" || reason == "stalled")
    return "Look at where that rank is, or at its log: a loader, a lock, or a branch that the "
           "others did not take. The other ranks only wait for it.";
  if (reason == "mismatch")
    return "Every member must make the same calls in the same order, with the same sizes and "
           "types. Look for a branch or a shape that depends on the rank or its data.";
  if (reason == "cycle")
    return "Call the groups' collectives in the same order on all ranks, and skip none on only "
           "some.";
  if (reason == "no-dump")
    return "Look at that rank's log and machine. It may have crashed, been killed for memory, or "
           "been stopped.";
  return "Look at that rank's GPU: its Xid errors in dmesg, and its link to the others.";
}

}  // namespace

Failure DescribeHang(const Dumps& dumps, const Hang& hang) {
  if (!hang.excuse.empty())
    return {.evidence =
                fmt::format("No step has ended for a while, but {}, which may rightly take long.",
                            hang.excuse)};
  size_t waiting = 0;
  for (const Wait& wait : hang.waits) waiting += wait.waiting.size();
  Failure failure{.code = "hang", .high = true};
  if (!hang.suspects.empty()) {
    constexpr size_t kMostTold = 3;
    const std::vector<int64_t> ranks = Collect(hang.suspects, &Suspect::rank);
    failure.subject = (ranks.size() == 1 ? "rank " : "ranks ") + RanksText(ranks);
    failure.evidence = fmt::format("The job is held up by {}.", failure.subject);
    for (const Suspect& suspect : std::span(hang.suspects).first(std::min(ranks.size(), kMostTold)))
      failure.evidence += fmt::format(" Rank {} {}", suspect.rank, suspect.evidence);
    if (waiting > 0)
      failure.evidence += fmt::format(" {} rank{} stopped in communication.", waiting,
                                      waiting == 1 ? " is" : "s are");
    failure.advice = AdviceFor(hang.suspects[0].reason);
    return failure;
  }
  const auto root = std::ranges::find_if(hang.waits, [](const Wait& wait) {
    return wait.awaited.empty() && !wait.finished_elsewhere;
  });
  if (root != hang.waits.end()) {
    failure.subject = "group " + root->call->group;
    failure.evidence = fmt::format(
        "Every member entered {}, and none finished it. That points at the network or a device, "
        "and not at the job's code.",
        CallText(dumps, *root->call));
    if (dumps.groups.at(root->call->group).ranks.empty())
      failure.evidence +=
          " The dumps do not list the group's members, so one that left no dump would go "
          "unnoticed.";
    failure.advice = fmt::format(
        "Check the links and the devices of ranks {}, and run again with NCCL_DEBUG=INFO.",
        RanksText(root->waiting));
  } else if (waiting > 0 && hang.without_dump.size() > dumps.ranks.size()) {
    failure.subject = "group " + hang.waits[0].call->group;
    failure.evidence =
        fmt::format("Ranks wait in {}, but most ranks' dumps are missing, so nobody can be named.",
                    CallText(dumps, *hang.waits[0].call));
    failure.advice = "Gather the dumps of all machines into one folder.";
  } else if (hang.stalled) {
    const FlightRecord& first = dumps.ranks.begin()->second;
    failure.subject = first.threads.empty() ? "" : dumps.stacks[first.threads[0].second].source;
    failure.evidence =
        fmt::format("Steps stopped on all ranks, and none stands out. Rank {} is at {}.",
                    first.rank, failure.subject);
    failure.advice =
        "Look at what they share, such as storage or the network. `stepscope hang --table threads` "
        "has their stacks.";
  } else {
    const bool lists_ranks = std::ranges::any_of(
        dumps.groups, [](const auto& entry) { return !entry.second.ranks.empty(); });
    return {.evidence =
                fmt::format("No rank waits for another, so these dumps show no hang.{}",
                            lists_ranks ? ""
                                        : fmt::format(" They do not give the job's size: if it had "
                                                      "more than {} ranks, look at the rest.",
                                                      dumps.ranks.size()))};
  }
  return failure;
}

}  // namespace stepscope::hang

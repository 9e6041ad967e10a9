#include <fmt/core.h>

#include "analysis/analysis.h"
#include "analysis/common/rows.h"
#include "analysis/hang/wait_graph.h"

namespace stepscope {
namespace {

using hang::Suspect;

std::string_view PartOf(const CallStack* stack, std::string CallStack::*part) {
  return stack == nullptr || stack->function.empty() ? std::string_view() : stack->*part;
}

constexpr std::string_view kStackMeaning =
    "The Python frames, outermost first, separated by semicolons.";

const Schema<Suspect> kSuspects{
    "suspects",
    "The ranks at the root of the wait. Those that only wait for them are not listed.",
    {{"rank", Unit::kInteger, &Suspect::rank, "The rank."},
     {"reason", Unit::kText, &Suspect::reason,
      "never-arrived, mismatch, cycle, unfinished, no-dump or stalled."},
     {"group", Unit::kText,
      [](const Suspect& s) { return s.call ? std::string_view(s.call->group) : ""; },
      "The name of the process group."},
     {"sequence", Unit::kInteger,
      [](const Suspect& s) { return s.call ? std::optional(s.call->sequence) : std::nullopt; },
      "The collective's number in that group."},
     {"collective", Unit::kText,
      [](const Suspect& s) { return s.call ? std::string_view(s.call->name) : ""; }, "Its kind."},
     {"source", Unit::kText, [](const Suspect& s) { return PartOf(s.stack, &CallStack::source); },
      "The line of the user's code at which the rank is, if that was recorded."},
     {"evidence", Unit::kText, &Suspect::evidence, "What the rank did.", kDetail},
     {"stack", Unit::kText, [](const Suspect& s) { return PartOf(s.stack, &CallStack::frames); },
      kStackMeaning, kDetail}}};

struct WaitRow : RecordedCall {
  int64_t depth;
  size_t count;
  std::string waiting;
  std::string awaited;
  std::string suspects;
  std::string_view description;
  const CallStack* caller;
};

const Schema<WaitRow> kWaits{
    "waits",
    "Who waits for whom: one row for each call in which ranks are stopped, nearest to the root "
    "first.",
    {{"depth", Unit::kInteger, &WaitRow::depth, "How many other waits lie between it and a root."},
     {"waiting", Unit::kText, &WaitRow::waiting, "The ranks that are stopped in it."},
     {"count", Unit::kInteger, &WaitRow::count, "How many they are.", kDetail},
     {"waits_for", Unit::kText, &WaitRow::awaited,
      "The members that have not got to it, or that made another call."},
     {"suspects", Unit::kText, &WaitRow::suspects, "The suspects among both.", kDetail},
     {"collective", Unit::kText, &WaitRow::name, "Its kind."},
     {"arguments", Unit::kText, &WaitRow::arguments, "Its number of elements and their type.",
      kDetail},
     {"group", Unit::kText, &WaitRow::group, "The name of the process group."},
     {"description", Unit::kText, &WaitRow::description, "What the group is for."},
     {"sequence", Unit::kInteger, &WaitRow::sequence, "Its number in that group."},
     {"source", Unit::kText, [](const WaitRow& w) { return PartOf(w.caller, &CallStack::source); },
      "The line of the user's code that called it."},
     {"stack", Unit::kText, [](const WaitRow& w) { return PartOf(w.caller, &CallStack::frames); },
      kStackMeaning, kDetail}}};

struct ThreadRow {
  std::string ranks;
  std::string_view name;
  const CallStack* stack;
};

const Schema<ThreadRow> kThreads{
    "threads",
    "Where the Python threads were, if the SDK stored that. Ranks with the same stack share a row.",
    {{"ranks", Unit::kText, &ThreadRow::ranks, "The ranks."},
     {"thread", Unit::kText, &ThreadRow::name, "The thread's name."},
     {"source", Unit::kText, [](const ThreadRow& t) { return std::string_view(t.stack->source); },
      "The innermost line of the user's code."},
     {"stack", Unit::kText, [](const ThreadRow& t) { return std::string_view(t.stack->frames); },
      kStackMeaning}}};

struct HangSummary : Failure {
  size_t dumps;
  std::string missing;
};

const Schema<HangSummary> kSummary =
    Schema<HangSummary>(
        "summary", "One row.",
        {{"verdict", Unit::kText, &HangSummary::evidence, "What was found, in words."},
         {"hung", Unit::kFlag, &HangSummary::high, "Whether the dumps show a hang."},
         {"advice", Unit::kText, &HangSummary::advice, "What to try."},
         {"dumps", Unit::kInteger, &HangSummary::dumps,
          "The number of ranks whose dumps were read."},
         {"missing", Unit::kText, &HangSummary::missing, "The ranks that have none."}})
        .Indivisible();

Table WaitsTable(const hang::Dumps& dumps, const hang::Hang& found) {
  std::set<int64_t> blamed;
  for (const Suspect& suspect : found.suspects) blamed.insert(suspect.rank);
  return kWaits.Fill(Collect(found.waits, [&](const hang::Wait& wait) {
    const std::vector<int64_t>& awaited = wait.deviating.empty() ? wait.awaited : wait.deviating;
    std::vector<int64_t> suspects = wait.waiting;
    suspects.insert(suspects.end(), awaited.begin(), awaited.end());
    std::erase_if(suspects, [&](int64_t rank) { return !blamed.contains(rank); });
    // The SDK records where the thread is, and not where the call was made.
    uint32_t stack = wait.call->stack;
    const auto& threads = dumps.ranks.at(wait.waiting[0]).threads;
    if (dumps.stacks[stack].function.empty() && !threads.empty()) stack = threads[0].second;
    return WaitRow{*wait.call,
                   wait.depth,
                   wait.waiting.size(),
                   hang::RanksText(wait.waiting),
                   hang::RanksText(awaited),
                   hang::RanksText(suspects),
                   dumps.groups.at(wait.call->group).description,
                   &dumps.stacks[stack]};
  }));
}

Table ThreadsTable(const hang::Dumps& dumps) {
  std::map<std::tuple<bool, std::string_view, uint32_t>, std::vector<int64_t>> alike;
  for (const auto& [rank, record] : dumps.ranks) {
    for (size_t i = 0; i < record.threads.size(); ++i)
      alike[{i > 0, record.threads[i].first, record.threads[i].second}].push_back(rank);
  }
  return kThreads.Fill(Collect(alike, [&](const auto& entry) {
    return ThreadRow{hang::RanksText(entry.second), std::get<1>(entry.first),
                     &dumps.stacks[std::get<2>(entry.first)]};
  }));
}

class FindSuspects : public SummingAnalysis<hang::Dumps> {
 public:
  using SummingAnalysis::SummingAnalysis;

  static Summary Summarize(const Trace& trace) {
    Summary summary;
    if (trace.flight) summary.Add(*trace.flight);
    return summary;
  }

  void Finish(Result& result) {
    const hang::Hang found = hang::FindHang(merged_);
    HangSummary summary{hang::DescribeHang(merged_, found), merged_.ranks.size(),
                        hang::RanksText(found.without_dump)};
    if (merged_.ranks.empty())
      summary.evidence = "There is no dump here, so nothing is known of a hang.";
    result.tables = {kSuspects.Fill(found.suspects), WaitsTable(merged_, found),
                     ThreadsTable(merged_), kSummary.Fill({summary})};
    result.caveats.Add(
        "no-dumps", "Give the folder of a job's flight-recorder dumps, or a run that has stalled.",
        merged_.ranks.empty() ? 1 : 0);
    result.caveats.Add("ranks-missing",
                       fmt::format("These ranks have no dump: {}.", summary.missing),
                       found.without_dump.size());
    result.caveats.Add("ranks-repeated",
                       "Some ranks have several dumps, and only the first of each is read. Give "
                       "the dumps of one failure.",
                       merged_.repeated);
  }
};

}  // namespace

Command DeclareHang() {
  return {.name = "hang",
          .summary = "Which rank holds up a hung job, from its flight-recorder dumps.",
          .tables = {kSuspects.spec(), kWaits.spec(), kThreads.spec(), kSummary.spec()},
          .work = Start<FindSuspects>,
          .screen = {.layout = Screen::Layout::kVerdict, .tables = 2, .defaults = {{"top", "30"}}},
          .contents = {[](const Result& result) { return HasRows(result, kSummary.spec()); }}};
}

}  // namespace stepscope

#include "timeline/search.h"

#include "analysis/common/names.h"
#include "analysis/common/program_names.h"
#include "base/text.h"

namespace stepscope::timeline {

bool Pattern::Matches(const Row& row, const Label& label) const {
  if (!lower_text.empty()) return Contains(Lowercase(row.Title(label)), lower_text);
  if (label.op == kNone) return false;
  const Op& found = row.trace->ops[label.op];
  const auto agrees = [](std::string_view wanted, std::string_view own) {
    return wanted.empty() || FitsStarred(wanted, own.empty() ? kAbsent : own);
  };
  if (!FitsStarred(op, found.name) || !agrees(scope, found.scope) || !agrees(source, found.source))
    return false;
  const ProgramKey key = KeyOf(*row.trace, found.program);
  return agrees(program, key.name) && agrees(program_id, key.id);
}

namespace {

Found SearchRows(const Timeline& timeline, bool (*is_searched)(const Row&), const Pattern& pattern,
                 const Cursor& from, bool backward) {
  constexpr size_t kDensityBins = 400;
  const Picos bin_width = timeline.end() / kDensityBins + 1;
  Found found{.density = std::vector<uint32_t>(kDensityBins)};
  // "First" and "ahead" are in the direction of the search.
  const auto precedes = [&](const Cursor& a, const Cursor& b) { return backward ? b < a : a < b; };
  std::optional<Cursor> first;
  std::optional<Cursor> first_ahead;
  uint64_t ahead = 0;
  enum class Verdict : uint8_t { kUnknown, kNo, kYes };
  std::vector<Verdict> verdicts;
  for (size_t id = 0; id < timeline.rows().size(); ++id) {
    const Row& row = timeline.rows()[id];
    if (!is_searched(row)) continue;
    verdicts.assign(row.labels.size(), Verdict::kUnknown);
    for (EventId event = row.spans.first; event < row.spans.end; ++event) {
      Verdict& verdict = verdicts[row.spans.events->label[event]];
      if (verdict == Verdict::kUnknown)
        verdict = pattern.Matches(row, row.label(event)) ? Verdict::kYes : Verdict::kNo;
      if (verdict == Verdict::kNo) continue;
      const Cursor match{row.spans.start(event), Place{id, event}};
      ++found.total;
      ++found.density[std::clamp<Picos>(match.time / bin_width, 0, kDensityBins - 1)];
      if (!first || precedes(match, *first)) first = match;
      if (!precedes(from, match)) continue;
      ++ahead;
      if (!first_ahead || precedes(match, *first_ahead)) first_ahead = match;
    }
  }
  if (found.total == 0) return found;
  found.place = first_ahead.value_or(*first).place;
  const uint64_t remaining = first_ahead ? ahead : found.total;
  found.rank = backward ? remaining : found.total - remaining + 1;
  return found;
}

}  // namespace

Found Search(const Timeline& timeline, const Pattern& pattern, const Cursor& from, bool backward) {
  const auto among = [&](bool (*is_searched)(const Row&)) {
    return SearchRows(timeline, is_searched, pattern, from, backward);
  };
  // An op's executions are counted once, on its device's row of ops, and not again by kernel.
  if (pattern.lower_text.empty())
    return among([](const Row& row) { return row.kind == RowKind::kOps; });
  Found recorded = among([](const Row& row) { return !row.derived; });
  if (recorded.total > 0) return recorded;
  return among([](const Row& row) { return row.derived != nullptr; });
}

}  // namespace stepscope::timeline

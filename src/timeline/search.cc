#include "timeline/search.h"

#include "analysis/common/program_names.h"
#include "base/text.h"

namespace stepscope::timeline {
namespace {

constexpr size_t kDensityBins = 400;

using Key = std::pair<Picos, std::optional<Place>>;

void KeepLeast(std::optional<Key>& least, const Key& key) {
  if (!least || key < *least) least = key;
}
void KeepMost(std::optional<Key>& most, const Key& key) {
  if (!most || key > *most) most = key;
}

}  // namespace

bool Pattern::Matches(const Row& row, const Label& label) const {
  if (!lower_text.empty()) return Contains(Lowercase(row.Title(label)), lower_text);
  if (label.op == kNone) return false;
  const Op& found = row.trace->ops[label.op];
  if (found.name != op || (!scope.empty() && found.scope != scope)) return false;
  const ProgramKey key = KeyOf(*row.trace, found.program);
  return (program.empty() || key.name == program) && (program_id.empty() || key.id == program_id);
}

Found Search(const Timeline& timeline, const Pattern& pattern, const Cursor& from, bool backward) {
  const Key cursor(from.time, from.place);
  const Picos bin_width = timeline.end() / kDensityBins + 1;
  Found found{.density = std::vector<uint32_t>(kDensityBins)};
  std::optional<Key> first;
  std::optional<Key> last;
  std::optional<Key> next;
  std::optional<Key> previous;
  uint64_t before = 0;
  uint64_t after = 0;
  enum class Verdict : uint8_t { kUnknown, kNo, kYes };
  std::vector<Verdict> verdicts;
  for (size_t id = 0; id < timeline.rows().size(); ++id) {
    const Row& row = timeline.rows()[id];
    // An op's executions are counted once, on its device's row of ops, and not again by kernel.
    if (pattern.lower_text.empty() && row.kind != RowKind::kOps) continue;
    verdicts.assign(row.labels.size(), Verdict::kUnknown);
    for (EventId event = row.spans.first; event < row.spans.end; ++event) {
      Verdict& verdict = verdicts[row.spans.events->label[event]];
      if (verdict == Verdict::kUnknown)
        verdict = pattern.Matches(row, row.label(event)) ? Verdict::kYes : Verdict::kNo;
      if (verdict == Verdict::kNo) continue;
      const Key key(row.spans.start(event), Place{id, event});
      ++found.total;
      ++found.density[std::clamp<Picos>(key.first / bin_width, 0, kDensityBins - 1)];
      KeepLeast(first, key);
      KeepMost(last, key);
      if (key < cursor) {
        ++before;
        KeepMost(previous, key);
      } else if (key > cursor) {
        ++after;
        KeepLeast(next, key);
      }
    }
  }
  if (found.total == 0) return found;
  found.place = (backward ? previous.value_or(*last) : next.value_or(*first)).second;
  if (backward) {
    found.rank = previous ? before : found.total;
  } else {
    found.rank = next ? found.total - after + 1 : 1;
  }
  return found;
}

}  // namespace stepscope::timeline

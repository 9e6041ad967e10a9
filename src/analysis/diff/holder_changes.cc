#include "analysis/diff/holder_changes.h"

#include <fmt/format.h>

#include "analysis/memory/holdings.h"
#include "base/text.h"
#include "table/text_writer.h"

namespace stepscope {
namespace {

struct LineChange {
  std::string source;
  std::string_view function;
  double before = 0;
  double after = 0;

  double change() const { return after - before; }
};

const Schema<LineChange> kLineChanges{
    "holders",
    "For two memory snapshots, what each source line holds at the peak. Those that grew most come "
    "first.",
    {{"source", Unit::kText, &LineChange::source,
      "The file's name and the line, as the second snapshot has it."},
     {"function", Unit::kText, &LineChange::function, "The function of that line."},
     {"before_bytes", Unit::kBytes, &LineChange::before,
      "What it holds at the first snapshot's peak."},
     {"after_bytes", Unit::kBytes, &LineChange::after, "What it holds at the second's."},
     {"change_bytes", Unit::kBytes, &LineChange::change, "after_bytes less before_bytes."}}};

}  // namespace

PeakHolders PeakHolders::Of(const Trace& trace) {
  PeakHolders largest;
  for (size_t i = 0; trace.snapshot && i < trace.snapshot->devices.size(); ++i) {
    const DeviceMemory& memory = trace.snapshot->devices[i];
    const Holdings holdings = Holdings::At(memory, PeakOf(memory).change);
    PeakHolders own{static_cast<double>(holdings.total())};
    // Lines that hold nothing at the peak are listed too, so that all of a function's can be
    // paired.
    for (size_t holder = 0; holder < memory.holders.size(); ++holder) {
      const CallStack& stack = trace.snapshot->stacks[memory.holders[holder].stack];
      const std::string_view name = AfterLast(stack.source, "/");
      const std::optional<int64_t> line = ParseNumber<int64_t>(AfterLast(name, ":"));
      own.bytes[{std::string(line ? name.substr(0, name.rfind(':')) : name), stack.function}]
               [line.value_or(-1)] += static_cast<double>(holdings.by_holder()[holder].bytes);
    }
    largest.Add(std::move(own));
  }
  return largest;
}

void PeakHolders::Add(PeakHolders more) {
  if (more.peak > peak) *this = std::move(more);
}

const TableSpec* HolderChangesSpec() { return kLineChanges.spec(); }

Table HolderChanges(const PeakHolders& before, const PeakHolders& after) {
  auto functions = before.bytes;
  functions.insert(after.bytes.begin(), after.bytes.end());
  std::vector<LineChange> rows;
  for (const auto& [key, unused] : functions) {
    const auto old_lines = FindOr(before.bytes, key, {});
    const auto new_lines = FindOr(after.bytes, key, {});
    std::map<int64_t, LineChange> lines;
    for (const auto& [line, bytes] : new_lines) lines[line].after = bytes;
    // An edit above a function moves all of its lines.
    auto twin = new_lines.begin();
    for (const auto& [line, bytes] : old_lines)
      lines[old_lines.size() == new_lines.size() ? twin++->first : line].before = bytes;
    for (const auto& [line, row] : lines) {
      if (row.before + row.after > 0 && before.peak > 0 && after.peak > 0)
        rows.push_back({line < 0 ? key.first : fmt::format("{}:{}", key.first, line), key.second,
                        row.before, row.after});
    }
  }
  SortLargestFirst(rows, &LineChange::change);
  return kLineChanges.Fill(rows);
}

std::string NameGrownLines(const Table& changes) {
  constexpr size_t kMostNamed = 3;
  std::vector<std::string> lines;
  for (size_t row = 0; row < std::min(changes.rows(), kMostNamed); ++row) {
    if (const auto change = changes.Get<double>(row, "change_bytes"); change > 0)
      lines.push_back(fmt::format("{} (+{})", changes.Get<std::string_view>(row, "source"),
                                  FormatValue(change, Unit::kBytes)));
  }
  return lines.empty()
             ? ""
             : fmt::format(" At the peak, these lines grew most: {}.", fmt::join(lines, ", "));
}

}  // namespace stepscope

#include "analysis/memory/snapshot_tables.h"

#include "analysis/common/add_up.h"

namespace stepscope {
namespace {

constexpr size_t kMostPoints = 300;
constexpr size_t kMostDrawnSources = 11;

struct HeldRow {
  std::string_view host;
  std::string_view allocator;
  Held held;
  int64_t total = 0;
  std::string_view name;
  const CallStack* stack = nullptr;
  double figure = 0;  // A time, or the free bytes that are pinned.
};

using HeldFields = Schema<HeldRow>::Fields;
using Row = const HeldRow&;

HeldFields Of(const HeldFields& own) {
  HeldFields fields{{"host", Unit::kText, &HeldRow::host, "The snapshot's name.", kDetail},
                    {"allocator", Unit::kText, &HeldRow::allocator, "Its device."}};
  fields.insert(fields.end(), own.begin(), own.end());
  return fields;
}

const HeldFields kAmounts{
    {"bytes", Unit::kBytes, [](Row r) { return static_cast<double>(r.held.bytes); },
     "The bytes that were requested and are alive."},
    {"share", Unit::kFraction,
     [](Row r) { return static_cast<double>(r.held.bytes) / static_cast<double>(r.total); },
     "Their share of all that is alive."},
    {"count", Unit::kInteger, [](Row r) { return r.held.count; }, "The number of allocations."}};

const Field<HeldRow> kSource{
    "source", Unit::kText, [](Row r) { return std::string_view(r.stack->source); },
    "The innermost file and line outside the libraries or, in brackets, why there is none."};
const Field<HeldRow> kFunction{"function", Unit::kText,
                               [](Row r) { return std::string_view(r.stack->function); },
                               "The function of that line."};

const Schema<HeldRow> kHolders{
    "holders",
    "For a memory snapshot, what is alive at the peak, by source line. A device's rows add up to "
    "its peak.",
    Of({kSource,
        kFunction,
        {"kind", Unit::kText, &HeldRow::name, "The kind of memory that most of it is."}}),
    kAmounts};
const Schema<HeldRow> kStacks{
    "stacks", "The same memory by stack.",
    Of({{"stack", Unit::kText, [](Row r) { return std::string_view(r.stack->frames); },
         "The Python frames, outermost first, separated by semicolons."}}),
    kAmounts};
const Schema<HeldRow> kKinds{
    "kinds",
    "The same memory by kind, which is told from the pass that made it and how long it lives.",
    Of({{"kind", Unit::kText, &HeldRow::name,
         "parameters, gradients, optimizer state, activations, temporaries or unknown."}}),
    kAmounts};
const Schema<HeldRow> kAnnotations{
    "annotations", "The same memory by the annotation in which it was allocated.",
    Of({{"annotation", Unit::kText, &HeldRow::name, "The innermost one, or null."}}), kAmounts};
const Schema<HeldRow> kPins{
    "pins",
    "At the snapshot's end, the live blocks in segments that are at least half empty, by source "
    "line.",
    Of({kSource,
        kFunction,
        {"count", Unit::kInteger, [](Row r) { return r.held.count; }, "The number of such blocks."},
        {"bytes", Unit::kBytes, [](Row r) { return static_cast<double>(r.held.bytes); },
         "Their size."},
        {"pinned_bytes", Unit::kBytes, &HeldRow::figure,
         "The free memory that they keep from being given back."}})};
const Schema<HeldRow> kHistory{
    "history", "A snapshot's use over time by source line, at up to 300 times.",
    Of({{"time_ms", Unit::kMs, &HeldRow::figure, "The time, from the snapshot's first entry."},
        {"source", Unit::kText, &HeldRow::name,
         "One of the 11 lines that ever hold the most, or `(other)`."},
        {"bytes", Unit::kBytes, [](Row r) { return static_cast<double>(r.held.bytes); },
         "What it holds then."}})};

void AddHistory(const Trace& trace, const DeviceMemory& memory, Table& table) {
  const auto source_of = [&](const Holder& holder) {
    return std::string_view(trace.snapshot->stacks[holder.stack].source);
  };
  const std::vector<Moment> moments = SampleHistory(memory);
  std::map<std::string_view, size_t> ids;
  const auto id_of = Collect(memory.holders, [&](const Holder& holder) {
    return ids.try_emplace(source_of(holder), ids.size()).first->second;
  });
  const auto sweep = [&](auto visit) {
    Holdings holdings(memory);
    for (const Moment moment : moments) {
      holdings.MoveTo(moment.change);
      std::vector<int64_t> bytes(ids.size());
      for (size_t i = 0; i < id_of.size(); ++i) bytes[id_of[i]] += holdings.by_holder()[i].bytes;
      visit(moment, bytes, holdings.total());
    }
  };
  std::vector<int64_t> most(ids.size());
  sweep([&](Moment, const std::vector<int64_t>& bytes, int64_t) {
    for (size_t id = 0; id < most.size(); ++id) most[id] = std::max(most[id], bytes[id]);
  });
  std::vector<std::pair<std::string_view, size_t>> drawn(ids.begin(), ids.end());
  SortLargestFirst(drawn, [&](const auto& entry) { return most[entry.second]; });
  drawn.resize(std::min(drawn.size(), kMostDrawnSources));
  sweep([&](Moment moment, const std::vector<int64_t>& bytes, int64_t rest) {
    const auto add = [&](std::string_view source, int64_t held) {
      kHistory.Append(table, {trace.host,
                              memory.name,
                              {held},
                              0,
                              source,
                              nullptr,
                              static_cast<double>(moment.time) / 1e3});
      rest -= held;
    };
    for (const auto& [source, id] : drawn) add(source, bytes[id]);
    if (drawn.size() < ids.size()) add("(other)", rest);
  });
}

}  // namespace

std::vector<Moment> SampleHistory(const DeviceMemory& memory) {
  const size_t size = memory.changes.size();
  const size_t stride = size / kMostPoints + 1;
  std::vector<Moment> moments{{}};
  for (size_t first = 1; first <= size; first += stride)
    moments.push_back(PeakOf(memory, first, first + stride - 1));
  if (moments.back().change < size) moments.push_back({size, memory.changes.back().time});
  return moments;
}

SnapshotTables::SnapshotTables()
    : holders(*kHolders.spec()),
      stacks(*kStacks.spec()),
      kinds(*kKinds.spec()),
      annotations(*kAnnotations.spec()),
      pins(*kPins.spec()),
      history(*kHistory.spec()) {}

std::vector<const TableSpec*> SnapshotTables::Specs() {
  return {kHolders.spec(),     kStacks.spec(), kKinds.spec(),
          kAnnotations.spec(), kPins.spec(),   kHistory.spec()};
}

void SnapshotTables::AddHolders(const Trace& trace, const DeviceMemory& memory,
                                const Holdings& holdings, Table& table) {
  const std::vector<CallStack>& all = trace.snapshot->stacks;
  std::map<std::string_view, HeldRow> by_source;
  for (const auto& part : holdings.By([&](const Holder& holder) {
         return std::pair(std::string_view(all[holder.stack].source), holder.kind);
       })) {
    HeldRow& row = by_source[part.key.first];
    if (row.name.empty()) row.name = NameOf(part.key.second);
    row.held = {row.held.bytes + part.bytes, row.held.count + part.count};
  }
  for (const CallStack& stack : all) {
    if (const auto row = by_source.find(stack.source); row != by_source.end())
      row->second.stack = &stack;
  }
  std::vector<HeldRow> rows = ValuesOf(by_source);
  SortLargestFirst(rows, [](Row row) { return row.held.bytes; });
  for (Row row : rows)
    kHolders.Append(table,
                    {trace.host, memory.name, row.held, holdings.total(), row.name, row.stack});
}

void SnapshotTables::AddDevice(const Trace& trace, const DeviceMemory& memory, size_t change) {
  const MemorySnapshot& snapshot = *trace.snapshot;
  const Holdings holdings = Holdings::At(memory, change);
  const auto row = [&](const Held& held, std::string_view name, const CallStack* stack = nullptr,
                       double figure = 0) {
    return HeldRow{trace.host, memory.name, held, holdings.total(), name, stack, figure};
  };
  AddHolders(trace, memory, holdings, holders);
  for (const auto& each : holdings.By([](const Holder& holder) { return holder.stack; }))
    kStacks.Append(stacks, row(each, "", &snapshot.stacks[each.key]));
  for (const auto& each : holdings.By([](const Holder& holder) { return holder.kind; }))
    kKinds.Append(kinds, row(each, NameOf(each.key)));
  for (const auto& each : holdings.By([](const Holder& holder) { return holder.annotation; })) {
    if (snapshot.annotations.size() > 1)
      kAnnotations.Append(annotations, row(each, snapshot.annotations[each.key]));
  }
  for (const Pin& pin : FindPins(snapshot, memory))
    kPins.Append(pins, row({pin.bytes, pin.blocks}, "", pin.stack, std::round(pin.free_bytes)));
  AddHistory(trace, memory, history);
}

void SnapshotTables::Add(SnapshotTables more) {
  for (const auto table :
       {&SnapshotTables::holders, &SnapshotTables::stacks, &SnapshotTables::kinds,
        &SnapshotTables::annotations, &SnapshotTables::pins, &SnapshotTables::history})
    AddUp(this->*table, std::move(more.*table));
}

}  // namespace stepscope

#include "trace/passes/draft.h"

#include <bit>

#include "base/limits.h"

namespace stepscope {
namespace {

uint64_t Bits(std::optional<double> value) { return std::bit_cast<uint64_t>(value.value_or(-1)); }

// Values that differ but have the same hash take the next free ones.
template <typename T, typename Own>
uint32_t FindOrAppend(HashMap<uint64_t, uint32_t>& by_hash, uint64_t hash, std::vector<T>& table,
                      T& value, Own own) {
  for (;; ++hash) {
    const auto [entry, added] = by_hash.try_emplace(hash, table.size());
    if (added) {
      own();
      table.push_back(value);
    }
    if (added || table[entry->second] == value) return entry->second;
  }
}

std::array<std::string_view*, 11> TextsOf(Op& op) {
  return {&op.name,         &op.category,       &op.scope,      &op.source,
          &op.framework_op, &op.framework_type, &op.expression, &op.input_shapes,
          &op.input_types,  &op.caller,         &op.operands};
}

std::array<std::string_view*, 6> TextsOf(Label& label) {
  return {&label.name,   &label.subject,         &label.owner,
          &label.tensor, &label.collective.kind, &label.collective.group};
}

void Shorten(std::string_view& text, Caveats& caveats) {
  if (text.size() <= kLongestName) return;
  text = text.substr(0, kLongestName);
  caveats.Add("names-cut", "Names past the limit of 1 MiB are cut there, and may then be alike.");
}

}  // namespace

std::string_view Draft::Intern(std::string_view text) {
  if (text.empty()) return {};
  Shorten(text, trace.caveats);
  if (const auto found = strings_.find(text); found != strings_.end()) return *found;
  // A page is never grown past its first size, so its characters stay where they are.
  constexpr size_t kPage = size_t{64} << 10;
  if (trace.text.empty() || trace.text.back().size() + text.size() > kPage) {
    trace.text.emplace_back().Reserve(std::max(kPage, text.size()));
  }
  Column<char>& page = trace.text.back();
  page.Append(text);
  return *strings_.emplace(page.end() - text.size(), text.size()).first;
}

OpId Draft::Intern(Op op) {
  for (std::string_view* text : TextsOf(op)) Shorten(*text, trace.caveats);
  const uint64_t hash =
      HashOf(op.program, op.name, op.scope, op.source, op.framework_op, op.expression,
             op.input_shapes, Bits(op.cost.flops), Bits(op.cost.bytes));
  return FindOrAppend(ops_by_hash_, hash, trace.ops, op, [&] {
    for (std::string_view* text : TextsOf(op)) *text = Intern(*text);
  });
}

LabelId Draft::Intern(Label label) {
  for (std::string_view* text : TextsOf(label)) Shorten(*text, trace.caveats);
  const auto& [grid, block, registers, shared_bytes, occupancy] = label.shape;
  const uint64_t hash =
      HashOf(label.name, label.op, label.program, label.subject, label.owner, label.tensor, grid[0],
             grid[1], grid[2], block[0], block[1], block[2], shared_bytes.value_or(0),
             Bits(occupancy), Bits(label.collective.message_bytes), label.graph_node);
  return FindOrAppend(labels_by_hash_, hash, trace.labels, label, [&] {
    for (std::string_view* text : TextsOf(label)) *text = Intern(*text);
  });
}

std::vector<EventId> Draft::KeyEvents(Role role) const {
  std::vector<EventId> found;
  for (const EventId event : key_events) {
    if (trace.label(event).role == role) found.push_back(event);
  }
  return found;
}

HashMap<EventId, uint64_t> Draft::Collect(std::vector<EventValue> Hints::*list) const {
  HashMap<EventId, uint64_t> values;
  for (const Hints& batch : hints) {
    for (const auto [value, event] : batch.*list) values[event] = value;
  }
  return values;
}

}  // namespace stepscope

#include "analysis/diff/diff_tables.h"

#include <algorithm>

#include "analysis/common/rows.h"

namespace stepscope {
namespace {

using Change = const ScopeChange&;
const Schema<ScopeChange> kChanges{
    "changes",
    "One row for each scope, the largest change in time first. Figures are per step and device.",
    {{"scope", Unit::kText, &ScopeChange::scope, "The scope's path in the model."},
     {"before_ms", Unit::kMs, [](Change c) { return c.before.ms; },
      "The scope's median time in the first capture's steady steps. On a CPU, ops that run side by "
      "side share each instant."},
     {"after_ms", Unit::kMs, [](Change c) { return c.after.ms; },
      "The scope's median time in the second capture's steady steps."},
     {"change_ms", Unit::kMs, [](Change c) { return c.after.ms - c.before.ms; },
      "after_ms less before_ms."},
     {"before_flops", Unit::kFlops, [](Change c) { return c.before.flops; },
      "The scope's mean FLOPs in a step of the first capture."},
     {"after_flops", Unit::kFlops, [](Change c) { return c.after.flops; },
      "The scope's mean FLOPs in a step of the second capture."},
     {"blamed", Unit::kFlag, [](Change c) { return !c.blamed_for.empty(); },
      "Whether it explains a tenth of the FLOPs or time that was added."},
     {"blamed_for", Unit::kText, &ScopeChange::blamed_for,
      "What the scope is blamed for adding: FLOPs or time."},
     {"work_changed", Unit::kFlag, &ScopeChange::work_changed,
      "Whether its ops, shapes or costs differ.", kDetail},
     {"rolled_up", Unit::kFlag, &ScopeChange::rolled_up,
      "True for a row that sums others, which is added when only the sum is to blame.", kDetail}}};

struct Pair {
  OpIdentity key;  // Other tables use only its kind.
  std::optional<Amount> before;
  std::optional<Amount> after;

  double change() const { return after.value_or(Amount()).ms - before.value_or(Amount()).ms; }
};

template <std::optional<Amount> Pair::*side, auto Amount::*figure>
std::optional<double> Figure(const Pair& pair) {
  return pair.*side ? std::optional<double>(*(pair.*side).*figure) : std::nullopt;
}

Field<Pair> Name(std::string_view column, std::string OpIdentity::*part, std::string_view meaning) {
  return {column, Unit::kText, [part](const Pair& p) { return std::string_view(p.key.*part); },
          meaning};
}

Schema<Pair>::Fields TimeFields(Schema<Pair>::Fields more = {}) {
  more.insert(more.begin(),
              {{"before_ms", Unit::kMs, Figure<&Pair::before, &Amount::ms>,
                "The mean time in a step of the first capture, on one device."},
               {"after_ms", Unit::kMs, Figure<&Pair::after, &Amount::ms>,
                "The mean time in a step of the second capture, on one device."},
               {"change_ms", Unit::kMs, &Pair::change, "after_ms less before_ms."},
               {"status", Unit::kText,
                [](const Pair& p) {
                  return std::string_view(!p.before ? "appeared" : (p.after ? "" : "vanished"));
                },
                "appeared or vanished; null if it is in both."}});
  return more;
}

const Schema<Pair>::Fields kCountFields =
    TimeFields({{"before_count", Unit::kNumber, Figure<&Pair::before, &Amount::count>,
                 "The launches in a step of the first capture."},
                {"after_count", Unit::kNumber, Figure<&Pair::after, &Amount::count>,
                 "The launches in a step of the second capture."}});

const Schema<Pair> kOps{
    "ops",
    "Ops matched by scope, kind, shape and source line, or without the line if it moved.",
    {Name("scope", &OpIdentity::scope, "Its path in the model."),
     Name("op", &OpIdentity::kind, "An XLA op's category, or an operator's name."),
     Name("shape", &OpIdentity::shape, "An XLA op's result, or an operator's inputs."),
     Name("source", &OpIdentity::source, "The file and line that made it.")},
    TimeFields({{"before_flops", Unit::kFlops, Figure<&Pair::before, &Amount::flops>,
                 "The FLOPs in a step of the first capture.", kDetail},
                {"after_flops", Unit::kFlops, Figure<&Pair::after, &Amount::flops>,
                 "The FLOPs in a step of the second capture.", kDetail}})};
const Schema<Pair> kKernels{
    "kernels",
    "GPU kernels by name.",
    {Name("kernel", &OpIdentity::kind, "The kernel's name, without the number that XLA appends.")},
    kCountFields};
const Schema<Pair> kCollectives{
    "collectives",
    "Collectives by kind and size.",
    {Name("collective", &OpIdentity::kind, "Its kind, message and group.")},
    kCountFields};
const Schema<Pair> kBreakdown{
    "breakdown",
    "The parts of a step and its gap.",
    {Name("part", &OpIdentity::kind, "The part of the time, as `steps` defines it.")},
    TimeFields()};
const Schema<Pair> kMemory{"memory",
                           "Peaks, by program and by allocator.",
                           {Name("peak", &OpIdentity::kind, "The program or allocator."),
                            {"before_bytes", Unit::kBytes, Figure<&Pair::before, &Amount::bytes>,
                             "The first capture's largest peak on any host."},
                            {"after_bytes", Unit::kBytes, Figure<&Pair::after, &Amount::bytes>,
                             "The second capture's largest peak on any host."}}};

OpIdentity IdentityOf(const std::string& name) { return {.kind = name}; }
OpIdentity IdentityOf(const OpIdentity& op) { return op; }

template <typename Key>
std::vector<Pair> Paired(const std::map<Key, Amount>& before, const std::map<Key, Amount>& after) {
  std::map<OpIdentity, Pair> pairs;
  for (const auto& [key, amount] : before) pairs[IdentityOf(key)].before = amount;
  for (const auto& [key, amount] : after) pairs[IdentityOf(key)].after = amount;
  std::vector<Pair> rows;
  // Keys that differ only in their source line are adjacent, so an op that moved is easy to find.
  for (auto& [key, pair] : pairs) {
    pair.key = key;
    Pair* moved = nullptr;
    for (auto row = rows.rbegin();
         row != rows.rend() && std::tie(row->key.scope, row->key.kind, row->key.shape) ==
                                   std::tie(key.scope, key.kind, key.shape);
         ++row) {
      if ((!row->before && !pair.after) || (!row->after && !pair.before)) moved = &*row;
    }
    if (moved == nullptr) {
      rows.push_back(pair);
    } else if (pair.after) {
      *moved = {key, moved->before, pair.after};
    } else {
      moved->before = pair.before;
    }
  }
  SortLargestFirst(rows, [](const Pair& pair) { return std::abs(pair.change()); });
  return rows;
}

std::map<std::string, Amount> PartsOf(const DiffSide& side) {
  std::map<std::string, Amount> parts;
  for (const auto period : {&TypicalStep::parts, &TypicalStep::gap_parts}) {
    const auto count = static_cast<double>(
        std::ranges::count_if(side.steps, [&](auto& step) { return (step.*period).has_value(); }));
    for (const TypicalStep& step : side.steps) {
      for (const auto& [name, part] : kBreakdownParts) {
        if (step.*period) parts[std::string(name)].ms += *(step.*period).*part / count;
      }
    }
  }
  return parts;
}

std::map<std::string, Amount> PeaksOf(const DiffSide& side) {
  std::map<std::string, Amount> peaks;
  for (const auto& [name, bytes] : side.memory_peaks) peaks[name].bytes = bytes;
  return peaks;
}

}  // namespace

std::vector<const TableSpec*> ChangeSpecs() {
  return {kChanges.spec(),     kOps.spec(),       kKernels.spec(),
          kCollectives.spec(), kBreakdown.spec(), kMemory.spec()};
}

std::vector<Table> ChangeTables(const DiffSide& before, const DiffSide& after, const Blame& blame) {
  return {kChanges.Fill(blame.changes),
          kOps.Fill(Paired(before.ops, after.ops)),
          kKernels.Fill(Paired(before.kernels, after.kernels)),
          kCollectives.Fill(Paired(before.collectives, after.collectives)),
          kBreakdown.Fill(Paired(PartsOf(before), PartsOf(after))),
          kMemory.Fill(Paired(PeaksOf(before), PeaksOf(after)))};
}

}  // namespace stepscope

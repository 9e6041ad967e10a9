#include "analysis/diff/diff_tables.h"

#include <algorithm>

namespace stepscope {
namespace {

using Change = const ScopeChange&;
const Schema<ScopeChange> kChanges{
    "changes",
    "One row for each scope, the largest change in time first. All is per step and device.",
    {{"scope", Unit::kText, &ScopeChange::scope, "Its path in the model."},
     {"before_ms", Unit::kMs, [](Change c) { return c.before.ms; },
      "The median over steady steps. On a CPU, ops that run side by side share each instant."},
     {"after_ms", Unit::kMs, [](Change c) { return c.after.ms; }, "Likewise."},
     {"change_ms", Unit::kMs, [](Change c) { return c.after.ms - c.before.ms; },
      "After less before."},
     {"before_flops", Unit::kFlops, [](Change c) { return c.before.flops; }, "The mean."},
     {"after_flops", Unit::kFlops, [](Change c) { return c.after.flops; }, "Likewise."},
     {"blamed", Unit::kFlag, [](Change c) { return !c.blamed_for.empty(); },
      "Whether it explains a tenth of the FLOPs or time that was added."},
     {"blamed_for", Unit::kText, &ScopeChange::blamed_for, "FLOPs or time."},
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
                "The mean in a step, on one device."},
               {"after_ms", Unit::kMs, Figure<&Pair::after, &Amount::ms>, "Likewise."},
               {"change_ms", Unit::kMs, &Pair::change, "After less before."},
               {"status", Unit::kText,
                [](const Pair& p) {
                  return std::string_view(!p.before ? "appeared" : (p.after ? "" : "vanished"));
                },
                "appeared or vanished; null if it is in both."}});
  return more;
}

const Schema<Pair>::Fields kCountFields = TimeFields(
    {{"before_count", Unit::kNumber, Figure<&Pair::before, &Amount::count>, "Launches in a step."},
     {"after_count", Unit::kNumber, Figure<&Pair::after, &Amount::count>, "Likewise."}});

const Schema<Pair> kOps{
    "ops",
    "Ops matched by scope, kind, shape and source line, or without the line if it moved.",
    {Name("scope", &OpIdentity::scope, "Its path in the model."),
     Name("op", &OpIdentity::kind, "An XLA op's category, or an operator's name."),
     Name("shape", &OpIdentity::shape, "An XLA op's result, or an operator's inputs."),
     Name("source", &OpIdentity::source, "The file and line that made it.")},
    TimeFields({{"before_flops", Unit::kFlops, Figure<&Pair::before, &Amount::flops>, "In a step.",
                 kDetail},
                {"after_flops", Unit::kFlops, Figure<&Pair::after, &Amount::flops>, "Likewise.",
                 kDetail}})};
const Schema<Pair> kKernels{"kernels",
                            "GPU kernels by name.",
                            {Name("kernel", &OpIdentity::kind, "Without XLA's numbering.")},
                            kCountFields};
const Schema<Pair> kCollectives{
    "collectives",
    "Collectives by kind and size.",
    {Name("collective", &OpIdentity::kind, "Its kind, message and group.")},
    kCountFields};
const Schema<Pair> kBreakdown{"breakdown",
                              "The parts of a step and its gap.",
                              {Name("part", &OpIdentity::kind, "As in `steps`.")},
                              TimeFields()};
const Schema<Pair> kMemory{
    "memory",
    "Peaks, by program and by allocator.",
    {Name("peak", &OpIdentity::kind, "The program or allocator."),
     {"before_bytes", Unit::kBytes, Figure<&Pair::before, &Amount::bytes>,
      "The largest on any host."},
     {"after_bytes", Unit::kBytes, Figure<&Pair::after, &Amount::bytes>, "Likewise."}}};

OpIdentity IdentityOf(const std::string& name) { return {.kind = name}; }
OpIdentity IdentityOf(const OpIdentity& op) { return op; }

template <typename Key>
std::vector<Pair> Paired(const std::map<Key, Amount>& before, const std::map<Key, Amount>& after) {
  std::map<OpIdentity, Pair> pairs;
  for (const auto& [key, amount] : before) pairs[IdentityOf(key)].before = amount;
  for (const auto& [key, amount] : after) pairs[IdentityOf(key)].after = amount;
  std::vector<Pair> rows;
  // Those that differ only by line are next to each other.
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
  std::stable_sort(rows.begin(), rows.end(), [](const Pair& a, const Pair& b) {
    return std::abs(a.change()) > std::abs(b.change());
  });
  return rows;
}

std::map<std::string, Amount> PartsOf(const DiffSide& side) {
  std::map<std::string, Amount> parts;
  for (const auto stretch : {&TypicalStep::parts, &TypicalStep::gap_parts}) {
    const auto count =
        static_cast<double>(std::count_if(side.steps.begin(), side.steps.end(),
                                          [&](auto& step) { return (step.*stretch).has_value(); }));
    for (const TypicalStep& step : side.steps) {
      for (const auto& [name, part] : kBreakdownParts) {
        if (step.*stretch) parts[std::string(name)].ms += *(step.*stretch).*part / count;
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

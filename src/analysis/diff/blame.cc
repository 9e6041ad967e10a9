#include "analysis/diff/blame.h"

#include <algorithm>
#include <set>

#include "analysis/common/rows.h"
#include "base/statistics.h"

namespace stepscope {
namespace {

// A scope is blamed only if it explains this share of the added FLOPs or time.
constexpr double kBlamedShare = 0.1;
constexpr double kRoundingError = 1e-6;  // Costs that differ by less than this share are equal.
// Smaller shares of the step's FLOPs or time are too little to blame on a scope or to measure by.
constexpr double kLeastFlopsShare = 0.001;
constexpr double kLeastTimeShare = 0.01;
// How many standard errors the step, and then a scope, must grow by. The scope needs more because
// one of many scopes will stand out by chance.
constexpr double kStepErrors = 2;
constexpr double kScopeErrors = 3;
// A scope's time may drift by this share, beyond the slowdown of the others, without being blamed.
// A busy CPU slows some ops far more than others, so it needs wider margins.
constexpr double kDrift = 0.05;
constexpr double kCpuDriftOfChangedWork = 0.25;
constexpr double kCpuDriftOfSameWork = 1.0;
constexpr double kCpuLeastTimeShare = 0.05;

bool Differs(std::optional<double> a, std::optional<double> b) {
  return std::abs(a.value_or(0) - b.value_or(0)) >
         kRoundingError * std::max(a.value_or(0), b.value_or(0));
}
double AddedFlops(const ScopeChange& change) {
  return change.after.flops.value_or(0) - change.before.flops.value_or(0);
}

struct Scope {
  ScopeChange change;
  std::vector<double> before;
  std::vector<double> after;

  void Add(const Scope& more) {
    change.before.Add(more.change.before);
    change.after.Add(more.change.after);
    change.work_changed = change.work_changed || more.change.work_changed;
    for (auto [sum, part] : {std::pair(&before, &more.before), std::pair(&after, &more.after)}) {
      sum->resize(std::max(sum->size(), part->size()));
      for (size_t i = 0; i < part->size(); ++i) (*sum)[i] += (*part)[i];
    }
  }
};

// Source lines move whenever a file is edited, so they do not count as a change of work.
std::map<std::string, Scope> PairScopes(const DiffSide& before, const DiffSide& after) {
  std::map<std::string, Scope> scopes;
  std::map<std::string, std::array<std::set<std::pair<std::string, std::string>>, 2>> ops;
  for (const auto& [name, amount] : before.scopes)
    std::tie(scopes[name].change.before, scopes[name].before) =
        std::tie(amount, before.scope_samples.at(name));
  for (const auto& [name, amount] : after.scopes)
    std::tie(scopes[name].change.after, scopes[name].after) =
        std::tie(amount, after.scope_samples.at(name));
  for (const auto& [op, amount] : before.ops) ops[op.scope][0].emplace(op.kind, op.shape);
  for (const auto& [op, amount] : after.ops) ops[op.scope][1].emplace(op.kind, op.shape);
  for (auto& [name, scope] : scopes) {
    ScopeChange& change = scope.change;
    change.scope = name;
    change.work_changed = ops[name][0] != ops[name][1] ||
                          Differs(change.before.flops, change.after.flops) ||
                          Differs(change.before.bytes, change.after.bytes);
  }
  return scopes;
}

class BlameTest {
 public:
  BlameTest(const std::map<std::string, Scope>& scopes, bool on_cpu) : on_cpu_(on_cpu) {
    for (const auto& [name, scope] : scopes) {
      all_.Add(scope);
      added_flops_ += std::max(0.0, AddedFlops(scope.change));
    }
    // Estimate the machine's slowdown from scopes whose work did not change, if there are any.
    for (const bool changed : {false, true}) {
      for (const auto& [name, scope] : scopes) {
        const ScopeChange& change = scope.change;
        if (change.work_changed == changed &&
            change.before.ms >= all_.change.before.ms * kLeastTimeShare && change.before.ms > 0 &&
            change.after.ms > 0)
          ratios_.emplace_back(name, change.after.ms / change.before.ms);
      }
      if (!ratios_.empty()) break;
    }
  }

  // The median slowdown of the scopes, without the given scope and its children.
  std::optional<double> Slowdown(std::optional<std::string> outside = std::nullopt) const {
    std::vector<double> ratios;
    for (const auto& [name, ratio] : ratios_) {
      if (!outside || !(name + '/').starts_with(*outside + '/')) ratios.push_back(ratio);
    }
    return Median(ratios);
  }

  std::string_view BlamedFor(const Scope& scope) const {
    const ScopeChange& change = scope.change;
    // A cost that is known on one side only is not a change, unless the scope is new.
    const bool comparable =
        all_.change.before.flops && (change.before.flops || change.before.ms == 0);
    const bool grew =
        AddedFlops(all_.change) > all_.change.before.flops.value_or(0) * kLeastFlopsShare;
    if (comparable && grew && AddedFlops(change) >= kBlamedShare * added_flops_) return "FLOPs";
    const double added = all_.change.after.ms - all_.change.before.ms;
    const std::optional<double> slowdown = Slowdown(change.scope);
    if (added <= all_.change.before.ms * kLeastTimeShare || (!slowdown && !change.work_changed))
      return {};

    if (!change.work_changed &&
        added <= kStepErrors * std::hypot(NoiseOfMedian(all_.before), NoiseOfMedian(all_.after)))
      return {};
    const double factor = std::max(1.0, slowdown.value_or(1));
    const double expected = change.before.ms * factor;
    const double excess = change.after.ms - expected;
    const double noise =
        std::hypot(NoiseOfMedian(scope.before) * factor, NoiseOfMedian(scope.after));
    const double cpu_drift = change.work_changed ? kCpuDriftOfChangedWork : kCpuDriftOfSameWork;
    const bool stands_out =
        excess > kScopeErrors * noise && excess > (on_cpu_ ? cpu_drift : kDrift) * expected &&
        excess > all_.change.before.ms * (on_cpu_ ? kCpuLeastTimeShare : kLeastTimeShare);
    return stands_out && excess >= kBlamedShare * added ? "time" : "";
  }

 private:
  bool on_cpu_;
  Scope all_;
  double added_flops_ = 0;
  std::vector<std::pair<std::string, double>> ratios_;
};

// A change can be spread over a scope's children. Blame the deepest parent that holds enough of it.
void RollUp(const std::map<std::string, Scope>& scopes, const BlameTest& test,
            std::vector<ScopeChange>& changes) {
  std::map<std::string, Scope, std::greater<>> parents;
  for (const auto& [name, scope] : scopes) {
    for (size_t end = 0; (end = name.find('/', end + 1)) != std::string::npos;)
      parents[name.substr(0, end)].Add(scope);
  }
  for (auto& entry : parents) {
    const std::string& name = entry.first;
    Scope& parent = entry.second;
    if (scopes.contains(name)) parent.Add(scopes.at(name));
    parent.change.scope = name;
    parent.change.rolled_up = true;
    parent.change.blamed_for = test.BlamedFor(parent);
    const auto explains = [&](const ScopeChange& change) {
      return !change.blamed_for.empty() && (change.scope + '/').starts_with(name + '/');
    };
    if (!parent.change.blamed_for.empty() && std::ranges::none_of(changes, explains))
      changes.push_back(parent.change);
  }
}

}  // namespace

Blame FindBlame(const DiffSide& before, const DiffSide& after) {
  const std::map<std::string, Scope> scopes = PairScopes(before, after);
  const BlameTest test(scopes, before.on_cpu || after.on_cpu);
  Blame blame{.same_work = !scopes.empty(), .slowdown = test.Slowdown().value_or(1)};
  for (const auto& [name, scope] : scopes) {
    blame.changes.push_back(scope.change);
    blame.changes.back().blamed_for = test.BlamedFor(scope);
    blame.same_work = blame.same_work && !scope.change.work_changed;
  }
  RollUp(scopes, test, blame.changes);
  SortLargestFirst(blame.changes, [](auto& c) { return std::abs(c.after.ms - c.before.ms); });
  return blame;
}

}  // namespace stepscope

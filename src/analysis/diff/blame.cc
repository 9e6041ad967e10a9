#include "analysis/diff/blame.h"

#include <algorithm>
#include <set>

#include "base/statistics.h"

namespace stepscope {
namespace {

constexpr double kExplains = 0.1;

bool Differs(std::optional<double> a, std::optional<double> b) {
  return std::abs(a.value_or(0) - b.value_or(0)) > 1e-6 * std::max(a.value_or(0), b.value_or(0));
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

// Lines move whenever a file is edited, so they do not count as a change of work.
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

class Judge {
 public:
  Judge(const std::map<std::string, Scope>& scopes, bool on_cpu) : on_cpu_(on_cpu) {
    for (const auto& [name, scope] : scopes) {
      all_.Add(scope);
      added_flops_ += std::max(0.0, AddedFlops(scope.change));
    }
    // What did the same work shows the machine best.
    for (const bool changed : {false, true}) {
      for (const auto& [name, scope] : scopes) {
        const ScopeChange& change = scope.change;
        if (change.work_changed == changed && change.before.ms >= all_.change.before.ms / 100 &&
            change.before.ms > 0 && change.after.ms > 0)
          ratios_.emplace_back(name, change.after.ms / change.before.ms);
      }
      if (!ratios_.empty()) break;
    }
  }

  // Among the scopes outside this one.
  std::optional<double> Shift(std::optional<std::string> outside = std::nullopt) const {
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
    const bool grew = AddedFlops(all_.change) > all_.change.before.flops.value_or(0) / 1000;
    if (comparable && grew && AddedFlops(change) >= kExplains * added_flops_) return "FLOPs";
    const double added = all_.change.after.ms - all_.change.before.ms;
    const std::optional<double> shift = Shift(change.scope);
    if (added <= all_.change.before.ms / 100 || (!shift && !change.work_changed)) return {};
    // Of many scopes, one will seem to stand out by chance; then the step itself has not grown.
    if (!change.work_changed &&
        added <= 2 * std::hypot(NoiseOfMedian(all_.before), NoiseOfMedian(all_.after)))
      return {};
    const double factor = std::max(1.0, shift.value_or(1));
    const double expected = change.before.ms * factor;
    const double excess = change.after.ms - expected;
    const double noise =
        std::hypot(NoiseOfMedian(scope.before) * factor, NoiseOfMedian(scope.after));
    // On a CPU, a busy machine slows some ops far more than others.
    const double drift = !on_cpu_ ? 0.05 : (change.work_changed ? 0.25 : 1.0);
    const bool stands_out = excess > 3 * noise && excess > drift * expected &&
                            excess > all_.change.before.ms / (on_cpu_ ? 20 : 100);
    return stands_out && excess >= kExplains * added ? "time" : "";
  }

 private:
  bool on_cpu_;
  Scope all_;
  double added_flops_ = 0;
  std::vector<std::pair<std::string, double>> ratios_;
};

// A change can be spread over the parts of a scope. The deepest that holds enough of it is blamed.
void RollUp(const std::map<std::string, Scope>& scopes, const Judge& judge,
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
    parent.change.blamed_for = judge.BlamedFor(parent);
    const auto explains = [&](const ScopeChange& change) {
      return !change.blamed_for.empty() && (change.scope + '/').starts_with(name + '/');
    };
    if (!parent.change.blamed_for.empty() && std::none_of(changes.begin(), changes.end(), explains))
      changes.push_back(parent.change);
  }
}

}  // namespace

double NoiseOfMedian(const std::vector<double>& samples) {
  constexpr double kForANormalDistribution = 1.4826 * 1.2533;
  const double median = Median(samples).value_or(0);
  std::vector<double> deviations(samples.size());
  std::transform(samples.begin(), samples.end(), deviations.begin(),
                 [&](double sample) { return std::abs(sample - median); });
  return samples.empty() ? 0
                         : kForANormalDistribution * *Median(deviations) /
                               std::sqrt(static_cast<double>(samples.size()));
}

Blame FindBlame(const DiffSide& before, const DiffSide& after) {
  const std::map<std::string, Scope> scopes = PairScopes(before, after);
  const Judge judge(scopes, before.on_cpu || after.on_cpu);
  Blame blame{.same_work = !scopes.empty(), .shift = judge.Shift().value_or(1)};
  for (const auto& [name, scope] : scopes) {
    blame.changes.push_back(scope.change);
    blame.changes.back().blamed_for = judge.BlamedFor(scope);
    blame.same_work = blame.same_work && !scope.change.work_changed;
  }
  RollUp(scopes, judge, blame.changes);
  const auto size = [](const ScopeChange& change) {
    return std::abs(change.after.ms - change.before.ms);
  };
  std::stable_sort(blame.changes.begin(), blame.changes.end(),
                   [&](auto& a, auto& b) { return size(a) > size(b); });
  return blame;
}

}  // namespace stepscope

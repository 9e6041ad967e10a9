// Finds ranges that are named like a data loader but run the model, and stops counting them as
// input.

#include <algorithm>
#include <vector>

#include "trace/passes/draft.h"

namespace stepscope {
namespace {

// A library's own loader is never in doubt, even if its transforms use modules and convolutions.
bool IsCertainLoader(const Label& label) {
  return label.activity == Activity::kInput &&
         (label.role == Role::kInputStage || label.traits.known_loader);
}

bool IsDoubtfulLoader(const Label& label) {
  return label.activity == Activity::kInput && !IsCertainLoader(label);
}

// For each label of a doubtful loader, whether a range with it holds the model's work.
std::vector<bool> RunsModel(const Trace& trace) {
  std::vector<bool> runs_model(trace.labels.size());
  std::vector<uint64_t> products(trace.labels.size());
  uint64_t all_products = 0;
  std::vector<std::pair<LabelId, bool>> suspects;
  // Records model work inside the ranges that enclose the event. A matrix product is proof only if
  // it is inside a module, since a loader may use one to augment its data.
  const auto note = [&](EventId event, bool product) {
    suspects.clear();
    bool proves = !product;
    for (EventId outer = event; outer != kNone; outer = trace.events.parent[outer]) {
      const Label& label = trace.label(outer);
      if (product && IsCertainLoader(label)) return;
      proves = proves || (label.role == Role::kScope && label.op == kNone);
      if (IsDoubtfulLoader(label)) suspects.emplace_back(trace.events.label[outer], proves);
    }
    all_products += product ? 1 : 0;
    for (const auto& [label, proven] : suspects) {
      if (proven) runs_model[label] = true;
      products[label] += product ? 1 : 0;
    }
  };
  std::vector<bool> is_gradient(trace.labels.size());
  std::vector<bool> is_product(trace.labels.size());
  for (size_t id = 0; id < trace.labels.size(); ++id) {
    const Label& label = trace.labels[id];
    is_gradient[id] = label.role == Role::kOperator && trace.ops[label.op].is_gradient();
    is_product[id] = label.role == Role::kOperator && trace.ops[label.op].is_product();
  }
  ForEachEvent(trace, TrackKind::kThread, [&](const Track&, EventId event) {
    const LabelId label = trace.events.label[event];
    const Role role = trace.labels[label].role;
    if (role == Role::kStep || role == Role::kOptimizerStep || is_gradient[label]) {
      note(event, /*product=*/false);
      // A gradient's cause is its forward op, which is therefore the model's work too.
      if (is_gradient[label]) note(trace.events.cause[event], /*product=*/false);
    } else if (is_product[label]) {
      note(event, /*product=*/true);
    }
  });
  for (size_t id = 0; id < products.size(); ++id) {
    if (products[id] * 2 > all_products) runs_model[id] = true;
  }
  return runs_model;
}

}  // namespace

void ClearFalseLoaders(Draft& draft) {
  std::vector<Label>& labels = draft.trace.labels;
  if (std::ranges::none_of(labels, IsDoubtfulLoader)) return;
  const std::vector<bool> runs_model = RunsModel(draft.trace);
  for (size_t id = 0; id < labels.size(); ++id) {
    if (runs_model[id]) labels[id].activity = Activity::kNone;
  }
}

}  // namespace stepscope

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

class ModelWorkFinder {
 public:
  explicit ModelWorkFinder(const Trace& trace)
      : trace_(trace), runs_model_(trace.labels.size()), products_(trace.labels.size()) {}

  // For each label, whether a range with it holds the model's work.
  std::vector<bool> Run() && {
    std::vector<bool> is_gradient(trace_.labels.size());
    std::vector<bool> is_product(trace_.labels.size());
    for (size_t id = 0; id < trace_.labels.size(); ++id) {
      const Label& label = trace_.labels[id];
      is_gradient[id] = label.role == Role::kOperator && trace_.ops[label.op].is_gradient();
      is_product[id] = label.role == Role::kOperator && trace_.ops[label.op].is_product();
    }
    for (const Track& track : trace_.tracks) {
      for (EventId e = track.first; track.kind == TrackKind::kThread && e < track.end; ++e) {
        const LabelId label = trace_.events.label[e];
        const Role role = trace_.labels[label].role;
        if (role == Role::kStep || role == Role::kOptimizerStep || is_gradient[label]) {
          Note(e, /*is_product=*/false);
          // A gradient's cause is its forward op, which is therefore the model's work too.
          if (is_gradient[label] && trace_.events.cause[e] != kNone)
            Note(trace_.events.cause[e], /*is_product=*/false);
        } else if (is_product[label]) {
          Note(e, /*is_product=*/true);
        }
      }
    }
    for (size_t id = 0; id < products_.size(); ++id) {
      if (products_[id] * 2 > all_products_) runs_model_[id] = true;
    }
    return std::move(runs_model_);
  }

 private:
  // Records model work inside the ranges that enclose the event. A matrix product is proof only if
  // it is inside a module, since a loader may use one to augment its data.
  void Note(EventId event, bool is_product) {
    suspects_.clear();
    bool proves = !is_product;
    for (EventId outer = event; outer != kNone; outer = trace_.events.parent[outer]) {
      const Label& label = trace_.label(outer);
      if (is_product && IsCertainLoader(label)) return;
      proves = proves || (label.role == Role::kScope && label.op == kNone);
      if (label.activity == Activity::kInput && !IsCertainLoader(label)) {
        suspects_.emplace_back(trace_.events.label[outer], proves);
      }
    }
    all_products_ += is_product ? 1 : 0;
    for (const auto& [label, proven] : suspects_) {
      if (proven) runs_model_[label] = true;
      products_[label] += is_product ? 1 : 0;
    }
  }

  const Trace& trace_;
  std::vector<bool> runs_model_;
  std::vector<uint64_t> products_;
  uint64_t all_products_ = 0;
  std::vector<std::pair<LabelId, bool>> suspects_;
};

}  // namespace

void ClearFalseLoaders(Draft& draft) {
  std::vector<Label>& labels = draft.trace.labels;
  const auto is_guess = [](const Label& label) {
    return label.activity == Activity::kInput && !IsCertainLoader(label);
  };
  if (std::none_of(labels.begin(), labels.end(), is_guess)) return;
  const std::vector<bool> runs_model = ModelWorkFinder(draft.trace).Run();
  for (size_t id = 0; id < labels.size(); ++id) {
    if (runs_model[id]) labels[id].activity = Activity::kNone;
  }
}

}  // namespace stepscope

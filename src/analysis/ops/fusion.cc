#include "analysis/ops/fusion.h"

#include <algorithm>

namespace stepscope {
namespace {

// A sequence may hold several chains of ops that share no tensor, and each would still read its
// inputs and write its results. Fusing Adam's ops, for example, leaves about a third of the
// traffic.
constexpr double kLeastThatRemains = 1.0 / 3;

class FusibleSequences {
 public:
  explicit FusibleSequences(size_t labels) : saved_(labels) {}

  void Add(LabelId label, Picos duration, bool begins_op) {
    kernels_.emplace_back(label, duration);
    latest_op_ = (begins_op ? 0 : latest_op_) + duration;
    longest_op_ = std::max(longest_op_, latest_op_);
    all_ += duration;
  }

  // The fused kernel is no quicker than the slowest op in it.
  void End() {
    if (all_ > 0) {
      const double remains =
          std::max(kLeastThatRemains, static_cast<double>(longest_op_) / static_cast<double>(all_));
      for (const auto& [label, duration] : kernels_)
        saved_[label] += static_cast<Picos>(static_cast<double>(duration) * (1 - remains));
    }
    kernels_.clear();
    all_ = latest_op_ = longest_op_ = 0;
  }

  std::vector<PicoSum> Finish() {
    End();
    return std::move(saved_);
  }

 private:
  std::vector<PicoSum> saved_;
  std::vector<std::pair<LabelId, Picos>> kernels_;
  PicoSum all_ = 0;
  PicoSum latest_op_ = 0;
  PicoSum longest_op_ = 0;
};

}  // namespace

std::vector<PicoSum> SavedByFusion(const Trace& trace, const Work& work,
                                   const std::vector<bool>& chosen_steps) {
  if (std::ranges::none_of(trace.ops, [](const Op& op) { return op.cost.fusible; })) return {};
  FusibleSequences sequences(trace.labels.size());
  StepId step = kNone;
  for (size_t item = 0; item < work.size(); ++item) {
    const EventId event = work.event[item];
    const Label& label = trace.label(event);
    // Copies and collectives mostly run on other streams, so they do not end a sequence.
    if (label.role != Role::kKernel || label.activity != Activity::kCompute) continue;
    const bool fusible = label.op != kNone && trace.ops[label.op].cost.fusible;
    if (!fusible || work.step[item] != step) sequences.End();
    step = work.step[item];
    if (fusible && (step == kNone ? trace.steps.empty() : chosen_steps[step]))
      sequences.Add(trace.events.label[event], trace.events.duration[event], work.BeginsOp(item));
  }
  return sequences.Finish();
}

}  // namespace stepscope

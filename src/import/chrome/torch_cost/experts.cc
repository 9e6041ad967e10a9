#include "import/chrome/torch_cost/experts.h"

#include <algorithm>

#include "base/text.h"
#include "import/chrome/torch_cost/formulas.h"
#include "trace/passes/draft.h"

namespace stepscope::chrome {
namespace {

constexpr double kMostChosen = 16;  // No model sends a token to more experts.
constexpr EventId kMostInnerEvents = 20'000;

std::vector<Operand> TensorsOf(const Op& op) {
  RawEvent event;
  event.Set(Arg::kInputDims, op.input_shapes);
  event.Set(Arg::kInputTypes, op.input_types);
  std::vector<Operand> tensors;
  std::ranges::copy_if(Call(event), std::back_inserter(tensors), &Operand::is_tensor);
  return tensors;
}

// The first tensor has a row for each token. The two weights are the largest with a matrix for each
// expert, and the router's choice has a few columns for each token.
Cost ExpertCost(std::vector<Operand> tensors) {
  if (tensors.empty() || tensors[0].rank() != 2) return {};
  const Operand input = tensors[0];
  const double tokens = input.shape[0];
  const double width = input.shape[1];
  std::ranges::stable_sort(tensors, std::greater(),
                           [](const Operand& each) { return Known(each.Elements()).value_or(0); });
  std::vector<Operand> weights;
  for (const Operand& each : tensors) {
    if (each.rank() != 3 || each.shape[0] < 2 || weights.size() == 2) continue;
    if (weights.empty() ||
        (each.shape[0] == weights[0].shape[0] && each.shape.values != weights[0].shape.values))
      weights.push_back(each);
  }
  if (weights.size() < 2) return {};
  const double experts = weights[0].shape[0];
  double chosen = NAN;
  double all_experts = experts;  // Other ranks may hold the rest.
  for (const Operand& each : tensors) {
    if (each.rank() != 2 || each.shape[0] != tokens) continue;
    const double columns = each.shape[1];
    if (std::isnan(chosen) && columns < experts && columns <= kMostChosen) chosen = columns;
    if (columns < width / 4 && std::fmod(columns, experts) == 0)
      all_experts = std::max(all_experts, columns);
  }
  const auto has_side = [&](double size) {
    return weights[0].shape[1] == size || weights[0].shape[2] == size;
  };
  // Weights of 4 bits are packed two to a byte.
  const double packing = has_side(width) ? 1 : (has_side(width / 2) ? 2 : NAN);
  const double each_expert = (weights[0].Elements() + weights[1].Elements()) / experts * packing;
  // With even routing, this share of the experts gets a token and has its weights read.
  const double used = 1 - std::pow(1 - chosen / all_experts, tokens);
  Cost cost = CostFrom(2 * tokens * chosen * experts / all_experts * each_expert,
                       used * (weights[0].Bytes() + weights[1].Bytes()) + 2 * input.Bytes(),
                       Basis::kEstimated);
  if (cost.flops) cost.precision = PrecisionOf(input.type.bytes, /*integer=*/false);
  return cost;
}

}  // namespace

void CostExperts(Draft& draft) {
  Trace& trace = draft.trace;
  std::vector<bool> wanted;
  wanted.reserve(trace.ops.size());
  for (const Op& op : trace.ops) {
    wanted.push_back(!op.input_shapes.empty() && !op.cost.flops &&
                     !op.name.starts_with("triton_") && ContainsAny(op.name, {"moe", "experts"}));
  }
  if (std::ranges::count(wanted, true) == 0) return;
  for (const Track& track : trace.tracks) {
    // Inner operators come first, so that one which only wraps a costed one is left without a cost.
    for (EventId event = track.end; track.kind == TrackKind::kThread && event-- > track.first;) {
      const Label& label = trace.label(event);
      if (label.role != Role::kOperator || !wanted[label.op]) continue;
      wanted[label.op] = false;
      std::vector<Operand> tensors;
      HashSet<OpId> seen;
      bool wraps = false;
      const Picos end = trace.events.time(event).end;
      for (EventId inner = event;
           inner < track.end && inner - event < kMostInnerEvents && trace.events.start[inner] < end;
           ++inner) {
        const OpId id = trace.label(inner).op;
        if (trace.label(inner).role != Role::kOperator || !seen.insert(id).second) continue;
        const Op& op = trace.ops[id];
        wraps = wraps ||
                (op.cost.precision != Precision::kNoProduct && op.cost.basis == Basis::kEstimated);
        std::ranges::move(TensorsOf(op), std::back_inserter(tensors));
      }
      if (!wraps) trace.ops[label.op].cost = ExpertCost(std::move(tensors));
    }
  }
}

}  // namespace stepscope::chrome

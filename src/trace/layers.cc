#include "trace/layers.h"

#include <algorithm>
#include <bit>
#include <map>

#include "base/text.h"
#include "trace/user_words.h"

namespace stepscope {
namespace {

// The first kernel of one op's execution, or an outermost operator on a CPU.
struct Call {
  uint64_t key;  // Equal for the same op in different layers.
  LayerPart part;
  bool product;
  bool backward;
  uint32_t index;  // In the list of items.
};

// Half open, in a list of calls.
struct Span {
  size_t first = 0;
  size_t end = 0;
};

bool IsNested(const Work& work, uint32_t item) {
  return !work.parent.empty() && work.parent[item] != kNone;
}

bool IsControlFlow(const Trace& trace, EventId event) {
  const OpId op = trace.label(event).op;
  return op != kNone && trace.ops[op].control_flow;
}

// Whether the autograd engine runs it, which includes a forward op that is computed again.
bool InBackwardPass(const Trace& trace, EventId event) {
  constexpr int kDeepest = 16;
  EventId at = trace.label(event).role == Role::kOperator ? event : trace.events.cause[event];
  for (int depth = 0; at != kNone && depth < kDeepest; ++depth, at = trace.events.parent[at]) {
    const Label& label = trace.label(at);
    if (label.role == Role::kOperator && trace.ops[label.op].is_gradient()) return true;
  }
  return false;
}

// XLA gives each layer's copy of an op a name of its own.
uint64_t KeyOf(const Trace& trace, const Label& label) {
  if (label.op == kNone || trace.ops[label.op].program == kNone)
    return reinterpret_cast<uintptr_t>(label.name.data());
  const Op& op = trace.ops[label.op];
  return HashOf(op.category, std::bit_cast<uint64_t>(op.cost.flops.value_or(0)),
                std::bit_cast<uint64_t>(op.cost.bytes.value_or(0)));
}

// Without operators, only attention's kernels say which way a pass goes. Between two that differ,
// the backward pass has two products for each of the forward pass's.
void FindBackwardPasses(const Trace& trace, const Work& work, std::span<const uint32_t> items,
                        std::vector<Call>& calls) {
  bool backward = false;
  std::vector<Call*> products;  // Since the last attention.
  for (Call& call : calls) {
    call.backward = backward;
    if (call.product) products.push_back(&call);
    if (call.part != LayerPart::kAttention || products.empty()) continue;
    const bool goes_back = NamesBackwardPass(trace.label(work.event[items[call.index]]).name);
    const size_t turn = products.size() * (goes_back ? 1 : 2) / 3;
    for (size_t i = turn; goes_back != backward && i < products.size(); ++i)
      products[i]->backward = goes_back;
    backward = goes_back;
    products.clear();
  }
}

std::vector<Call> CallsOf(const Trace& trace, const Work& work, std::span<const uint32_t> items) {
  std::vector<Call> calls;
  for (uint32_t index = 0; index < items.size(); ++index) {
    const uint32_t item = items[index];
    const EventId event = work.event[item];
    const bool inside_operator =
        IsNested(work, item) && !IsControlFlow(trace, work.event[work.parent[item]]);
    if (!work.BeginsOp(item) || inside_operator || IsControlFlow(trace, event)) continue;
    const Label& label = trace.label(event);
    calls.push_back({KeyOf(trace, label), label.part, label.work == WorkKind::kProduct,
                     InBackwardPass(trace, event), index});
  }
  if (std::ranges::none_of(calls, &Call::backward)) FindBackwardPasses(trace, work, items, calls);
  return calls;
}

// Finds the layers of one pass through a transformer. A backward pass must be given in reverse.
class Transformer {
 public:
  // `products_per_weight` is 2 in a backward pass, which has two gradients for each product.
  Transformer(std::span<const Call> calls, size_t products_per_weight)
      : calls_(calls), products_per_weight_(products_per_weight) {
    for (size_t i = 0; i < calls.size(); ++i) {
      if (calls[i].product) products_.push_back(i);
      // Attention comes after its projections, and what is named like it before them is set-up.
      if (calls[i].part != LayerPart::kAttention || products_.empty()) continue;
      if (attention_.empty() || products_.back() >= attention_.back().end)
        attention_.push_back({i});
      attention_.back().end = i + 1;
    }
  }

  size_t layers() const { return attention_.size(); }

  // Takes two or more layers. Each `group` of them in a row counts as one.
  void Place(size_t group, std::vector<LayerPlace>& places) const {
    const size_t projections = CountProjections();
    std::vector<size_t> starts;
    starts.reserve(layers() + 1);
    for (size_t layer = 0; layer < layers(); ++layer) starts.push_back(StartOf(layer, projections));
    const size_t end = EndOfLast(starts.back());
    starts.push_back(end);
    for (size_t layer = 0; layer < layers(); ++layer) {
      const size_t output = ProductsBefore(attention_[layer].end) + products_per_weight_ - 1;
      const size_t mlp = output < products_.size() ? products_[output] + 1 : attention_[layer].end;
      const std::span own = calls_.first(starts[layer + 1]).subspan(starts[layer]);
      const bool has_experts = std::ranges::count(own, LayerPart::kExperts, &Call::part) > 0;
      for (size_t i = starts[layer]; i < starts[layer + 1]; ++i) {
        LayerPart part = has_experts ? LayerPart::kExperts : LayerPart::kMlp;
        if (i < mlp) part = LayerPart::kAttention;
        // A norm of the queries or keys lies between their projections and the attention.
        const bool in_attention =
            i < attention_[layer].end && ProductsBefore(i) > ProductsBefore(starts[layer]);
        if (calls_[i].part == LayerPart::kNorm && !in_attention) part = LayerPart::kNorm;
        places[calls_[i].index] = {static_cast<int64_t>(layer / group), part};
      }
    }
  }

 private:
  size_t ProductsBefore(size_t call) const {
    return std::ranges::lower_bound(products_, call) - products_.begin();
  }

  // The products that lead up to the first attention as they do to the second make its inputs.
  size_t CountProjections() const {
    const size_t first = ProductsBefore(attention_[0].first);
    const size_t second = ProductsBefore(attention_[1].first);
    const auto key = [&](size_t product) { return calls_[products_[product]].key; };
    size_t count = 1;
    while (count < first && count + 1 < second - first &&
           key(first - 1 - count) == key(second - 1 - count))
      ++count;
    return count;
  }

  // A layer starts with the norm before its projections, or else with what follows the last work
  // of the layer before it.
  size_t StartOf(size_t layer, size_t projections) const {
    const size_t earlier = layer == 0 ? 0 : attention_[layer - 1].end;
    const size_t product =
        std::max(ProductsBefore(earlier),
                 ProductsBefore(attention_[layer].first) -
                     std::min(projections, ProductsBefore(attention_[layer].first)));
    const size_t floor = std::max(earlier, product == 0 ? 0 : products_[product - 1] + 1);
    size_t start = products_[product];
    for (; start > floor; --start) {
      const LayerPart part = calls_[start - 1].part;
      if (part == LayerPart::kNorm) return start - 1;
      if (part == LayerPart::kCommunication || part == LayerPart::kExperts) break;
    }
    return layer == 0 ? products_[product] : start;
  }

  // The last layer has as many products after its attention as the one before it.
  size_t EndOfLast(size_t start) const {
    const size_t after_previous = attention_.end()[-2].end;
    const size_t count = ProductsBefore(start) - ProductsBefore(after_previous);
    const size_t last = ProductsBefore(attention_.back().end) + count;
    if (count == 0 || last > products_.size()) return attention_.back().end;
    size_t end = products_[last - 1] + 1;
    for (size_t twin = products_[ProductsBefore(start) - 1] + 1;
         twin < start && end < calls_.size() && calls_[twin].key == calls_[end].key; ++twin)
      ++end;
    return end;
  }

  std::span<const Call> calls_;
  size_t products_per_weight_;
  std::vector<size_t> products_;
  std::vector<Span> attention_;
};

// The forward and backward passes, in the order of their layers. A step has several of each if it
// accumulates gradients.
std::vector<std::vector<Call>> PassesOf(const std::vector<Call>& calls) {
  std::vector<std::vector<Call>> passes(1);
  bool backward = false;
  for (const Call& call : calls) {
    // Copies and collectives on other streams come in between, and do not end a pass.
    if (call.product && std::exchange(backward, call.backward) != call.backward)
      passes.emplace_back();
    passes.back().push_back(call);
  }
  for (size_t i = 1; i < passes.size(); i += 2) std::ranges::reverse(passes[i]);
  return passes;
}

// The later kernels of an op, and the operators inside another, lie where that one does.
std::vector<LayerPlace> Spread(const Trace& trace, const Work& work,
                               std::span<const uint32_t> items, const std::vector<Call>& calls,
                               std::vector<LayerPlace> places) {
  HashMap<OpId, LayerPlace> by_op;
  auto call = calls.begin();
  for (uint32_t index = 0; index < items.size(); ++index) {
    const Label& label = trace.label(work.event[items[index]]);
    if (call != calls.end() && call->index == index) {
      by_op[label.op] = places[index];
      ++call;
    } else if (call != calls.begin() && IsNested(work, items[index])) {
      places[index] = places[call[-1].index];
    } else {
      places[index] = FindOr(by_op, label.op, LayerPlace());
    }
    if (label.activity == Activity::kCommunication) places[index].part = LayerPart::kCommunication;
  }
  return places;
}

// The op that starts each layer: the first of those that occur as often as most others do. Three
// quarters of the layers must then run the same ops.
std::vector<size_t> RepeatStarts(const std::vector<Call>& calls) {
  constexpr size_t kFewestRepeats = 3;
  HashMap<uint64_t, size_t> counts;
  for (const Call& call : calls) ++counts[call.key];
  std::map<size_t, size_t> keys_by_count;
  for (const auto& [key, count] : counts) keys_by_count[count] += count > 1 ? 1 : 0;
  const auto usual = std::ranges::max_element(keys_by_count, {}, [](auto& e) { return e.second; });
  if (usual == keys_by_count.end() || usual->second == 0) return {};
  const uint64_t first =
      std::ranges::find(calls, usual->first, [&](const Call& c) { return counts[c.key]; })->key;
  std::vector<size_t> starts;
  for (size_t i = 0; i < calls.size(); ++i) {
    if (calls[i].key == first) starts.push_back(i);
  }
  if (starts.size() < kFewestRepeats) return {};
  // The runs between those ops, by their length and their ops.
  std::map<std::pair<size_t, uint64_t>, size_t> runs;
  for (size_t i = 0; i + 1 < starts.size(); ++i) {
    uint64_t hash = 0;
    for (size_t at = starts[i]; at < starts[i + 1]; ++at) {
      if (calls[at].part != LayerPart::kCommunication) hash = HashOf(hash, calls[at].key);
    }
    ++runs[{starts[i + 1] - starts[i], hash}];
  }
  const auto [run, alike] = *std::ranges::max_element(runs, {}, [](auto& e) { return e.second; });
  if (run.first < 2 || 4 * alike < 3 * (starts.size() - 1)) return {};
  starts.push_back(std::min(calls.size(), starts.back() + run.first));
  return starts;
}

}  // namespace

std::vector<NumberedScope> NumberedParts(std::string_view scope) {
  std::vector<NumberedScope> found;
  std::string_view previous;
  for (const std::string_view part : Split(scope, '/')) {
    const size_t digits = part.find_last_not_of("0123456789") + 1;
    // In "layers/3", the number is a part of its own.
    const std::string_view stem = digits == 0 ? previous : part.substr(0, digits);
    previous = part;
    const std::optional<int64_t> number = ParseNumber<int32_t>(part.substr(digits));
    if (number && !stem.empty() && !NamesRepetition(stem))
      found.push_back({stem, *number, {part.end(), scope.end()}});
  }
  return found;
}

std::vector<LayerPlace> LayersByAttention(const Trace& trace, const Work& work,
                                          std::span<const uint32_t> items) {
  const std::vector<Call> calls = CallsOf(trace, work, items);
  const std::vector<std::vector<Call>> passes = PassesOf(calls);
  std::vector<LayerPlace> places(items.size());
  size_t layers = 0;
  for (size_t i = 0; i < passes.size(); ++i) {
    const bool backward = i % 2 == 1;
    const Transformer pass(passes[i], backward ? 2 : 1);
    if (pass.layers() < 2) continue;
    // With activation checkpoints, the backward pass runs each attention twice.
    const bool recomputes = backward && pass.layers() == 2 * layers;
    pass.Place(recomputes ? 2 : 1, places);
    if (!recomputes) layers = pass.layers();
  }
  return layers == 0 ? std::vector<LayerPlace>() : Spread(trace, work, items, calls, places);
}

std::vector<LayerPlace> LayersByRepeats(const Trace& trace, const Work& work,
                                        std::span<const uint32_t> items) {
  const std::vector<Call> calls = CallsOf(trace, work, items);
  std::vector<LayerPlace> places(items.size());
  size_t layers = 0;
  for (const std::vector<Call>& pass : PassesOf(calls)) {
    const std::vector<size_t> starts = RepeatStarts(pass);
    if (starts.empty() || (layers > 0 && starts.size() - 1 != layers)) continue;
    layers = starts.size() - 1;
    for (size_t layer = 0; layer < layers; ++layer) {
      for (const Call& call : std::span(pass).first(starts[layer + 1]).subspan(starts[layer]))
        places[call.index] = {static_cast<int64_t>(layer), call.part};
    }
  }
  return layers == 0 ? std::vector<LayerPlace>() : Spread(trace, work, items, calls, places);
}

}  // namespace stepscope

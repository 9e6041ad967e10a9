// Finds the steps of a loop that generates tokens and marks nothing. Each forward pass begins by
// embedding its tokens, and ends by picking the next one and appending it.

#include <algorithm>
#include <map>

#include "base/text.h"
#include "import/common/serving.h"
#include "trace/passes/draft.h"

namespace stepscope {
namespace {

struct Pass {
  EventId embedding;
  std::vector<const char*> lead_up;  // The operators since the last token was picked.
  bool appends = false;
  std::optional<int64_t> sequences;
  std::optional<int64_t> length;
};

// The second input of an embedding is its tokens: "[[2000,256],[1,512],...".
void ReadShape(std::string_view text, Pass& pass) {
  std::string compact(text);
  std::erase_if(compact, [](char c) { return c == ' ' || c == '\n'; });
  const std::string_view shapes = compact;
  const size_t second = shapes.find("],[");
  if (second == std::string_view::npos) return;
  const std::vector<std::string_view> sizes = Split(Before(shapes.substr(second + 3), "]"), ',');
  if (sizes.size() != 2) return;
  pass.sequences = ParseNumber<int32_t>(sizes[0]);
  pass.length = ParseNumber<int32_t>(sizes[1]);
}

std::vector<Pass> PassesOn(const Trace& trace, const Track& track) {
  std::vector<Pass> passes;
  std::vector<const char*> since_pick;
  bool picked = true;
  for (EventId event = track.first; event < track.end; ++event) {
    const Label& label = trace.label(event);
    if (label.role != Role::kOperator) continue;
    const std::string_view name = label.name;
    if (name == "aten::embedding" && std::exchange(picked, false)) {
      passes.push_back({event, std::exchange(since_pick, {})});
      ReadShape(trace.ops[label.op].input_shapes, passes.back());
    } else if (IsAnyOf(name, {"aten::argmax", "aten::multinomial", "aten::topk"})) {
      picked = true;
      since_pick.clear();
    } else if (picked && trace.Enclosing(trace.events.parent[event], Role::kOperator) == kNone) {
      since_pick.push_back(name.data());
      if (name == "aten::cat" && !passes.empty()) passes.back().appends = true;
    }
  }
  return passes;
}

// Without shapes, a prefill is known by the set-up before it, which no decode step has.
std::vector<std::string_view> KindsOf(const std::vector<Pass>& passes) {
  std::map<std::vector<const char*>, size_t> counts;
  for (const Pass& pass : std::span(passes).subspan(1)) ++counts[pass.lead_up];
  size_t usual = 0;
  size_t most = 0;
  for (const auto& [lead_up, count] : counts) {
    if (count > most) std::tie(usual, most) = std::pair(lead_up.size(), count);
  }
  constexpr size_t kLeastSetUp = 8;
  std::vector<std::string_view> kinds;
  for (const Pass& pass : passes) {
    const Pass* previous = kinds.empty() ? nullptr : &pass - 1;
    // Without a cache, each pass takes the whole sequence again.
    const bool goes_on = pass.length == 1 || (previous != nullptr && previous->length &&
                                              pass.length == *previous->length + 1);
    const bool is_first_call = previous == nullptr && pass.lead_up.size() > usual;
    const bool is_prefill =
        pass.length ? !goes_on : is_first_call || pass.lead_up.size() >= usual + kLeastSetUp;
    kinds.push_back(is_prefill ? kPrefill : kDecode);
  }
  return kinds;
}

bool Trains(const Draft& draft) {
  return !draft.KeyEvents(Role::kOptimizerStep).empty() ||
         std::ranges::any_of(draft.trace.ops, &Op::is_gradient);
}

}  // namespace

bool InferGenerationSteps(Draft& draft) {
  constexpr size_t kFewestPasses = 3;
  Trace& trace = draft.trace;
  if (!draft.conventions.infer_steps ||
      std::ranges::count(trace.ops, "aten::embedding", &Op::name) == 0 ||
      !draft.KeyEvents(Role::kStep).empty() || Trains(draft))
    return false;
  std::vector<Pass> passes;
  for (const Track& track : trace.tracks) {
    if (track.kind != TrackKind::kThread) continue;
    std::vector<Pass> own = PassesOn(trace, track);
    if (own.size() > passes.size()) passes = std::move(own);
  }
  if (passes.size() < kFewestPasses) return false;
  const std::vector<std::string_view> kinds = KindsOf(passes);
  // A classifier's loop also embeds and picks, but it appends nothing.
  const bool has_evidence =
      passes[0].length.has_value() ||
      std::ranges::all_of(std::span(passes).first(passes.size() - 1), &Pass::appends);
  if (!has_evidence || 2 * std::ranges::count(kinds, kDecode) < std::ssize(kinds)) return false;

  std::vector<Marker> markers;
  int64_t cached = 0;  // Tokens of one sequence, or 0 until a prefill is seen.
  for (size_t i = 0; i < passes.size(); ++i) {
    const auto& [embedding, lead_up, appends, sequences, length] = passes[i];
    const Picos end =
        i + 1 < passes.size() ? trace.events.start[passes[i + 1].embedding] : trace.extent.end + 1;
    markers.push_back({{trace.events.start[embedding], end}, trace.TrackOf(embedding)});
    Batch batch{sequences, kinds[i] == kDecode ? sequences : 0};
    if (sequences && length) {
      cached = *length > 1 ? *length : cached + (cached > 0 ? 1 : 0);
      batch.tokens = *sequences * *length;
      if (cached > 0) batch.kv_tokens = *sequences * cached;
    }
    trace.steps.push_back({.kind = kinds[i],
                           .number = static_cast<int64_t>(i),
                           .time = markers.back().time,
                           .batch = batch});
  }
  // What the caller does between two calls is no part of the first one's last step.
  for (size_t i = 1; i < passes.size(); ++i) {
    if (kinds[i - 1] != kDecode || kinds[i] != kPrefill) continue;
    Picos longest = 0;
    const Track& track = trace.tracks[markers[i].thread];
    Picos busy_until = markers[i - 1].time.start;
    for (EventId event = passes[i - 1].embedding; event <= passes[i].embedding && event < track.end;
         ++event) {
      if (trace.label(event).role != Role::kOperator) continue;
      if (const Picos pause = trace.events.start[event] - busy_until; pause > longest)
        std::tie(longest, markers[i - 1].time.end) = std::pair(pause, busy_until);
      busy_until = std::max(busy_until, trace.events.time(event).end);
    }
  }
  AssignToMarkers(draft, MarkerIndex(trace, markers));
  WindowsFromWork(trace);
  trace.steps_inferred = true;
  trace.engine = Engine::kTransformers;
  trace.caveats.Add("steps-inferred",
                    "The capture marks no steps, but it generates tokens, so each forward pass is "
                    "taken as a prefill or a decode step.");
  return true;
}

}  // namespace stepscope

#include "analysis/serving/token_times.h"

#include <algorithm>
#include <numeric>

#include "base/statistics.h"

namespace stepscope {
namespace {

Batch BatchOf(const Step& step) { return step.batch.value_or(Batch()); }

bool HasPrompts(const Step& step) { return step.kind == kPrefill || step.kind == kMixed; }

// Whether the second step goes on with a prompt that the first began, if the markers tell.
std::optional<bool> Continues(const Step& first, const Step& second) {
  if (!HasPrompts(first) || !HasPrompts(second) || !first.gap) return false;
  const Batch before = BatchOf(first);
  const Batch batch = BatchOf(second);
  if (second.kind != kPrefill || !batch.kv_tokens || !batch.tokens) return std::nullopt;
  const int64_t cached = *batch.kv_tokens - *batch.tokens;
  if (cached == 0) return false;
  const bool follows = before.requests == 1 && batch.requests == 1 && before.kv_tokens == cached;
  return follows ? std::optional(true) : std::nullopt;
}

void FindFirstTokens(const std::vector<Step>& steps, std::vector<TokenTimes>& times) {
  size_t first = SIZE_MAX;  // The step that began the current prompt, if that is known.
  for (size_t i = 0; i < steps.size(); ++i) {
    const std::optional<bool> goes_on = i == 0 ? false : Continues(steps[i - 1], steps[i]);
    if (goes_on == false) first = i;
    if (!goes_on) first = SIZE_MAX;
    const bool ends = i + 1 == steps.size() || Continues(steps[i], steps[i + 1]) == false;
    if (HasPrompts(steps[i]) && first != SIZE_MAX && ends)
      times[i].first_token = ToMs(steps[i].time.end - steps[first].time.start);
  }
}

// Whether some request decoded both before and after the prefills that admitted new ones.
bool SomeWaited(int64_t before, int64_t admitted, int64_t after) {
  return after > admitted || (after > before && after != admitted);
}

}  // namespace

ServerTimes FindTokenTimes(const Trace& trace) {
  if (trace.engine == Engine::kNone) return {};
  const std::vector<Step>& steps = trace.steps;
  std::vector<double> decodes;
  for (const Step& step : steps) {
    if (step.kind == kDecode) decodes.push_back(ToMs(step.cycle().duration()));
  }
  ServerTimes found{std::vector<TokenTimes>(steps.size()), Median(decodes).value_or(0),
                    std::accumulate(decodes.begin(), decodes.end(), 0.0)};
  FindFirstTokens(steps, found.by_step);
  size_t last = SIZE_MAX;  // The latest step that decoded, unless the server was idle since.
  int64_t admitted = 0;
  for (size_t i = 0; i < steps.size(); ++i) {
    const Step& step = steps[i];
    const Batch batch = BatchOf(step);
    if (step.kind == kPrefill)
      admitted = std::min<int64_t>(admitted + batch.requests.value_or(0), INT32_MAX);
    if (step.kind == kDecode || step.kind == kMixed) {
      if (last != SIZE_MAX &&
          (last + 1 == i || SomeWaited(BatchOf(steps[last]).decoding.value_or(0), admitted,
                                       batch.decoding.value_or(0)))) {
        const double interval = ToMs(step.time.end - steps[last].time.end);
        found.by_step[i].interval = interval;
        for (size_t held = last + 1; held <= i && found.usual_decode > 0; ++held) {
          if (!HasPrompts(steps[held])) continue;
          const double own = held == i ? found.usual_decode : 0;
          found.by_step[held].stall = std::max(0.0, ToMs(steps[held].time.duration()) - own);
          found.by_step[held].stalled_interval = interval;
        }
      }
      last = i;
      admitted = 0;
    }
    if (!step.gap) last = SIZE_MAX;
  }
  return found;
}

}  // namespace stepscope

// Records the host's waits for input. Waits that belong to an evaluation between training steps are
// recorded as that evaluation instead.

#include <algorithm>

#include "trace/passes/draft.h"
#include "trace/user_words.h"

namespace stepscope {
namespace {

// Consecutive waits for input, and the calls of the model that follow them before the next wait.
struct Fetch {
  std::vector<EventId> waits;
  TimeRange time;  // Up to the end of the model's last call.
  bool runs_model = false;
  bool trains = false;
  bool evaluates = false;
};

struct ModelCall {
  TimeRange time;
  bool trains;
};

// The host's calls of the model, in order. In PyTorch, a backward pass or an optimizer step shows
// training. Where steps were inferred from a program, a dispatch of that program does.
std::vector<ModelCall> ModelCalls(const Trace& trace) {
  std::string_view step_function;
  if (trace.steps_inferred && !trace.programs.empty()) {
    const auto program = std::ranges::find(trace.programs, trace.steps[0].kind, &Program::name);
    step_function = program == trace.programs.end() ? trace.steps[0].kind : program->function;
  }
  std::vector<std::optional<bool>> trains(trace.labels.size());
  for (size_t i = 0; i < trains.size(); ++i) {
    const Label& label = trace.labels[i];
    const bool is_operator = label.role == Role::kOperator && label.activity != Activity::kInput;
    if (label.role == Role::kOptimizerStep || (is_operator && trace.ops[label.op].is_gradient())) {
      trains[i] = true;
    } else if (is_operator && trace.ops[label.op].is_product()) {
      trains[i] = false;
    } else if (label.role == Role::kDispatch && !step_function.empty()) {
      trains[i] = label.traits.function == step_function;
    }
  }
  std::vector<ModelCall> calls;
  ForEachEvent(trace, TrackKind::kThread, [&](const Track& track, EventId event) {
    const std::optional<bool> role = trains[trace.events.label[event]];
    if (role && (*role || track.drives)) calls.push_back({trace.events.time(event), *role});
  });
  std::ranges::sort(calls, {}, [](const ModelCall& call) { return call.time.start; });
  return calls;
}

bool IsNamedForEvaluation(const Trace& trace, EventId wait) {
  for (EventId event = wait; event != kNone; event = trace.events.parent[event]) {
    const Label& label = trace.label(event);
    if (label.traits.in_evaluation) return true;
    if (label.role == Role::kStep) return false;
  }
  return false;
}

std::vector<Fetch> GroupIntoFetches(const Draft& draft) {
  const Trace& trace = draft.trace;
  const std::vector<ModelCall> calls = ModelCalls(trace);
  std::vector<Fetch> fetches;
  auto call = calls.begin();
  Picos waited_until = -kTimeLimit;
  const auto add_calls_before = [&](Picos time) {
    for (; call != calls.end() && call->time.start < time; ++call) {
      // What runs inside a wait is the loader's own work.
      if (fetches.empty() || call->time.start < waited_until) continue;
      fetches.back().runs_model = true;
      fetches.back().trains |= call->trains;
      fetches.back().time.Include(call->time);
    }
  };
  for (const EventId wait : draft.input_waits) {
    const TimeRange time = trace.events.time(wait);
    add_calls_before(time.start);
    const bool named = IsNamedForEvaluation(trace, wait);
    const auto follows_on = [&](const Fetch& last) {
      return time.start < waited_until ||
             (!last.runs_model && named == last.evaluates &&
              HostStepFrom(trace, time.start) == HostStepFrom(trace, last.time.start));
    };
    if (fetches.empty() || !follows_on(fetches.back())) {
      fetches.push_back({.time = time, .evaluates = named});
    }
    fetches.back().waits.push_back(wait);
    fetches.back().time.Include(time);
    waited_until = std::max(waited_until, time.end);
  }
  add_calls_before(kTimeLimit);
  return fetches;
}

// Finds evaluations that no name reveals. A batch with a forward pass and no training is an
// evaluation if it follows the last training in its step, or if few training batches have such a
// batch beside them. Otherwise it is part of the step, like a teacher model's batch.
void FindUnnamedEvaluations(const Trace& trace, std::vector<Fetch>& fetches) {
  const auto forward_only = [](const Fetch& fetch) { return fetch.runs_model && !fetch.trains; };
  size_t training = 0;
  size_t stretches = 0;
  for (size_t i = 0; i < fetches.size(); ++i) {
    training += fetches[i].trains ? 1 : 0;
    stretches += forward_only(fetches[i]) && (i == 0 || !forward_only(fetches[i - 1])) ? 1 : 0;
  }
  for (Fetch& fetch : fetches) {
    // A name can mislead, as when training runs inside a function called "test".
    if (fetch.trains) fetch.evaluates = false;
    if (forward_only(fetch) && stretches * 2 <= training) fetch.evaluates = true;
  }
  const auto no_step = static_cast<StepId>(trace.steps.size());
  StepId trained = no_step;
  std::vector<Fetch*> since_training;
  const auto end_step = [&] {
    for (Fetch* fetch : std::exchange(since_training, {})) fetch->evaluates = true;
  };
  for (Fetch& fetch : fetches) {
    const StepId step = HostStepFrom(trace, fetch.time.start);
    if (step != trained) end_step();
    if (fetch.trains) {
      trained = step;
      since_training.clear();
    } else if (forward_only(fetch) && step != no_step && step == trained) {
      since_training.push_back(&fetch);
    }
  }
  end_step();
}

// Whether the job trains at all. If it only evaluates, its evaluation's waits are ordinary input
// waits.
bool JobTrains(const Trace& trace, const std::vector<Fetch>& fetches) {
  size_t other_waits = 0;
  for (const Fetch& fetch : fetches) {
    if (fetch.trains) return true;
    other_waits += fetch.evaluates ? 0 : fetch.waits.size();
  }
  return other_waits * 2 > trace.steps.size() ||
         std::ranges::any_of(trace.steps, NamesTraining, &Step::kind);
}

// Makes the operators inside an evaluation's loader count as compute. On a CPU they are the
// device's work, and would otherwise still count as input.
void RelabelOperatorsIn(Draft& draft, EventId wait) {
  Trace& trace = draft.trace;
  const EventId end = trace.tracks[trace.TrackOf(wait)].end;
  for (EventId e = wait + 1; e < end && trace.events.start[e] < trace.events.time(wait).end; ++e) {
    Label label = trace.label(e);
    if (label.role != Role::kOperator || label.activity != Activity::kInput) continue;
    label.activity = Activity::kCompute;
    trace.events.label.Set(e, draft.Intern(label));
  }
}

}  // namespace

void AddInputWaits(Draft& draft) {
  Trace& trace = draft.trace;
  if (draft.input_waits.empty()) return;
  std::vector<Fetch> fetches = GroupIntoFetches(draft);
  FindUnnamedEvaluations(trace, fetches);
  const bool trains = JobTrains(trace, fetches);
  StepId interrupted = kNone;
  bool interrupting = false;
  for (const Fetch& fetch : fetches) {
    const StepId fed = HostStepFrom(trace, fetch.time.start);
    const bool has_own_step = fed < trace.steps.size() && NamesEvaluation(trace.steps[fed].kind);
    const bool continues = interrupting && interrupted == fed;
    interrupted = fed;
    interrupting = fetch.evaluates && trains && !trace.steps.empty() && !has_own_step;
    if (interrupting && continues) trace.evaluations.back().Include(fetch.time);
    if (interrupting && !continues) trace.evaluations.push_back(fetch.time);
    for (const EventId wait : fetch.waits) {
      if (interrupting) {
        RelabelOperatorsIn(draft, wait);
      } else {
        trace.host_waits.push_back(
            {trace.events.time(wait), Activity::kInput, trace.label(wait).name});
      }
    }
  }
}

}  // namespace stepscope

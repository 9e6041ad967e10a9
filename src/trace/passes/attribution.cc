// Gives operators the scope and source line that enclose them, and kernels their operator.

#include <algorithm>

#include "base/parallel.h"
#include "base/sort.h"
#include "base/text.h"
#include "trace/passes/draft.h"
#include "trace/user_words.h"

namespace stepscope {
namespace {

// Keeps the scopes of a deeply recursive trace from growing without bound.
constexpr size_t kLongestScope = 4096;

using ContextId = uint32_t;

// What an event inherits from the events that enclose it on its thread.
struct Context {
  std::string_view scope;
  std::string_view source;
  OpId op = kNone;
  LabelId launcher = kNone;     // The enclosing operator or compiled op.
  std::string_view collective;  // The kind named by the innermost range that names one.
  bool in_loader = false;
  bool in_compiler = false;
};

std::string Joined(std::string_view outer, std::string_view inner) {
  if (inner.empty() || outer.size() > kLongestScope) return std::string(outer);
  return outer.empty() ? std::string(inner) : std::string(outer) + '/' + std::string(inner);
}

// A gradient op is listed under the scope of its forward op. Its own scope "backward" and the
// forward scope "forward/layer_1" give "backward/layer_1".
std::string BackwardScope(std::string_view own, std::string_view forward) {
  const std::vector<std::string_view> own_parts = Split(own, '/');
  const std::vector<std::string_view> parts = Split(forward, '/');
  std::string scope(own);
  for (auto part = std::ranges::mismatch(parts, own_parts).in1; part != parts.end(); ++part) {
    if (!NamesForwardPass(*part)) scope = Joined(scope, *part);
  }
  return scope;
}

class Attribution {
 public:
  explicit Attribution(Draft& draft) : draft_(draft), trace_(draft.trace), events_(trace_.events) {
    context_of_.GrowZeroed(events_.start.size());
    forward_of_.Grow(events_.start.size());
  }

  void Run() {
    // A thread that runs the backward pass needs the scopes of the forward thread, so it is visited
    // after that one.
    std::vector<TrackId> serves(trace_.tracks.size(), kNone);
    ParallelFor(serves.size(), [&](size_t id) {
      if (trace_.tracks[id].kind == TrackKind::kThread) serves[id] = FindForwardOps(id);
    });
    FindGradients();
    for (const bool serving : {false, true}) {
      for (TrackId id = 0; id < serves.size(); ++id) {
        const Track& track = trace_.tracks[id];
        if (track.kind != TrackKind::kThread || (serves[id] != kNone) != serving) continue;
        for (EventId event = track.first; event < track.end; ++event) Enter(event, serves[id]);
      }
    }
    ForEachEvent(trace_, TrackKind::kStream, [&](const Track&, EventId event) {
      events_.label.Set(event, LabelWithOp(events_.label[event], ContextOf(events_.cause[event])));
    });
  }

 private:
  struct Outcome {
    ContextId context;
    LabelId label;
  };

  ContextId ContextOf(EventId event) const { return event == kNone ? 0 : context_of_[event]; }

  bool IsOperator(EventId event) const {
    return event != kNone && trace_.label(event).role == Role::kOperator;
  }

  void FindGradients() {
    if (std::ranges::count(trace_.labels, Role::kOptimizerStep, &Label::role) == 0) return;
    std::vector<char> is_gradient;
    is_gradient.reserve(trace_.labels.size());
    for (const Label& label : trace_.labels)
      is_gradient.push_back(
          label.role == Role::kOperator && trace_.ops[label.op].is_gradient() ? 1 : 0);
    ForEachEvent(trace_, TrackKind::kThread, [&](const Track&, EventId event) {
      if (is_gradient[events_.label[event]] != 0)
        gradients_.emplace_back(events_.start[event], events_.time(event).end);
    });
    SortNearlySorted(gradients_.begin(), gradients_.end(), std::less());
  }

  // Records the forward op of each gradient function on a thread. If the autograd engine's call
  // wraps the function, the link moves to that call, since it also works for the gradient. Returns
  // the thread of the forward ops if it is another one, and otherwise kNone.
  TrackId FindForwardOps(TrackId id) {
    TrackId other = kNone;
    for (EventId event = trace_.tracks[id].first; event < trace_.tracks[id].end; ++event) {
      const EventId forward = events_.cause[event];
      if (!IsOperator(forward) || !IsOperator(event)) continue;
      const EventId parent = events_.parent[event];
      const bool wrapped =
          IsOperator(parent) && trace_.label(parent).name.ends_with(trace_.label(event).name);
      forward_of_.Set(wrapped ? parent : event, forward);
      if (other == kNone && trace_.TrackOf(forward) != id) other = trace_.TrackOf(forward);
    }
    return other;
  }

  void Enter(EventId event, TrackId served) {
    EventId outer = events_.parent[event];
    if (outer == kNone && served != kNone) outer = trace_.At(served, events_.start[event]);
    ContextId context = ContextOf(outer);
    if (trace_.label(event).role == Role::kOptimizerStep) {
      if (const std::optional<Picos> end = EndOfClosure(event)) {
        std::tie(update_, closure_end_, context_of_[event]) = std::tuple(event, *end, context);
        return;
      }
    }
    const bool begins_update = update_ != kNone && outer != kNone && outer >= update_ &&
                               events_.start[outer] < closure_end_ &&
                               events_.start[event] >= closure_end_ &&
                               events_.start[event] < events_.time(update_).end;
    if (begins_update) context = OutcomeOf(context, events_.label[update_], 0).context;
    const Outcome outcome = OutcomeOf(context, events_.label[event], ContextOf(forward_of_[event]));
    context_of_[event] = outcome.context;
    events_.label.Set(event, outcome.label);
  }

  // An optimizer may be given the forward and backward pass to run, as Lightning's is. Only what
  // follows the last gradient is then its own work.
  std::optional<Picos> EndOfClosure(EventId event) const {
    std::optional<Picos> end;
    for (auto at = std::ranges::upper_bound(gradients_, events_.start[event], {}, &Gradient::first);
         at != gradients_.end() && at->first < events_.time(event).end; ++at)
      end = std::max(end, std::optional(at->second));
    return end;
  }

  Outcome OutcomeOf(ContextId context, LabelId label, ContextId forward) {
    const uint64_t key = (uint64_t{context} << 32 | label) + (forward == 0 ? 0 : Mix(forward));
    const Outcome* known = Find(outcomes_, key);
    return known != nullptr ? *known : outcomes_[key] = Derive(context, label, forward);
  }

  Outcome Derive(ContextId outer, LabelId id, ContextId forward) {
    Context context = contexts_[outer];
    Label label = trace_.labels[id];
    if (label.role == Role::kStep) {
      context = {.source = context.source};
    } else if (label.role == Role::kScope || label.role == Role::kOptimizerStep) {
      context.scope = draft_.Intern(Joined(context.scope, label.subject));
    } else if (label.role == Role::kCompile) {
      context.in_compiler = true;
    } else if (label.role == Role::kPythonFrame) {
      if (!label.subject.empty()) context.source = label.subject;
    } else if (label.op != kNone && trace_.ops[label.op].program != kNone) {
      // An op of a compiled program already has its scope from the HLO.
      context.op = label.op;
      context.launcher = id;
    } else if (label.role == Role::kOperator) {
      Op op = trace_.ops[label.op];
      if (forward != 0) {
        context.scope = draft_.Intern(BackwardScope(context.scope, contexts_[forward].scope));
        if (!contexts_[forward].source.empty()) context.source = contexts_[forward].source;
      }
      if (!op.source.empty()) context.source = op.source;
      op.scope = draft_.Intern(Joined(context.scope, op.scope));
      op.source = context.source;
      context.op = label.op = draft_.Intern(op);
      if (context.in_loader) label.activity = Activity::kInput;
      // A compiler traces operators without running them.
      if (context.in_compiler)
        std::tie(label.role, label.activity) = std::pair(Role::kOther, Activity::kNone);
      context.launcher = id = draft_.Intern(label);
    } else {
      return {outer, id};
    }
    if (!label.collective.kind.empty()) context.collective = label.collective.kind;
    context.in_loader = context.in_loader || label.activity == Activity::kInput;
    contexts_.push_back(context);
    return {static_cast<ContextId>(contexts_.size() - 1), id};
  }

  // Gives a kernel the op that launched it. A kernel that no operator launched, as from a CUDA
  // graph or Triton, becomes an op of its own.
  LabelId LabelWithOp(LabelId id, ContextId launched_in) {
    const auto [entry, added] = kernel_labels_.try_emplace(uint64_t{launched_in} << 32 | id, id);
    if (!added) return entry->second;
    const Context& context = contexts_[launched_in];
    Label label = trace_.labels[id];
    if (label.op != kNone) return id;
    label.op = context.op;
    if (context.launcher != kNone) TakeActivityFromLauncher(context, label);
    if (label.op == kNone && label.activity != Activity::kCopy) {
      label.op = draft_.Intern(
          Op{.name = label.name,
             .category = label.activity == Activity::kCommunication ? "collective" : "kernel",
             .scope = context.scope,
             .source = context.source});
    }
    return entry.value() = draft_.Intern(label);
  }

  // Decides whether a kernel communicates. The operator that launched it is better evidence than a
  // guess from the kernel's name.
  void TakeActivityFromLauncher(const Context& context, Label& label) {
    const Label launcher = trace_.labels[context.launcher];
    Op op = trace_.ops[context.op];
    const bool compiled = op.program != kNone;
    if (compiled && launcher.activity == Activity::kCommunication) {
      label.activity = Activity::kCommunication;
      label.collective = launcher.collective;
      return;
    }
    if (label.role != Role::kKernel) return;
    const bool has_arguments = label.collective.group_size || label.collective.message_bytes;
    if (!has_arguments && label.activity == label.traits.guessed_activity) {
      if (launcher.activity == Activity::kCommunication) {
        label.activity = Activity::kCommunication;
      } else if (op.never_communicates) {
        label.activity = Activity::kCompute;
        label.collective = {};
      }
    }
    if (label.activity != Activity::kCommunication || launcher.activity != label.activity) return;
    // A kernel's name can give the wrong kind: NCCL runs an all-to-all as sends and receives, and
    // RCCL has one kernel for every kind.
    if (!has_arguments && !launcher.collective.kind.empty()) label.collective = launcher.collective;
    if (!has_arguments && !context.collective.empty()) label.collective.kind = context.collective;
    // PyTorch launches every collective from one operator, so the op is renamed for its kind.
    if (launcher.traits.generic_collective) {
      op.name = label.collective.kind.empty() ? "collective" : label.collective.kind;
      label.op = draft_.Intern(op);
    }
  }

  using Gradient = std::pair<Picos, Picos>;  // The start and end of an op of the backward pass.

  Draft& draft_;
  Trace& trace_;
  Events& events_;
  Column<ContextId> context_of_;
  std::vector<Context> contexts_{1};
  Links forward_of_;
  HashMap<uint64_t, Outcome> outcomes_;
  HashMap<uint64_t, LabelId> kernel_labels_;
  std::vector<Gradient> gradients_;
  EventId update_ = kNone;  // The latest optimizer step that ran a closure.
  Picos closure_end_ = 0;
};

}  // namespace

void AttributeOps(Draft& draft) { Attribution(draft).Run(); }

}  // namespace stepscope

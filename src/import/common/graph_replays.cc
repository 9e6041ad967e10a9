#include "import/common/graph_replays.h"

#include <fmt/core.h>

#include <algorithm>
#include <map>

#include "base/error.h"
#include "base/text.h"
#include "import/common/recorded_graphs.h"
#include "import/names/engines.h"
#include "trace/layers.h"
#include "trace/passes/draft.h"
#include "trace/user_words.h"

namespace stepscope {
namespace {

// A replay is compared with the recordings of at most this many files.
constexpr size_t kMostFilesTried = 4;

bool IsReplayed(const Trace& trace, EventId event) {
  const EventId launch = trace.events.cause[event];
  const Label& label = trace.label(event);
  return label.role == Role::kKernel && launch != kNone &&
         trace.label(launch).traits.launches_graph &&
         (label.op == kNone || trace.ops[label.op].program == kNone);
}

bool HasReplays(const Trace& trace) {
  return std::ranges::any_of(trace.labels, [](auto& label) { return label.traits.launches_graph; });
}

// Each launch's kernels, in the order in which they were recorded as far as that is known.
std::map<EventId, std::vector<EventId>> FindReplays(const Trace& trace) {
  std::map<EventId, std::vector<EventId>> replays;
  ForEachEvent(trace, TrackKind::kStream, [&](const Track&, EventId event) {
    // The runtime runs a graph's copies as kernels of its own.
    if (IsReplayed(trace, event) &&
        !StartsWithAny(trace.label(event).name, {"__amd_rocclr_", "memcpy", "memset"}))
      replays[trace.events.cause[event]].push_back(event);
  });
  for (auto& [launch, kernels] : replays) {
    std::ranges::stable_sort(kernels, {}, [&](EventId event) {
      return std::pair(trace.label(event).graph_node, trace.events.start[event]);
    });
  }
  return replays;
}

// The scope without the ranges of the recording and of the compiler, which differ between graphs.
std::string ModulesOf(std::string_view scope) {
  std::string kept;
  for (const std::string_view part : Split(scope, '/')) {
    if (RecordedBatchSize(part) || StartsWithAny(part, {"## Call CompiledFx", "GraphModule_"}))
      continue;
    (kept += kept.empty() ? "" : "/") += part;
  }
  return kept;
}

class ReplayMatcher {
 public:
  ReplayMatcher(Draft& draft, const std::vector<GraphFile>& files,
                const std::function<Trace(const std::string&)>& import)
      : draft_(draft), trace_(draft.trace), import_(import) {
    const auto is_own = [&](const GraphFile& file) { return file.rank == trace_.rank.value_or(0); };
    const bool has_own = std::ranges::any_of(files, is_own);
    Add(FindRecordings(trace_));
    for (const GraphFile& file : files) {
      if (has_own && !is_own(file)) continue;
      if (file.batch_size) {
        shelves_.emplace(file.batch_size, Shelf{&file});
      } else {
        Add(Read(file));
      }
    }
  }

  void Run() {
    if (shelves_.empty()) return;
    uint64_t unmatched = 0;
    for (const auto& [launch, kernels] : FindReplays(trace_))
      unmatched += Attribute(launch, kernels) ? 0 : 1;
    trace_.caveats.Add("graphs-unmatched",
                       "Some replays fit none of the recorded graphs, so their kernels have no "
                       "operators or shapes. The recording may be of another model or batch size.",
                       unmatched);
    trace_.caveats.Add("graph-size-unknown",
                       "Some replays have the operators of a recorded graph, but not its shapes or "
                       "costs, because their batch size is unknown or was not recorded.",
                       unsized_);
  }

 private:
  // The recordings of one batch size. Those in a file are read when they are first needed.
  struct Shelf {
    const GraphFile* unread = nullptr;
    std::vector<Recording> recordings;
  };
  struct Match {
    size_t next_graph = 0;
    std::vector<LabelId> labels;
  };

  void Add(const std::vector<Recording>& recordings) {
    for (const Recording& each : recordings)
      shelves_.emplace(each.batch_size, Shelf{nullptr, {each}});
  }

  std::vector<Recording> Read(const GraphFile& file) {
    try {
      Trace recorded = import_(file.path);
      std::vector<Recording> recordings = FindRecordings(recorded);
      for (Column<char>& page : recorded.text) texts_.push_back(std::move(page));
      return recordings;
    } catch (const Error& error) {
      trace_.caveats.Add("graphs-unmatched", fmt::format("{}: {}.", file.path, error.what()));
      return {};
    }
  }

  std::optional<int64_t> TokensOf(EventId launch) const {
    for (EventId at = launch; (at = trace_.Enclosing(at, Role::kStep)) != kNone;
         at = trace_.events.parent[at]) {
      const std::optional<ServerMarker> marker = ReadServerMarker(trace_.label(at).name);
      if (marker && marker->batch.tokens) return marker->batch.tokens;
    }
    return std::nullopt;
  }

  // An engine replays the smallest graph that holds its batch. Graphs of other sizes run the same
  // operators on other shapes.
  bool Attribute(EventId launch, const std::vector<EventId>& kernels) {
    const EventId step = trace_.Enclosing(launch, Role::kStep);
    if (std::exchange(step_, step) != step) next_graph_.clear();
    const std::optional<int64_t> tokens = TokensOf(launch);
    auto shelf = shelves_.lower_bound(tokens);
    const bool several_sizes = shelves_.begin()->first != shelves_.rbegin()->first;
    for (size_t tried = 0; tried < std::min(shelves_.size(), kMostFilesTried); ++tried, ++shelf) {
      if (shelf == shelves_.end()) shelf = shelves_.begin();
      const std::optional<int64_t> size = shelf->first;
      const bool sized = size && tokens ? size >= tokens : !several_sizes;
      if (!Apply(shelf->second, kernels, sized)) continue;
      if (sized && size) draft_.graph_sizes[launch] = *size;
      unsized_ += sized ? 0 : 1;
      return true;
    }
    return false;
  }

  bool Apply(Shelf& shelf, const std::vector<EventId>& kernels, bool sized) {
    if (shelf.unread != nullptr) shelf.recordings = Read(*std::exchange(shelf.unread, nullptr));
    uint64_t replay = sized ? 1 : 0;
    for (const EventId event : kernels) replay = HashOf(replay, trace_.events.label[event]);
    for (const Recording& recording : shelf.recordings) {
      const auto address = reinterpret_cast<uintptr_t>(&recording);
      size_t& next = next_graph_[address];
      const auto [entry, added] = matches_.try_emplace(HashOf(replay, address, next));
      if (added) entry->second = Search(recording, next, kernels, sized);
      const Match& match = entry->second;
      if (match.labels.empty()) continue;
      for (size_t i = 0; i < kernels.size(); ++i)
        trace_.events.label.Set(kernels[i], match.labels[i]);
      next = match.next_graph;
      return true;
    }
    return false;
  }

  // The pieces of a forward pass are alike, and are replayed in the order of their recording.
  Match Search(const Recording& recording, size_t first, const std::vector<EventId>& kernels,
               bool sized) {
    const size_t count = recording.graphs.size();
    for (size_t i = first; i < first + count; ++i) {
      const std::vector<const RecordedLaunch*> launches =
          PairLaunches(recording.graphs[i % count], trace_, kernels);
      if (launches.empty()) continue;
      Match match{(i + 1) % count};
      for (size_t k = 0; k < kernels.size(); ++k)
        match.labels.push_back(Relabel(trace_.label(kernels[k]), *launches[k], sized));
      return match;
    }
    return {};
  }

  LabelId Relabel(Label label, const RecordedLaunch& launch, bool sized) {
    Op op = launch.op;
    if (op.name.empty()) op = {.name = label.name, .category = "kernel", .scope = op.scope};
    const std::string scope = ModulesOf(op.scope);
    op.scope = scope;
    if (!sized)
      std::tie(op.input_shapes, op.cost) = std::pair("", Cost{.fusible = op.cost.fusible});
    label.op = draft_.Intern(op);
    label.begins_op = launch.begins_op;
    if (launch.activity == Activity::kCommunication &&
        (label.activity == launch.activity || label.activity == label.traits.guessed_activity)) {
      label.activity = Activity::kCommunication;
      if (!launch.collective.kind.empty()) label.collective = launch.collective;
    }
    return draft_.Intern(label);
  }

  Draft& draft_;
  Trace& trace_;
  const std::function<Trace(const std::string&)>& import_;
  std::multimap<std::optional<int64_t>, Shelf> shelves_;
  std::vector<Column<char>> texts_;  // What the recordings point into.
  std::map<uint64_t, Match> matches_;
  EventId step_ = kNone;
  HashMap<uintptr_t, size_t> next_graph_;  // By recording, in the current step.
  uint64_t unsized_ = 0;
};

std::string_view CategoryOf(const Label& kernel) {
  if (kernel.part == LayerPart::kNorm) return "normalization";
  constexpr std::array<std::string_view, 5> kByWork{"kernel", "elementwise", "dot", "attention",
                                                    "optimizer"};
  return kByWork[static_cast<size_t>(kernel.work)];
}

// Gives the work of one step, or of one replay outside all steps, its new labels.
class ReplayDescriber {
 public:
  explicit ReplayDescriber(Draft& draft) : draft_(draft), trace_(draft.trace) {}

  void Describe(const Work& work, const std::vector<uint32_t>& items) {
    uint64_t key = 0;
    for (const uint32_t item : items)
      key = HashOf(key, trace_.events.label[work.event[item]], work.BeginsOp(item));
    const auto [entry, added] = known_.try_emplace(key);
    if (added) entry.value() = Relabel(work, items);
    for (size_t i = 0; i < items.size(); ++i)
      trace_.events.label.Set(work.event[items[i]], entry->second[i]);
  }

 private:
  bool HasLayerScopes(const Work& work, const std::vector<uint32_t>& items) const {
    return 2 * std::ranges::count_if(
                   items,
                   [&](uint32_t item) {
                     const OpId op = trace_.label(work.event[item]).op;
                     return op != kNone && std::ranges::any_of(NumberedParts(trace_.ops[op].scope),
                                                               NamesLayer, &NumberedScope::stem);
                   }) >
           std::ssize(items);
  }

  std::vector<LabelId> Relabel(const Work& work, const std::vector<uint32_t>& items) {
    std::vector<LayerPlace> places;
    if (!HasLayerScopes(work, items)) places = LayersByAttention(trace_, work, items);
    places.resize(items.size());
    std::vector<LabelId> labels;
    for (size_t i = 0; i < items.size(); ++i) {
      const EventId event = work.event[items[i]];
      Label label = trace_.label(event);
      if (label.op != kNone) {
        Op op = trace_.ops[label.op];
        if (op.category == "kernel" && IsReplayed(trace_, event)) op.category = CategoryOf(label);
        const std::string modules = ModulesOf(op.scope);
        const std::string scope =
            fmt::format("{}{}layer_{}/{}", modules, modules.empty() ? "" : "/", places[i].layer,
                        NameOf(places[i].part));
        if (places[i].layer >= 0) op.scope = scope;
        label.op = draft_.Intern(op);
      }
      labels.push_back(draft_.Intern(label));
    }
    return labels;
  }

  Draft& draft_;
  Trace& trace_;
  HashMap<uint64_t, std::vector<LabelId>> known_;  // Most steps are alike.
};

}  // namespace

void AttributeReplays(Draft& draft, const std::vector<GraphFile>& files,
                      const std::function<Trace(const std::string&)>& import) {
  if (HasReplays(draft.trace)) ReplayMatcher(draft, files, import).Run();
}

void DescribeReplayedKernels(Draft& draft) {
  const Trace& trace = draft.trace;
  if (!HasReplays(trace)) return;
  ReplayDescriber describer(draft);
  for (const Device& device : trace.devices) {
    const Work& work = device.work;
    // By step or, outside all steps, by launch. A piecewise graph leaves attention outside it.
    std::map<std::pair<StepId, EventId>, std::vector<uint32_t>> groups;
    for (uint32_t item = 0; item < work.size(); ++item) {
      const StepId step = work.step[item];
      if (step != kNone || IsReplayed(trace, work.event[item]))
        groups[{step, step == kNone ? trace.events.cause[work.event[item]] : 0}].push_back(item);
    }
    const auto is_replayed = [&](uint32_t item) { return IsReplayed(trace, work.event[item]); };
    for (const auto& [key, items] : groups) {
      if (std::ranges::any_of(items, is_replayed)) describer.Describe(work, items);
    }
  }
}

}  // namespace stepscope

#include "import/common/cuda_graph_ops.h"

#include <algorithm>
#include <map>

#include "base/text.h"
#include "hlo/describe.h"
#include "hlo/framework_name.h"
#include "import/common/cuda_graph_order.h"
#include "import/names/communication.h"
#include "trace/passes/draft.h"

namespace stepscope {
namespace {

using Replay = std::vector<EventId>;

struct Graph {
  std::string_view name;
  std::vector<Replay> replays;
};

// Finds each program's CUDA graphs. The kernels of one replay all have the same launch.
std::map<ProgramId, std::vector<Graph>> FindGraphs(const Trace& trace) {
  std::vector<bool> in_graph(trace.labels.size());
  for (size_t i = 0; i < in_graph.size(); ++i) {
    const Op* op = trace.labels[i].op == kNone ? nullptr : &trace.ops[trace.labels[i].op];
    in_graph[i] = op != nullptr && op->program != kNone && IsCommandBuffer(op->name) &&
                  !trace.programs[op->program].hlo.empty();
  }
  std::map<ProgramId, std::vector<Graph>> graphs;
  if (std::find(in_graph.begin(), in_graph.end(), true) == in_graph.end()) return graphs;
  std::map<OpId, HashMap<uint64_t, Replay>> replays;
  for (const Track& track : trace.tracks) {
    if (track.kind != TrackKind::kStream) continue;
    for (EventId event = track.first; event < track.end; ++event) {
      if (!in_graph[trace.events.label[event]]) continue;
      const uint64_t launch = uint64_t{track.device} << 32 | trace.events.cause[event];
      replays[trace.label(event).op][launch].push_back(event);
    }
  }
  for (auto& [op, by_launch] : replays) {
    Graph& graph = graphs[trace.ops[op].program].emplace_back(Graph{trace.ops[op].name});
    for (auto entry = by_launch.begin(); entry != by_launch.end(); ++entry) {
      Replay& replay = graph.replays.emplace_back(std::move(entry.value()));
      std::ranges::stable_sort(replay, {}, [&](EventId e) { return trace.events.start[e]; });
    }
    std::sort(graph.replays.begin(), graph.replays.end());
  }
  return graphs;
}

class ProgramGraphs {
 public:
  ProgramGraphs(Draft& draft, ProgramId program, const hlo::Module& module)
      : draft_(draft), trace_(draft.trace), program_(program), module_(module), order_(module) {}

  void Attribute(const Graph& graph) {
    // The longest replay is the reference, since the edge of the capture may have cut others.
    const Replay& whole = *std::ranges::max_element(graph.replays, {}, &Replay::size);
    std::vector<std::string_view> kernels;
    for (const EventId event : whole) kernels.push_back(trace_.label(event).name);
    const std::vector<const hlo::Instruction*> placed = order_.Place(kernels);
    const auto is_kernel = [&](EventId event, std::string_view name) {
      const std::string_view own = trace_.label(event).name;
      return own.data() == name.data() || own == name;
    };
    for (const Replay& replay : graph.replays) {
      // A cut replay is either the start or the end of the whole one.
      const size_t missing = kernels.size() - replay.size();
      const auto is_from = [&](size_t first) {
        return !placed.empty() &&
               std::equal(replay.begin(), replay.end(), &kernels[first], is_kernel);
      };
      const bool is_start = is_from(0);
      if (missing == 0 ? is_start : is_start != is_from(missing)) {
        for (size_t i = 0; i < replay.size(); ++i)
          Give(replay[i], placed[i + (is_start ? 0 : missing)], /*by_name=*/false);
      } else {
        for (const EventId event : replay) Give(event, ByName(event), /*by_name=*/true);
      }
    }
  }

  void NoteGuesses() const {
    trace_.caveats.Add("graph-ops-by-order",
                       "Kernels inside CUDA graphs were matched to ops by their names and their "
                       "order in the program.",
                       by_order_);
    trace_.caveats.Add("graph-ops-by-name",
                       "Kernels inside CUDA graphs were matched to ops by name. Ops that share one "
                       "kernel are all counted under the first.",
                       by_name_);
    trace_.caveats.Add("graph-ops-unknown",
                       "Some kernels inside CUDA graphs could not be matched to ops, and stay "
                       "under command_buffer. To see their ops, capture with "
                       "XLA_FLAGS=--xla_gpu_enable_command_buffer= set.",
                       unknown_);
  }

 private:
  const hlo::Instruction* ByName(EventId event) {
    const auto [entry, added] = named_.try_emplace(trace_.events.label[event]);
    if (added) entry.value() = module_.FindByKernel(trace_.label(event).name);
    return entry->second;
  }

  void Give(EventId event, const hlo::Instruction* instruction, bool by_name) {
    if (instruction == nullptr) {
      unknown_ += trace_.label(event).activity == Activity::kCompute ? 1 : 0;
      return;
    }
    ++(by_name ? by_name_ : by_order_);
    const LabelId label = trace_.events.label[event];
    const auto [entry, added] =
        labels_.try_emplace(HashOf(label, instruction - module_.instructions().data(), by_name));
    if (added) entry.value() = Relabel(trace_.labels[label], *instruction, by_name);
    trace_.events.label.Set(event, entry->second);
  }

  LabelId Relabel(Label label, const hlo::Instruction& instruction, bool by_name) {
    const hlo::Description hlo = Describe(module_, instruction);
    const hlo::FrameworkName framework = hlo::ParseFrameworkName(hlo.op_name);
    label.op =
        draft_.Intern(Op{.program = program_,
                         .name = instruction.name,
                         .category = hlo.category,
                         .scope = framework.scope,
                         .source = hlo.source,
                         .framework_op = framework.name,
                         .framework_type = framework.type.empty() ? hlo.op_type : framework.type,
                         .caller = hlo.caller,
                         .operands = hlo.operands,
                         // Several ops may share a kernel that was matched by name, so it can
                         // repeat.
                         .in_loop = hlo.in_loop || by_name,
                         .cost = hlo.cost,
                         .reformat = hlo.reformat,
                         .never_communicates = hlo::IsGeneratedFusion(hlo.category)});
    label.collective = CollectiveOf(hlo);
    if (hlo.activity == Activity::kCommunication) label.activity = hlo.activity;
    return draft_.Intern(label);
  }

  Draft& draft_;
  Trace& trace_;
  ProgramId program_;
  const hlo::Module& module_;
  GraphOrder order_;
  HashMap<LabelId, const hlo::Instruction*> named_;
  HashMap<uint64_t, LabelId> labels_;
  uint64_t by_order_ = 0;
  uint64_t by_name_ = 0;
  uint64_t unknown_ = 0;
};

}  // namespace

void AttributeGraphKernels(Draft& draft) {
  for (auto& [program, graphs] : FindGraphs(draft.trace)) {
    const std::optional<hlo::Module> module = hlo::Module::Parse(draft.trace.programs[program].hlo);
    if (!module) continue;
    std::ranges::sort(graphs, NaturalLess, &Graph::name);
    ProgramGraphs attribution(draft, program, *module);
    for (const Graph& graph : graphs) attribution.Attribute(graph);
    attribution.NoteGuesses();
  }
}

}  // namespace stepscope

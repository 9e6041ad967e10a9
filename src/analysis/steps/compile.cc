#include <algorithm>

#include "analysis/analysis.h"
#include "analysis/common/rows.h"
#include "analysis/steps/compile_reasons.h"
#include "base/intervals.h"
#include "trace/work.h"

namespace stepscope {
namespace {

struct CompilationRow {
  std::string_view host;
  std::string_view program;
  double start = 0;
  double duration = 0;
  std::string_view reason;
};

const Schema<CompilationRow> kCompilations{
    "compilations",
    "One row for each compilation, by host and time.",
    {{"host", Unit::kText, &CompilationRow::host, kHostMeaning},
     {"program", Unit::kText, &CompilationRow::program, "What was compiled."},
     {"start_ms", Unit::kMs, &CompilationRow::start,
      "When the compilation started, from the host's first event."},
     {"duration_ms", Unit::kMs, &CompilationRow::duration,
      "Its length. This includes tracing and lowering if the call that triggered it was captured."},
     {"reason", Unit::kText, &CompilationRow::reason,
      "How its arguments differ from those of the last program of that name, or `recompiled` if "
      "the profile lacks the HLO to tell. Null for the first of its name."}}};

struct PassRow {
  std::string name;
  double self = 0;
  double share = 0;
};

const Schema<PassRow> kPasses{
    "passes",
    "The compiler's own time by pass, summed over hosts. Threads that work at once share each "
    "instant equally, so the rows add up to wall time.",
    {{"pass", Unit::kText, &PassRow::name, "The pass or phase."},
     {"self_ms", Unit::kMs, &PassRow::self, "Time outside the passes that it runs."},
     {"share", Unit::kFraction, &PassRow::share, "Its share of the time in all rows."}}};

// The start (+1) or end (-1) of a period of a compiler event's self time.
struct Edge {
  Picos time;
  LabelId label;
  bool asked;  // On the thread that asked for the compilation, which waits while others work.
  int change;
};

std::vector<Edge> FindEdges(const Trace& trace, const SelectedSteps& selected) {
  std::vector<TimeRange> times;
  for (const Compilation& compilation : trace.compilations) {
    if (selected.HasHostTime(compilation.time)) times.push_back(compilation.time);
  }
  const IntervalSet compiling(std::move(times));
  std::vector<Edge> edges;
  for (const Track& track : trace.tracks) {
    if (track.kind != TrackKind::kThread) continue;
    Work work;
    HashMap<EventId, uint32_t> item_of;
    std::vector<bool> waits;
    Picos reach = -kTimeLimit;  // No child of an event in item_of starts later.
    for (EventId event = track.first; event < track.end; ++event) {
      const Label& label = trace.label(event);
      if (label.activity != Activity::kCompile && trace.events.start[event] > reach) continue;
      reach = std::max(reach, trace.events.time(event).end);
      const uint32_t parent = FindOr(item_of, trace.events.parent[event], kNone);
      const bool is_root =
          label.activity == Activity::kCompile && compiling.Covered(trace.events.time(event)) > 0;
      const bool foreign =
          label.role == Role::kPythonFrame || label.role == Role::kLaunch || label.op != kNone;
      const bool in_autotuner =
          parent != kNone && trace.label(work.event[parent]).role == Role::kAutotuning;
      const bool folds = in_autotuner || (parent != kNone && foreign && !is_root);
      if (folds) item_of[event] = parent;
      if (folds || (!is_root && parent == kNone)) continue;
      item_of[event] = static_cast<uint32_t>(work.size());
      work.event.Append(event);
      work.parent.Append(parent);
      waits.push_back(parent == kNone ? label.role == Role::kCompile : waits[parent]);
    }
    ForEachSelfRange(trace, work, [&](size_t item, TimeRange range) {
      const LabelId label = trace.events.label[work.event[item]];
      edges.push_back({range.start, label, waits[item], 1});
      edges.push_back({range.end, label, waits[item], -1});
    });
  }
  std::stable_sort(edges.begin(), edges.end(), [](auto& a, auto& b) { return a.time < b.time; });
  return edges;
}

std::map<std::string, double> TimeByPass(const Trace& trace, const SelectedSteps& selected) {
  std::vector<double> by_label(trace.labels.size());
  std::array<std::vector<LabelId>, 2> active;  // On worker threads, and on asking threads.
  // The passes that compile candidate kernels count as autotuning, and not under their own names.
  const auto autotunes = [&] {
    return !active[1].empty() && trace.labels[active[1].back()].role == Role::kAutotuning;
  };
  Picos last = 0;
  for (const Edge& edge : FindEdges(trace, selected)) {
    const std::vector<LabelId>& sharing = active[0].empty() || autotunes() ? active[1] : active[0];
    for (const LabelId label : sharing)
      by_label[label] += ToMs(edge.time - last) / static_cast<double>(sharing.size());
    last = edge.time;
    std::vector<LabelId>& list = active[edge.asked ? 1 : 0];
    if (edge.change > 0) {
      list.push_back(edge.label);
    } else {
      list.erase(std::find(list.begin(), list.end(), edge.label));
    }
  }
  std::map<std::string, double> by_name;
  for (LabelId id = 0; id < by_label.size(); ++id) {
    if (by_label[id] > 0) by_name[std::string(trace.labels[id].name)] += by_label[id];
  }
  return by_name;
}

struct CompileTimes {
  TableOf<kCompilations> compilations;
  std::map<std::string, double> passes;
};

class Compile : public SummingAnalysis<CompileTimes> {
 public:
  using SummingAnalysis::SummingAnalysis;

  Summary Summarize(const Trace& trace) const {
    const SelectedSteps selected(trace, steps_);
    Summary summary{.passes = TimeByPass(trace, selected)};
    const std::vector<std::string> reasons = ReasonsForCompiling(trace);
    for (size_t i = 0; i < reasons.size(); ++i) {
      const Compilation& compilation = trace.compilations[i];
      if (!selected.HasHostTime(compilation.time)) continue;
      summary.compilations.Append({trace.host, compilation.program,
                                   ToMs(compilation.time.start - trace.extent.start),
                                   ToMs(compilation.time.duration()), reasons[i]});
    }
    return summary;
  }

  void Finish(Result& result) {
    double all = 0;
    for (const auto& [name, ms] : merged_.passes) all += ms;
    std::vector<PassRow> passes;
    passes.reserve(merged_.passes.size());
    for (const auto& [name, ms] : merged_.passes) passes.push_back({name, ms, ms / all});
    SortLargestFirst(passes, &PassRow::self);
    result.caveats.Add("no-compilations",
                       steps_.Absence("Nothing was compiled while the profiler was on."),
                       merged_.compilations.rows() == 0 ? 1 : 0);
    result.tables.push_back(std::move(merged_.compilations));
    result.tables.push_back(kPasses.Fill(passes));
  }
};

}  // namespace

Command DeclareCompile() {
  return {"compile",
          "Compilation time, by program and by compiler pass.",
          {},
          {kCompilations.spec(), kPasses.spec()},
          Start<Compile>};
}

}  // namespace stepscope

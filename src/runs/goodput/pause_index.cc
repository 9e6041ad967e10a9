#include "runs/goodput/pause_index.h"

#include <set>
#include <tuple>

namespace stepscope::runs {
namespace {

// The first of these wins. A pause of the job's own naming is kOther.
constexpr std::array kPrecedence{
    TimeClass::kCheckpoint,  TimeClass::kEvaluation,        TimeClass::kOther,
    TimeClass::kCompilation, TimeClass::kGarbageCollection, TimeClass::kDataWait};

}  // namespace

PauseIndex::PauseIndex(const std::vector<const Pause*>& pauses) {
  std::vector<std::pair<double, size_t>> edges;
  for (size_t i = 0; i < pauses.size(); ++i) {
    if (pauses[i]->start < pauses[i]->end)
      edges.insert(edges.end(), {{pauses[i]->start, i}, {pauses[i]->end, i}});
  }
  std::ranges::sort(edges);
  // Within one cause, the outermost pause comes first.
  std::set<std::tuple<std::ptrdiff_t, double, size_t>> open;
  double since = 0;
  for (const auto& [time, i] : edges) {
    if (!open.empty() && time > since) {
      const Pause* pause = pauses[std::get<2>(*open.begin())];
      if (pieces_.empty() || pieces_.back().pause != pause) pieces_.push_back({since, time, pause});
      pieces_.back().end = time;
    }
    const auto [at, begins] =
        open.emplace(std::ranges::find(kPrecedence, pauses[i]->cause) - kPrecedence.begin(),
                     pauses[i]->start, i);
    if (!begins) open.erase(at);
    since = time;
  }
}

}  // namespace stepscope::runs

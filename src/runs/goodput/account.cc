#include "runs/goodput/account.h"

#include <fmt/core.h>

#include <cmath>
#include <map>

#include "base/statistics.h"
#include "runs/attempts.h"
#include "runs/goodput/causes.h"
#include "runs/series.h"

namespace stepscope::runs {
namespace {

// At most this many bytes of the other processes' records are searched for a slow step's cause.
constexpr uint64_t kMostBytesOfOthers = 512 << 20;
// A killed process may have left this many seconds of steps unstored.
constexpr double kUnstoredSeconds = 1;

struct Span {
  const Attempt* attempt;
  double start;
  double end;
  std::vector<const TimedStep*> steps;
  int64_t redone_from = INT64_MAX;  // The lowest step at which a later attempt began.
  bool is_followed = false;
};

std::vector<const Pause*> PointersTo(const std::vector<Pause>& pauses,
                                     std::optional<bool> background) {
  std::vector<const Pause*> chosen;
  for (const Pause& pause : pauses) {
    if (pause.background == background.value_or(pause.background)) chosen.push_back(&pause);
  }
  return chosen;
}

// Unless a job only evaluates, its evaluation steps are pauses between its other steps.
void TurnEvaluationsIntoPauses(History& history, int64_t process) {
  const auto evaluates = [&](const TimedStep& step) {
    return IsEvaluation(history.kinds[step.kind]);
  };
  if (std::ranges::all_of(history.steps, evaluates)) return;
  const TimedStep* last = nullptr;
  for (TimedStep& step : history.steps) {
    const bool follows = last != nullptr && last->kind == step.kind && step.gap > 0;
    last = &step;
    if (!evaluates(step)) continue;
    const double end = step.end + step.lag;
    if (follows) {
      history.pauses.back().end = std::max(history.pauses.back().end, end);
    } else {
      history.pauses.push_back({end - step.seconds, end, TimeClass::kEvaluation, "", process});
    }
  }
  std::erase_if(history.steps, evaluates);
}

uint32_t MainKind(const History& history) {
  std::map<uint32_t, double> seconds;
  for (const TimedStep& step : history.steps) {
    if (history.kinds[step.kind] == "train") return step.kind;
    seconds[step.kind] += step.seconds;
  }
  return seconds.empty()
             ? 0
             : std::ranges::max_element(seconds, {}, [](auto& e) { return e.second; })->first;
}

class Accountant {
 public:
  Accountant(const Run& run, int64_t process, RunAccount& account)
      : run_(run),
        process_(process),
        account_(account),
        history_(Read()),
        pauses_(PointersTo(history_.pauses, false)),
        own_{PauseIndex(PointersTo(history_.pauses, true)), &history_.slow_stacks},
        main_kind_(MainKind(history_)) {}

  void AddAttempts(std::vector<Attempt> attempts) {
    AddUnrecorded(attempts);
    const std::vector<Span> spans = SpansOf(attempts);
    for (size_t i = 0; i < spans.size(); ++i) {
      if (i > 0) Count(TimeClass::kDowntime, spans[i].start - spans[i - 1].end);
      AddAttempt(spans[i]);
    }
    account_.attempts = std::ssize(spans);
    if (!history_.steps.empty()) account_.kind = history_.kinds[main_kind_];
    if (account_.steps > 0) account_.mean_step /= static_cast<double>(account_.steps);
    DescribeSteps();
    for (auto& [key, total] : totals_) account_.pauses.push_back(std::move(total));
    std::ranges::stable_sort(account_.pauses, std::greater(), &PauseTotal::seconds);
    account_.caveats.Add("steps-unmarked",
                         "The job marks no steps, so goodput counts them from the numbers that it "
                         "logs, and all time before the first as start-up.",
                         history_.marks_steps || history_.steps.empty() ? 0 : 1);
  }

 private:
  History Read() {
    History history = ReadHistory(FindSegments(run_.path, process_), true, account_.caveats);
    TurnEvaluationsIntoPauses(history, process_);
    return history;
  }

  const Clues& CluesOfOthers() {
    if (others_) return *others_;
    std::vector<Segment> segments;
    if (run_.processes.size() > 1) segments = FindSegments(run_.path, std::nullopt);
    uint64_t bytes = 0;
    std::erase_if(segments, [&](const Segment& segment) {
      return segment.process == process_ || (bytes += segment.file.size) > kMostBytesOfOthers;
    });
    account_.caveats.Add("processes-left-out",
                         "The other processes' records are too large to search whole, so a slow "
                         "step that one of them caused may have no name. --process reads any one.",
                         bytes > kMostBytesOfOthers ? 1 : 0);
    history_of_others_ = ReadHistory(segments, false, account_.caveats);
    return others_.emplace(Clues{PauseIndex(PointersTo(history_of_others_.pauses, std::nullopt)),
                                 &history_of_others_.slow_stacks});
  }

  // An early SDK kept no record of earlier attempts, which are then known by their steps alone.
  void AddUnrecorded(std::vector<Attempt>& attempts) const {
    double first = INFINITY;
    for (const Attempt& attempt : attempts)
      first = std::min(first, attempt.started.value_or(first));
    const TimedStep* last = nullptr;
    for (const TimedStep& step : history_.steps) {
      if (step.end >= first) break;
      const double began = step.end - step.seconds;
      if (last == nullptr || last->attempt != step.attempt)
        attempts.push_back({.number = step.attempt,
                            .phase = Phase::kLost,
                            .launched = began,
                            .started = began,
                            .updated = began});
      last = &step;
    }
  }

  std::vector<Span> SpansOf(const std::vector<Attempt>& attempts) const {
    std::vector<Span> spans;
    for (const Attempt& attempt : attempts) {
      if (attempt.started > 0.0) spans.push_back({&attempt, *attempt.launched, *attempt.updated});
    }
    std::ranges::stable_sort(spans, {}, [](const Span& span) { return span.attempt->started; });
    size_t at = 0;
    for (size_t i = 0; !spans.empty() && i < history_.steps.size(); ++i) {
      const TimedStep& step = history_.steps[i];
      while (at + 1 < spans.size() && step.end >= spans[at + 1].attempt->started) ++at;
      spans[at].steps.push_back(&step);
      spans[at].end = std::max(spans[at].end, step.end + step.lag);
    }
    for (size_t i = 0; i < spans.size(); ++i) {
      if (i > 0) spans[i].start = std::max(spans[i].start, spans[i - 1].end);
      spans[i].end = std::max(spans[i].end, spans[i].start);
    }
    for (size_t i = spans.size(); i-- > 1;) {
      const auto first = std::ranges::find(spans[i].steps, main_kind_, &TimedStep::kind);
      spans[i - 1].is_followed = true;
      spans[i - 1].redone_from = std::min(
          spans[i].redone_from, first == spans[i].steps.end() ? INT64_MAX : (*first)->number);
    }
    return spans;
  }

  void Count(TimeClass cause, double seconds) {
    account_.seconds[static_cast<size_t>(cause)] += seconds;
  }

  // Counts the pauses between two times, and returns the rest. Start-up collects garbage too.
  double CountPauses(double from, double to, bool is_start_up) {
    return to - from - pauses_.ForEach(from, to, [&](const Pause& pause, double seconds) {
      const bool belongs = is_start_up && pause.cause == TimeClass::kGarbageCollection;
      Count(belongs ? TimeClass::kStartUp : pause.cause, seconds);
    });
  }

  std::array<double, 2> LoadingShares(const Span& span) const {
    UsualSamples sum;
    for (auto at = std::ranges::lower_bound(history_.usual, span.start, {}, &UsualSamples::time);
         at != history_.usual.end() && at->time <= span.end; ++at) {
      for (const size_t i : {0, 1}) {
        sum.seconds[i] += at->seconds[i];
        sum.loading[i] += at->loading[i];
      }
    }
    const auto share = [&](size_t i) {
      return sum.seconds[i] > 0 ? std::clamp(sum.loading[i] / sum.seconds[i], 0.0, 1.0) : 0;
    };
    return {share(0), share(1)};
  }

  // A job that numbers no steps counts from 0 again, wherever it resumes. Its steps are then taken
  // to be lost from its last checkpoint on, which is the time that this returns.
  std::optional<double> LostSince(const Span& span) {
    if (!span.attempt->counts_steps || span.redone_from == INT64_MAX) return std::nullopt;
    if (span.attempt->phase == Phase::kCompleted) return INFINITY;
    account_.caveats.Add("steps-unnumbered",
                         "The job gives its steps no numbers, so those after an attempt's last "
                         "checkpoint are counted as lost, and all if none was recorded.");
    double saved = span.start;
    pauses_.ForEach(span.start, span.end, [&](const Pause& pause, double) {
      if (pause.cause == TimeClass::kCheckpoint) saved = pause.start;
    });
    return saved;
  }

  void AddAttempt(const Span& span) {
    const std::vector<Period> periods = FindPeriods(span.steps, pauses_, span.start, span.end);
    const double first = periods.empty() ? span.end : periods.front().start;
    // A job without steps, such as one that only logs, may do anything once it has started.
    const double started =
        history_.steps.empty() ? std::clamp(*span.attempt->started, span.start, span.end) : first;
    Count(TimeClass::kStartUp, CountPauses(span.start, started, /*is_start_up=*/true));
    const Explainer explainer{process_, pauses_, own_,
                              [this]() -> const Clues& { return CluesOfOthers(); },
                              LoadingShares(span)};
    const std::optional<double> lost_since = LostSince(span);
    std::vector<Share> shares;
    for (const Period& period : periods) {
      explainer.Divide(period, shares);
      const bool is_main = period.step->kind == main_kind_;
      if (is_main &&
          (lost_since ? period.host_end > *lost_since : period.step->number >= span.redone_from))
        shares.back().cause = TimeClass::kLostSteps;
      for (const Share& share : shares) {
        Count(share.cause, share.seconds);
        if (share.is_sampled) account_.sampled[static_cast<size_t>(share.cause)] += share.seconds;
      }
      if (is_main && !period.is_first) AddStep(span, period, shares);
    }
    AddEnding(span, periods.empty() ? started : periods.back().end,
              periods.empty() ? 0 : periods.back().usual_length);
  }

  // After its last step, an attempt that was cut off was in one more, and then perhaps hung.
  void AddEnding(const Span& span, double from, double usual) {
    const double rest = CountPauses(from, span.end, /*is_start_up=*/false);
    const bool is_active = span.attempt->phase == Phase::kActive;
    const bool was_cut = span.is_followed && span.attempt->phase > Phase::kActive;
    const double stepping =
        (is_active || was_cut) && usual > 0 ? std::min(rest, usual + kUnstoredSeconds) : 0;
    Count(was_cut ? TimeClass::kLostSteps : TimeClass::kProductive, stepping);
    Count(was_cut ? TimeClass::kDowntime : TimeClass::kOther, rest - stepping);
  }

  void AddStep(const Span& span, const Period& period, const std::vector<Share>& shares) {
    const TimedStep& step = *period.step;
    account_.steps += step.count;
    account_.mean_step += period.length();
    if (!step.disturbed) lengths_.push_back(period.length() / step.count);
    const Share* main = nullptr;
    for (const Share& share : std::span(shares).first(shares.size() - 1)) {
      if (share.is_excess && (main == nullptr || share.seconds > main->seconds)) main = &share;
      if (share.cause == TimeClass::kProfiling) account_.mean_step -= share.seconds;
      if (share.seconds <= 0) continue;
      // A step that is slow for another reason has its usual pauses too.
      const bool rare =
          share.is_excess && share.seconds > (period.length() - period.usual_length) / 4;
      PauseTotal& total = totals_[{share.cause, share.name, rare, share.process}];
      if (total.steps == 0) total = {share.cause, std::string(share.name), rare, share.process};
      total.steps += rare ? 1 : step.count;
      total.seconds += share.seconds;
      if (share.seconds > total.longest)
        std::tie(total.longest, total.longest_step) = std::pair(share.seconds, step.number);
    }
    if (!period.is_slow || main == nullptr) return;
    // What was left as work has no share of its own, but the stack of the last that was tried.
    if (shares.back().seconds - period.usual_work > main->seconds) {
      for (const Share& share : shares)
        main = share.is_excess && share.cause == TimeClass::kOther ? &share : main;
    }
    account_.slow_steps.push_back({span.attempt->number, step.number, step.end, period.length(),
                                   period.usual_length, main->cause, std::string(main->name),
                                   main->process, std::string(main->stack)});
  }

  void DescribeSteps() {
    if (lengths_.empty()) return;
    const double root = std::sqrt(static_cast<double>(lengths_.size()));
    account_.undisturbed = {std::ssize(lengths_), *Median(lengths_), Mean(lengths_),
                            NoiseOfMedian(lengths_), Deviation(lengths_).value_or(0) / root};
  }

  const Run& run_;
  int64_t process_;
  RunAccount& account_;
  History history_;
  PauseIndex pauses_;
  Clues own_;
  uint32_t main_kind_;
  History history_of_others_;
  std::optional<Clues> others_;
  std::vector<double> lengths_;
  std::map<std::tuple<TimeClass, std::string_view, bool, int64_t>, PauseTotal> totals_;
};

}  // namespace

RunAccount ReadAccount(const Run& run, std::optional<int64_t> process) {
  RunAccount account{.path = run.path, .slow_processes = FindSlowProcesses(run)};
  if (run.processes.empty()) return account;
  const Process& first = run.processes[0];
  Accountant(run, process.value_or(first.index), account)
      .AddAttempts(ReadAttempts(run, account.caveats));
  account.caveats.Add("pauses-unrecorded",
                      "An earlier SDK wrote this run, and recorded no pauses or start-up. They "
                      "count as productive or other time.",
                      first.record["pace"].IsObject() || account.steps == 0 ? 0 : 1);
  return account;
}

}  // namespace stepscope::runs
